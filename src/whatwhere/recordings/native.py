"""The reader of the native format: nerfstudio's transforms.json.

Paths are strings here, because pathlib would take most of the time spent opening thousands of clips.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.footage import Footage, Shot, missing_note
from whatwhere.recordings.images import IMAGE_SUFFIXES, image_size, read_image
from whatwhere.recordings.lens import LENS_KEYS, Lens, parse_lens
from whatwhere.recordings.limits import check_frames
from whatwhere.recordings.masks import has_alpha, is_cut_out, read_alpha, read_fitting_mask
from whatwhere.recordings.paths import as_on_disk
from whatwhere.recordings.poses import StoredPoses, parse_poses
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.text import finite_number, read_json

TRANSFORMS = "transforms.json"
FLIP_AXES = np.array([1.0, -1.0, -1.0, 1.0])  # Scales a camera-to-world matrix's columns: OpenGL to OpenCV and back.
_ANY_SUFFIX = ("", *IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))


@dataclass(frozen=True)
class Entry:
    """One element of `frames`, with its image found and its intrinsics read."""

    name: str
    image: str
    lens: Lens
    size: tuple[int, int]
    """Of the first image that has this lens."""
    time: float | None
    fields: Mapping[str, Any]


def native_footage(path: Path, reading: Reading) -> Footage:
    """Open a transforms.json, checking all that can be checked without decoding images."""
    document = _read_document(path)
    entries = _entries(document, path, reading.skip_missing)
    folder, cut_out = os.path.dirname(os.path.abspath(path)), is_cut_out(entries[0].image)
    shots = []
    for entry in entries:
        # Intrinsics and poses describe the pixels as stored, so an EXIF turn would break them.
        read = partial(read_image, entry.image, upright=entry.lens.camera is None)
        masked = entry.fields.get("mask_path") is not None or (cut_out and has_alpha(entry.image))
        mask = partial(_read_mask, folder, entry) if masked else None
        shots.append(Shot(entry.name, read, entry.size, entry.lens, entry.time, mask, entry.image))
    notes = [missing_note(absent, path)] if (absent := len(document["frames"]) - len(entries)) else []
    if reading.order != "name" and entries[0].time is None and _is_shuffled([entry.name for entry in entries]):
        notes.append(f"{path} does not list its frames by number. If they are a video's, pass --order name.")
    poses = None if reading.poses else _poses(entries, path, reading.skip_missing)
    return Footage(path, shots, poses, layout="native", notes=tuple(notes))


def read_entries(path: Path, *, skip_missing: bool = False) -> list[Entry]:
    """The file's frames, by `time` where it is given and else as listed."""
    return _entries(_read_document(path), path, skip_missing)


def find_file(folder: str, fields: Mapping[str, Any], key: str) -> str:
    """The image that a frame's field names, perhaps with backslashes or without its extension."""
    if (found := _existing(path := _listed_path(folder, fields, key))) is None:
        raise WhatwhereError(f"The image {os.path.normpath(path)} is listed but does not exist.")
    return found


def _listed_path(folder: str, fields: Mapping[str, Any], key: str) -> str:
    listed = fields.get(key)
    if not isinstance(listed, str):
        raise WhatwhereError(f'"{key}" must be a path, not {listed!r}.')
    return os.path.join(folder, listed.replace("\\", "/"))


def _existing(path: str) -> str | None:
    exact = next((path + suffix for suffix in _ANY_SUFFIX if os.path.isfile(path + suffix)), None)
    return exact or (str(spelt) if os.path.isfile(spelt := as_on_disk(Path(path))) else None)


def _read_document(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(document.get("frames"), list) or not document["frames"]:
        raise WhatwhereError(f'{path} lists no frames: it needs a "frames" list that is not empty.')
    check_frames(len(document["frames"]), path)
    return document


def _entries(document: dict[str, Any], path: Path, skip_missing: bool) -> list[Entry]:
    folder = os.path.dirname(os.path.abspath(path))
    shared = _lens_fields(document)
    shared_lens = None
    found = []
    for index, fields in enumerate(document["frames"]):
        try:
            if not isinstance(fields, dict):
                raise WhatwhereError(f'A frame must be an object with a "file_path", not {fields!r}.')
            if (image := _existing(listed := _listed_path(folder, fields, "file_path"))) is None:
                if skip_missing:
                    continue
                absent = f"The image {os.path.normpath(listed)} is listed but does not exist."
                raise WhatwhereError(f"{absent} Pass --skip-missing to go on without it.")
            if own := _lens_fields(fields):
                lens = _measured_lens(shared | own, image)
            else:
                lens = shared_lens = shared_lens or _measured_lens(shared, image)
            time = None if fields.get("time") is None else finite_number(fields, "time")
        except WhatwhereError as error:
            raise WhatwhereError(f"{path}, frames[{index}]: {error}") from error
        found.append((image, *lens, time, fields))
    if not found:
        raise WhatwhereError(f"None of the images that {path} lists exists.")
    names = frame_names(os.path.splitext(os.path.basename(image))[0] for image, *_ in found)
    entries = [Entry(name, *rest) for name, rest in zip(names, found, strict=True)]
    untimed = [entry.name for entry in entries if entry.time is None]
    if 0 < len(untimed) < len(entries):
        raise WhatwhereError(f'{path}: frame {untimed[0]} has no "time", but others do. Give it for all or for none.')
    return sorted(entries, key=lambda entry: entry.time or 0.0)


def _lens_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in LENS_KEYS and value is not None}


def _measured_lens(fields: Mapping[str, Any], image: str) -> tuple[Lens, tuple[int, int]]:
    size = image_size(image)
    lens = parse_lens(fields, size)
    return lens, image_size(image, upright=True) if lens.camera is None else size


def _poses(entries: list[Entry], path: Path, skip_missing: bool) -> StoredPoses | None:
    rows = [row for row, entry in enumerate(entries) if entry.fields.get("transform_matrix") is not None]
    if not rows:
        return None
    matrices = np.full((len(entries), 4, 4), np.nan)
    matrices[rows] = parse_poses(
        [entries[row].fields["transform_matrix"] for row in rows],
        [f"{path}, frame {entries[row].name}" for row in rows],
        allow_missing=skip_missing,
    )
    return StoredPoses(matrices, axes="opengl")


def _is_shuffled(names: list[str]) -> bool:
    """Whether the names are one prefix and a number, and the numbers do not rise."""
    prefix = names[0].rstrip("0123456789")
    endings = [name.removeprefix(prefix) for name in names]
    return all(map(str.isdecimal, endings)) and any(int(one) > int(other) for one, other in pairwise(endings))


def _read_mask(folder: str, entry: Entry) -> Bool[np.ndarray, "h w"]:
    upright = entry.lens.camera is None
    if entry.fields.get("mask_path") is None:
        return read_alpha(entry.image, upright=upright)
    path = find_file(folder, entry.fields, "mask_path")
    return read_fitting_mask(path, image_size(entry.image, upright=upright), upright=upright)
