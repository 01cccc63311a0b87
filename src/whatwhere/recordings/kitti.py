"""Sequences of the KITTI odometry benchmark. The poses are camera 0's, and each P places another camera beside it."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.folders import image_files
from whatwhere.recordings.footage import Footage, file_shot
from whatwhere.recordings.images import image_size
from whatwhere.recordings.lens import Lens, opencv_camera
from whatwhere.recordings.poses import StoredPoses
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.table import read_pose_table
from whatwhere.recordings.text import data_lines, numbers

CALIBRATION = "calib.txt"
CAMERAS = ("image_2", "image_0", "image_3", "image_1")  # Left before right, and colour before grey.


def is_kitti(folder: Path) -> bool:
    """Whether a folder is a sequence."""
    return (folder / CALIBRATION).is_file() and any((folder / camera).is_dir() for camera in CAMERAS)


def kitti_footage(folder: Path, reading: Reading) -> Footage:
    """One camera's images. An image's number is its row in the files of times and poses."""
    cameras = [camera for camera in CAMERAS if (folder / camera).is_dir()]
    if (camera := reading.images or cameras[0]) not in cameras:
        raise WhatwhereError(f"{folder} has no {camera}. For --images, it has {', '.join(cameras)}.")
    if not (paths := [path for path in image_files(folder / camera) if path.stem.isdecimal()]):
        raise WhatwhereError(f"{folder / camera} holds no numbered images.")
    rows, size = [int(path.stem) for path in paths], image_size(paths[0])
    projection = _projection(folder / CALIBRATION, f"P{camera[-1]}")
    lens = Lens(opencv_camera(size, projection[0, 0], projection[1, 1], projection[0, 2], projection[1, 2]))

    times: list[float | None] = [None] * len(paths)
    if (clock := folder / "times.txt").is_file():
        listed = [numbers(line.split(), place, 1)[0] for place, line in data_lines(clock)]
        _check_rows(len(listed), clock, paths[-1])
        times = [listed[row] for row in rows]
    names = frame_names(path.stem for path in paths)
    shots = [file_shot(name, path, size, lens, time) for name, path, time in zip(names, paths, times, strict=True)]

    poses: StoredPoses | None = None
    if reading.poses is None and (table := _pose_file(folder)):
        poses = read_pose_table(table, skip_missing=reading.skip_missing).poses
        _check_rows(len(poses.matrices), table, paths[-1])
        x, y, z = -np.linalg.solve(np.triu(projection[:, :3]), projection[:, 3])
        poses = replace(poses, matrices=poses.matrices[rows], times=None, camera_offset=(x, y, z))
    return Footage(folder, shots, poses, layout="kitti")


def _projection(path: Path, key: str) -> np.ndarray:
    for place, line in data_lines(path):
        name, _, values = line.partition(":")
        if name.strip() == key:
            projection = np.reshape(numbers(values.split(), place, 12), (3, 4))
            if min(projection[0, 0], projection[1, 1]) <= 0 or projection[2, 2] != 1:
                raise WhatwhereError(f"{place}: {key} is not a rectified camera's projection matrix.")
            return projection
    raise WhatwhereError(f"{path} has no line that begins with {key}:.")


def _pose_file(folder: Path) -> Path | None:
    sequence = Path(os.path.abspath(folder))
    candidates = (sequence.parent.parent / "poses" / f"{sequence.name}.txt", folder / "poses.txt")
    return next((path for path in candidates if path.is_file()), None)


def _check_rows(count: int, path: Path, last_image: Path) -> None:
    if count <= int(last_image.stem):
        raise WhatwhereError(f"{path} has {count} rows, too few for the image {last_image.name}. It may be cut short.")
