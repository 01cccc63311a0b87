"""Scenes of the BOP benchmark. Poses are world-to-camera in millimetres, and only some data sets have them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.folders import image_files
from whatwhere.recordings.footage import Footage, file_shot, present
from whatwhere.recordings.images import image_size
from whatwhere.recordings.lens import Lens, opencv_camera
from whatwhere.recordings.poses import StoredPoses, parse_poses
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.text import fields_of, read_json

CAMERAS = "scene_camera*.json"  # A scene with several sensors has one for each: scene_camera_cam1.json.
IMAGE_FOLDERS = ("rgb", "gray")
METRES_PER_UNIT = 0.001


def is_bop(folder: Path) -> bool:
    """Whether a folder is a scene."""
    return any(folder.glob(CAMERAS))


def bop_footage(folder: Path, reading: Reading) -> Footage:
    """One sensor's images, by id. Each has its own intrinsics."""
    kinds = [entry.name for start in IMAGE_FOLDERS for entry in sorted(folder.glob(f"{start}*")) if entry.is_dir()]
    wanted = kinds if reading.images is None else [reading.images]
    if not (files := next(filter(None, (image_files(folder / kind) for kind in wanted)), None)):
        raise WhatwhereError(f"{folder} has no images in {' or '.join(wanted or IMAGE_FOLDERS)}.")
    kind = files[0].parent.name
    by_id = {int(file.stem): file for file in files if file.stem.isdecimal()}
    listing, size = folder / f"scene_camera{sensor_suffix(folder, kind)}.json", image_size(files[0])
    cameras = read_by_id(listing)
    ids = sorted(cameras)
    paths = [by_id.get(each, files[0].with_stem(f"{each:06d}")) for each in ids]
    found, notes = present(paths, listing, skip_missing=reading.skip_missing)
    shots, matrices = [], np.full((len(found), 4, 4), np.nan)
    for row, index in enumerate(found):
        fields, place = cameras[ids[index]], f"{listing}, image {ids[index]}"
        with fields_of(place):
            (fx, _, cx), (_, fy, cy), _ = np.array(fields["cam_K"], np.float64).reshape(3, 3)
            shots.append(file_shot(paths[index].stem, paths[index], size, Lens(opencv_camera(size, fx, fy, cx, cy))))
            if "cam_R_w2c" in fields:
                matrices[row] = bop_pose(fields, "w2c", place, allow_missing=reading.skip_missing)
    if reading.images is None and (others := [other for other in kinds if other != kind]):
        notes += (f"Took the images from {kind} (--images can name {', '.join(others)}).",)
    poses = None if np.isnan(matrices).all() else StoredPoses(matrices, world_to_camera=True)
    return Footage(folder, shots, poses, layout="bop", notes=notes)


def sensor_suffix(folder: Path, images: str) -> str:
    """What ends the names of the files and folders that go with a folder of images: `_cam1` for `rgb_cam1`."""
    suffixes = (f"_{images}", f"_{images.partition('_')[2]}")
    return next((suffix for suffix in suffixes if (folder / f"scene_camera{suffix}.json").is_file()), "")


def read_by_id(path: Path) -> dict[int, Any]:
    """One of a scene's JSON files, by image id."""
    with fields_of(path):
        return {int(key): value for key, value in read_json(path).items()}


def bop_pose(fields: Mapping[str, Any], kind: str, place: str, *, allow_missing: bool = False) -> np.ndarray:
    """The pose `w2c` or `m2c`, in metres."""
    rotation = np.array(fields[f"cam_R_{kind}"], np.float64).reshape(3, 3)
    shift = np.array(fields[f"cam_t_{kind}"], np.float64).reshape(3, 1) * METRES_PER_UNIT
    return parse_poses([np.hstack([rotation, shift])], [place], allow_missing=allow_missing)[0]
