"""The folders that Kubric's workers write. Poses are camera-to-world with OpenGL axes and wxyz quaternions."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.folders import image_files
from whatwhere.recordings.footage import Footage, file_shot
from whatwhere.recordings.images import image_size
from whatwhere.recordings.lens import Lens
from whatwhere.recordings.poses import Matrices, StoredPoses, quaternion_poses
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.text import fields_of, finite_number, read_json

METADATA = "metadata.json"
_COLOUR_IMAGE = re.compile(r"rgba?_\d{5}")


def is_kubric(folder: Path) -> bool:
    """Whether a folder is one scene's output."""
    return (folder / METADATA).is_file() and any((folder / f"{kind}_00000.png").is_file() for kind in ("rgba", "rgb"))


def kubric_footage(folder: Path, reading: Reading) -> Footage:
    """A scene's colour images. An image's number is its place in the lists of poses."""
    paths = [path for path in image_files(folder) if _COLOUR_IMAGE.fullmatch(path.stem)]
    paths = [path for path in paths if path.stem[:-5] == paths[0].stem[:-5]]
    rows, size, metadata = [frame_number(path.stem) for path in paths], image_size(paths[0]), folder / METADATA
    with fields_of(metadata):
        document = read_json(metadata)
        lens = Lens(kubric_camera(document["camera"], size))
        matrices = kubric_poses(document["camera"], f"{metadata}, camera", allow_missing=reading.skip_missing)
        settings = {**document.get("flags", {}), **document.get("metadata", {})}
        rate = finite_number(settings, "frame_rate", 0)
    if len(matrices) <= rows[-1]:
        raise WhatwhereError(f"{metadata} has {len(matrices)} camera poses, too few for the image {paths[-1].name}.")
    times = [row / rate if rate > 0 else None for row in rows]
    shots = [file_shot(path.stem, path, size, lens, time) for path, time in zip(paths, times, strict=True)]
    return Footage(folder, shots, StoredPoses(matrices[rows], axes="opengl", quaternion_order="wxyz"), layout="kubric")


def frame_number(name: str) -> int:
    """The number of a frame such as `rgba_00007`."""
    return int(name.rpartition("_")[2])


def kubric_camera(fields: Mapping[str, Any], size: tuple[int, int]) -> Camera:
    """A centred camera with square pixels, whose sensor spans the image's width."""
    focal = float(fields["focal_length"]) / float(fields["sensor_width"]) * size[0]
    return Camera(*size, focal, focal, size[0] / 2, size[1] / 2)


def kubric_poses(fields: Mapping[str, Any], place: str, *, allow_missing: bool = False) -> Matrices:
    """The pose in each frame of a camera or an object, in its own axes."""
    positions = np.array(fields["positions"], np.float64).reshape(-1, 3)
    rows = np.hstack([positions, np.array(fields["quaternions"], np.float64).reshape(-1, 4)])
    labels = [f"{place}, frame {index}" for index in range(len(rows))]
    return quaternion_poses(rows, "wxyz", labels, allow_missing=allow_missing)


def axial_depth(distance: np.ndarray, camera: Camera) -> np.ndarray:
    """Depth along the optical axis, from Kubric's distance along each ray."""
    return (distance / np.linalg.norm(camera.rays().numpy(), axis=-1)).astype(np.float32)
