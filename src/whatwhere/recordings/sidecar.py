"""Poses from a table beside the images, and how its rows are matched to them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import LazySequence
from whatwhere.recordings.columns import in_seconds
from whatwhere.recordings.footage import Footage
from whatwhere.recordings.images import IMAGE_SUFFIXES
from whatwhere.recordings.paths import folded
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.table import PoseTable, read_pose_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tum")
TABLE_STEMS = ("poses", "trajectory", "groundtruth")
_TIMESTAMP = re.compile(r"\d+\.\d+|\d{10,}")  # Shorter whole numbers count frames.


def find_table(source: Path) -> Path | None:
    """A table of poses in a folder, or one that is beside a video and has its stem."""
    folder, stems = (source, TABLE_STEMS) if source.is_dir() else (source.parent, (source.stem,))
    candidates = (folder / (stem + cased) for stem in stems for end in TABLE_SUFFIXES for cased in (end, end.upper()))
    return next((path for path in candidates if path.is_file()), None)


def with_table(footage: Footage, path: Path, reading: Reading) -> Footage:
    """The footage with a table's poses: matched by image name, frame number or time, or else row by row."""
    table = read_pose_table(path, skip_missing=reading.skip_missing)
    shots, poses = footage.shots, table.poses
    if table.images is not None:
        return _by_row(footage, table, _named_rows(footage, table.images, path))
    if table.frames is not None:
        return _by_row(footage, table, _numbered_rows(footage, table.frames, path))
    if poses.times is not None and shots[0].time is None and all(_TIMESTAMP.fullmatch(shot.name) for shot in shots):
        times = in_seconds(np.array([float(shot.name) for shot in shots])).tolist()
        footage = replace(footage, shots=[replace(shot, time=time) for shot, time in zip(shots, times, strict=True)])
    # A video's clock starts at 0 whatever the tracker's says, so a row for each frame is the better evidence.
    one_each = len(poses.matrices) == len(shots)
    paired = one_each and footage.layout == "video" and not reading.time_shift and reading.fps is None
    if poses.times is not None and footage.shots[0].time is not None and not paired:
        return replace(footage, poses=poses)
    if not one_each:
        remedy = "--fps" if poses.times is not None else "a column named time, frame or image"
        raise WhatwhereError(
            f"{path} has {len(poses.matrices)} poses and {footage.source} has {len(shots)} frames. "
            f"To match them, give {remedy}."
        )
    return _by_row(footage, table, np.arange(len(shots)))


def _by_row(footage: Footage, table: PoseTable, rows: np.ndarray) -> Footage:
    """Give each shot the pose of its row, or none for row -1. Shots without times take the table's."""
    shots, times = footage.shots, table.poses.times
    matrices = np.where(rows[:, None, None] >= 0, table.poses.matrices[rows], np.nan)
    if times is not None and shots[0].time is None and (rows >= 0).all():
        order = np.argsort(rows)
        shots, matrices = [replace(shots[index], time=float(times[rows[index]])) for index in order], matrices[order]
    return replace(footage, shots=shots, poses=replace(table.poses, matrices=matrices, times=None))


def _named_rows(footage: Footage, images: list[str], path: Path) -> np.ndarray:
    def key(name: str) -> str:
        file = PureWindowsPath(folded(name))
        return file.stem if file.suffix in IMAGE_SUFFIXES else file.name

    row_of = _distinct([key(image) for image in images], "image", path)
    rows = np.array([row_of.get(key(shot.file or shot.name), -1) for shot in footage.shots])
    if (rows < 0).all():
        raise WhatwhereError(f"{path} names images such as {images[0]!r}, but {footage.source} has none of them.")
    return rows


def _numbered_rows(footage: Footage, frames: list[int], path: Path) -> np.ndarray:
    row_of, count = _distinct(frames, "frame", path), len(footage.shots)
    numbers = list(range(count))
    if not isinstance(footage.shots, LazySequence):
        endings = [re.search(r"\d+$", shot.name) for shot in footage.shots]
        if len(own := [int(ending[0]) for ending in endings if ending]) == len(set(own)) == count:
            numbers = own
    if sorted(frames) == list(range(frames[0], frames[0] + count)) and not set(frames) <= set(numbers):
        numbers = sorted(frames)  # A row for every frame, counted from another start.
    rows = np.array([row_of.get(number, -1) for number in numbers])
    if (rows < 0).all():
        raise WhatwhereError(f"{path} has frames from {min(frames)} to {max(frames)}; {footage.source} has none such.")
    return rows


def _distinct(keys: Sequence[str | int], kind: str, path: Path) -> dict[str | int, int]:
    row_of: dict[str | int, int] = {}
    for row, key in enumerate(keys):
        if row_of.setdefault(key, row) != row:
            raise WhatwhereError(f"{path} has more than one pose for the {kind} {key}.")
    return row_of
