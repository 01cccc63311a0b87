"""The reader of the native format: nerfstudio's transforms.json.

Paths are strings here, because pathlib would take most of the time spent opening thousands of clips.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float64, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import Clip, Frame, frame_names
from whatwhere.recordings.images import IMAGE_SUFFIXES, image_size, read_image
from whatwhere.recordings.lens import LENS_KEYS, Lens, finite_number, parse_lens
from whatwhere.recordings.masks import has_alpha, is_cut_out, read_alpha, read_mask

TRANSFORMS = "transforms.json"
FLIP_AXES = np.array([1.0, -1.0, -1.0, 1.0])  # Scales a camera-to-world matrix's columns: OpenGL to OpenCV and back.
RIGID_TOLERANCE = 0.01  # Admits rotations rounded to three decimals, and a tracker's drift.
_ANY_SUFFIX = ("", *IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))


@dataclass(frozen=True)
class Entry:
    """One element of `frames`, with its image found and its intrinsics read."""

    name: str
    image: str
    lens: Lens
    time: float | None
    fields: Mapping[str, Any]


def native_clip(path: Path, name: str = "") -> Clip:
    """Open a transforms.json, checking all that can be checked without decoding images."""
    entries = read_entries(path)
    posed = [entry for entry in entries if entry.fields.get("transform_matrix") is not None]
    matrices = parse_poses(
        [entry.fields["transform_matrix"] for entry in posed], [f"{path}, frame {entry.name}" for entry in posed]
    )
    poses = dict(zip((entry.name for entry in posed), matrices * FLIP_AXES, strict=True))
    folder = os.path.dirname(os.path.abspath(path))
    cut_out = is_cut_out(entries[0].image)
    frames = [
        Frame(
            entry.name,
            partial(_load, entry.image, entry.lens),
            entry.lens.camera,
            poses.get(entry.name),
            entry.time,
            _mask_loader(folder, entry, cut_out=cut_out),
        )
        for entry in entries
    ]
    return Clip(name, frames, path.parent, path)


def read_entries(path: Path) -> list[Entry]:
    """The file's frames, by `time` where it is given and else as listed."""
    document = _read_document(path)
    folder = os.path.dirname(os.path.abspath(path))
    shared = _lens_fields(document)
    shared_lens = None
    found = []
    for index, fields in enumerate(document["frames"]):
        try:
            if not isinstance(fields, dict):
                raise WhatwhereError(f'A frame must be an object with a "file_path", not {fields!r}.')
            image = find_file(folder, fields, "file_path")
            if own := _lens_fields(fields):
                lens = _checked_lens(shared | own, image)
            else:
                lens = shared_lens = shared_lens or _checked_lens(shared, image)
            time = None if fields.get("time") is None else finite_number(fields, "time")
        except WhatwhereError as error:
            raise WhatwhereError(f"{path}, frames[{index}]: {error}") from error
        found.append((image, lens, time, fields))
    names = frame_names(os.path.splitext(os.path.basename(image))[0] for image, *_ in found)
    entries = [Entry(name, *rest) for name, rest in zip(names, found, strict=True)]
    untimed = [entry.name for entry in entries if entry.time is None]
    if 0 < len(untimed) < len(entries):
        raise WhatwhereError(f'{path}: frame {untimed[0]} has no "time", but others do. Give it for all or for none.')
    return sorted(entries, key=lambda entry: entry.time or 0.0)


def find_file(folder: str, fields: Mapping[str, Any], key: str) -> str:
    """The image that a frame's field names, perhaps with backslashes or without its extension."""
    listed = fields.get(key)
    if not isinstance(listed, str):
        raise WhatwhereError(f'"{key}" must be a path, not {listed!r}.')
    path = os.path.join(folder, listed.replace("\\", "/"))
    for suffix in _ANY_SUFFIX:
        if os.path.isfile(path + suffix):
            return path + suffix
    raise WhatwhereError(f"The image {os.path.normpath(path)} is listed but does not exist.")


def parse_poses(matrices: list[Any], labels: list[str]) -> Float64[np.ndarray, "n 4 4"]:
    """Check that each 4x4 or 3x4 nested list is a rigid motion. `labels` name them in messages."""
    poses = np.zeros((len(matrices), 4, 4))
    poses[:, 3, 3] = 1
    for pose, matrix, label in zip(poses, matrices, labels, strict=True):
        try:
            values = np.array(matrix, dtype=np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape not in ((4, 4), (3, 4)):
            raise WhatwhereError(f"{label}: the pose must be 4 rows of 4 numbers, not {matrix!r}.")
        pose[: len(values)] = values

    def refuse(faulty: np.ndarray | np.bool, fault: str) -> None:
        if faulty.any():
            raise WhatwhereError(f"{labels[faulty.argmax()]}: the pose {fault}.")

    refuse(~np.isfinite(poses).all(axis=(1, 2)), "holds NaN, null or infinity")
    rotations = poses[:, :3, :3]
    last_row_error = np.abs(poses[:, 3] - (0, 0, 0, 1)).max(axis=1)
    refuse(last_row_error > RIGID_TOLERANCE, "is not rigid: its last row is not 0 0 0 1. It may be transposed")
    rotation_error = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    refuse(rotation_error > RIGID_TOLERANCE, "is not rigid: its rotation is scaled or sheared")
    refuse(np.linalg.det(rotations) < 0, "is not rigid: its rotation is a mirror image. One axis may be flipped")
    return poses


def _read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise WhatwhereError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise WhatwhereError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(document, dict) or not isinstance(document.get("frames"), list) or not document["frames"]:
        raise WhatwhereError(f'{path} lists no frames: it needs a "frames" list that is not empty.')
    return document


def _lens_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in LENS_KEYS and value is not None}


def _checked_lens(fields: Mapping[str, Any], image: str) -> Lens:
    size = image_size(image)
    lens = parse_lens(fields, size)
    lens.check_size(size, image)
    return lens


def _load(image: str, lens: Lens) -> UInt8[np.ndarray, "h w 3"]:
    # Intrinsics and poses describe the pixels as stored, so an EXIF turn would break them.
    return lens.rectify(read_image(image, upright=lens.camera is None), image)


def _mask_loader(folder: str, entry: Entry, *, cut_out: bool) -> Callable[[], Bool[np.ndarray, "h w"]] | None:
    if entry.fields.get("mask_path") is not None or (cut_out and has_alpha(entry.image)):
        return partial(_load_mask, folder, entry)
    return None


def _load_mask(folder: str, entry: Entry) -> Bool[np.ndarray, "h w"]:
    upright = entry.lens.camera is None
    if entry.fields.get("mask_path") is None:
        return entry.lens.rectify(read_alpha(entry.image, upright=upright), entry.image)
    path = find_file(folder, entry.fields, "mask_path")
    mask = read_mask(path, upright=upright)
    width, height = image_size(entry.image, upright=upright)
    if mask.shape != (height, width):
        raise WhatwhereError(f"The mask {path} is {mask.shape[1]}x{mask.shape[0]}, but its image is {width}x{height}.")
    return entry.lens.rectify(mask, path)
