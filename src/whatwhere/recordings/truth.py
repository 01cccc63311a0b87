"""Ground truth, for scoring only. Nothing that learns may import this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float32, Float64, Integer

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import Clip, LazySequence
from whatwhere.recordings.images import read_integers
from whatwhere.recordings.native import Entry, find_file, parse_poses, read_entries

DEPTH_UNITS_PER_METRE = 1000


@dataclass(frozen=True, eq=False)
class TrueObject:
    """One object in one frame. `id` is its value in `Truth.instances`."""

    id: int
    shape: str
    material: str
    T_world_object: Float64[np.ndarray, "4 4"]


@dataclass(frozen=True, eq=False)
class Truth:
    """What is known of one frame."""

    depth: Float32[np.ndarray, "h w"] | None = None
    """Metres along the optical axis; 0 is unknown."""
    instances: Integer[np.ndarray, "h w"] | None = None
    """Object ids; 0 is the background."""
    objects: tuple[TrueObject, ...] = ()


def read_truth(clip: Clip) -> Sequence[Truth]:
    """The truth of each of the clip's frames, read when it is indexed. Images and videos give empty ones."""
    path, indices = clip.transforms, range(len(clip.frames))
    if path is None:
        return LazySequence(lambda _: Truth(), indices)
    entries = {entry.name: entry for entry in read_entries(path)}
    folder = str(path.parent.absolute())

    def read(index: int) -> Truth:
        entry = entries[clip.frames[index].name]
        try:
            depth = _read_map(folder, entry, "depth_file_path")
            return Truth(
                None if depth is None else depth.astype(np.float32) / DEPTH_UNITS_PER_METRE,
                _read_map(folder, entry, "instance_path"),
                _parse_objects(entry.fields.get("objects") or []),
            )
        except WhatwhereError as error:
            raise WhatwhereError(f"{path}, frame {entry.name}: {error}") from error

    return LazySequence(read, indices)


def _read_map(folder: str, entry: Entry, key: str) -> Integer[np.ndarray, "h w"] | None:
    if entry.fields.get(key) is None:
        return None
    path = find_file(folder, entry.fields, key)
    return entry.lens.rectify(read_integers(path), path)


def _parse_objects(listed: Any) -> tuple[TrueObject, ...]:
    try:
        ids = [int(fields["id"]) for fields in listed]
        poses = parse_poses([fields["T_world_object"] for fields in listed], [f"object {number}" for number in ids])
    except (KeyError, TypeError, ValueError) as error:
        raise WhatwhereError('Each of "objects" needs a whole-number "id" and a "T_world_object".') from error
    return tuple(
        TrueObject(number, str(fields.get("shape", "")), str(fields.get("material", "")), pose)
        for number, fields, pose in zip(ids, listed, poses, strict=True)
    )
