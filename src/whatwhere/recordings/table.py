"""Tables of poses: TUM trajectories, KITTI pose files, and CSV files with named columns."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.columns import (
    ANGLES,
    POSITION,
    QUATERNION,
    ROTATION_VECTOR,
    Column,
    in_seconds,
    named_columns,
    with_units,
)
from whatwhere.recordings.poses import Matrices, StoredPoses, from_rotations, parse_poses, quaternion_poses
from whatwhere.recordings.reading import QuaternionOrder
from whatwhere.recordings.text import QUOTED, read_text

SEPARATORS = (";", "\t", ",", "|", " ")
SAMPLE_LINES = 50
FEWEST_NUMBERS = 4  # A line with fewer, above the first pose, is a title.
MATRIX = tuple(f"m{index}" for index in range(16))
UNNAMED = {8: ("time", *POSITION, *QUATERNION), 12: MATRIX[:12], 16: MATRIX}  # TUM's columns, KITTI's, and a 4x4.
BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "-")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # Not a spreadsheet's error, such as #DIV/0!.
_PLAIN = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " "})


@dataclass(frozen=True, eq=False)
class PoseTable:
    """A table's poses, with the image or the frame number that each row names, if it does."""

    poses: StoredPoses
    images: list[str] | None = None
    frames: list[int] | None = None


def read_pose_table(path: Path, *, skip_missing: bool = False) -> PoseTable:
    """Read camera-to-world poses, in time order if they have times."""
    columns, places, rows = _rows(path)
    if "frame" in columns and not _count_numbers([rows[0][columns["frame"].index]]):
        del columns["frame"]  # It names a coordinate frame.
    numeric = [column.index for role, column in columns.items() if role != "image"]
    decimal_comma = not any("." in row[index] for row in rows for index in numeric if ":" not in row[index])

    def values(*roles: str) -> np.ndarray:
        chosen = [columns[role] for role in roles]
        cells = [
            [_number(row[column.index], place, decimal_comma) for column in chosen]
            for row, place in zip(rows, places, strict=True)
        ]
        return np.array(cells) * [column.scale or 1.0 for column in chosen]

    order: QuaternionOrder | None = None
    if "qw" in columns:
        order = "wxyz" if columns["qw"].index < columns["qx"].index else "xyzw"
        matrices = quaternion_poses(values(*POSITION, *QUATERNION), "xyzw", places, allow_missing=skip_missing)
    elif "yaw" in columns:
        if any(columns[angle].scale is None for angle in ANGLES):
            raise WhatwhereError(f"{path}: say the angles' unit in their names, as in yaw_deg or yaw_rad.")
        matrices = _turned_poses(values(*POSITION, *ANGLES), partial(Rotation.from_euler, "xyz"), places, skip_missing)
    elif ROTATION_VECTOR[0] in columns:
        matrices = _turned_poses(values(*POSITION, *ROTATION_VECTOR), Rotation.from_rotvec, places, skip_missing)
    else:
        blocks = values(*columns).reshape(len(rows), -1, 4)
        matrices = parse_poses(list(blocks), places, allow_missing=skip_missing)

    times, ranks = None, np.arange(len(rows))
    if "time" in columns:
        times = _times(columns["time"], rows, places, decimal_comma)
        ranks = np.argsort(times, kind="stable")
    images = [rows[rank][columns["image"].index] for rank in ranks] if "image" in columns else None
    frames = None
    if "frame" in columns:
        counted = values("frame")[:, 0]
        for count, place in zip(counted, places, strict=True):
            if not count.is_integer():
                raise WhatwhereError(f"{place}: the frame number {count} is not a whole number.")
        frames = [int(count) for count in counted[ranks]]
    poses = StoredPoses(matrices[ranks], None if times is None else times[ranks], quaternion_order=order)
    return PoseTable(poses, images, frames)


def _rows(path: Path) -> tuple[dict[str, Column], list[str], list[list[str]]]:
    """The columns by role, and each row of data with its place."""
    lines = read_text(path).translate(_PLAIN).splitlines()
    sample = [line for line in lines if line.strip() and not _COMMENT.match(line)][:SAMPLE_LINES]
    separator = max(SEPARATORS, key=lambda each: sum(_count_numbers(_cells(line, each)) for line in sample))
    columns: dict[str, Column] = {}
    header: list[str] = []
    places: list[str] = []
    rows: list[list[str]] = []
    for number, line in enumerate(lines, 1):
        place, comment = f"{path}, line {number}", bool(_COMMENT.match(line))
        cells = _cells(line.lstrip().lstrip("#") if comment else line, separator)
        if not any(cells) or cells == header:
            continue
        if not rows and _count_numbers(cells) < FEWEST_NUMBERS:
            if found := named_columns(cells, place):
                columns, header = found, cells
                continue
            if columns and not comment and not _count_numbers(cells):  # A row of units, under the names.
                columns = with_units(columns, cells, place)
                continue
            if not columns and not comment:
                header = cells
                continue
        if comment:
            continue
        if not columns:
            columns = _unnamed_columns(cells, header, place)
        _check_length(cells, columns, rows[0] if rows else header or cells, place)
        places.append(place)
        rows.append(cells)
    if not rows:
        raise WhatwhereError(f"{path} holds no poses. Each needs a line such as: time x y z qx qy qz qw.")
    return columns, places, rows


def _unnamed_columns(cells: list[str], header: list[str], place: str) -> dict[str, Column]:
    count = _filled(cells)
    if len(header) >= count or count not in UNNAMED:
        found = (
            f"the columns are {', '.join(header)[: 4 * QUOTED]}" if len(header) >= count else f"it has {count} values"
        )
        raise WhatwhereError(
            f"{place}: {found}. Name the columns x, y, z and qx, qy, qz, qw (or roll_deg, pitch_deg, yaw_deg, or "
            "rotvec_x, rotvec_y, rotvec_z), or have no names and 8 numbers a line (time x y z qx qy qz qw), "
            "or a matrix's 12 or 16."
        )
    return {role: Column(index) for index, role in enumerate(UNNAMED[count])}


def _check_length(cells: list[str], columns: dict[str, Column], first: list[str], place: str) -> None:
    needed = max(column.index for column in columns.values()) + 1
    if len(cells) < needed:
        raise WhatwhereError(f"{place}: there are {len(cells)} values where {needed} belong. It may be cut short.")
    if _filled(cells) > max(len(first), needed):
        raise WhatwhereError(f"{place}: there are {_filled(cells)} values, but only {len(first)} columns.")


def _filled(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = re.sub(r"\s+(?=[\[(])", "", " ".join(line.split()))  # "x [m]" is one name.
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+|nan|inf)(e[-+]?\d+)?", cell, re.I)) for cell in cells)


def _number(cell: str, place: str, decimal_comma: bool) -> float:
    try:
        return float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        if cell.casefold() in BLANKS:
            return math.nan
        raise WhatwhereError(f"{place}: {cell[:QUOTED]!r} is not a number such as 1234.5.") from None


def _times(column: Column, rows: list[list[str]], places: list[str], decimal_comma: bool) -> np.ndarray:
    def each() -> Iterator[float]:
        for row, place in zip(rows, places, strict=True):
            cell = row[column.index]
            time = _date(cell, place) if ":" in cell else _number(cell, place, decimal_comma)
            if not math.isfinite(time):
                raise WhatwhereError(f"{place}: the time {cell[:QUOTED]!r} is not a finite number.")
            yield time

    times = np.array(list(each()))
    return in_seconds(times) if column.scale is None else times * column.scale


def _date(cell: str, place: str) -> float:
    try:
        date = datetime.fromisoformat(cell)
    except ValueError:
        raise WhatwhereError(f"{place}: the time {cell[:QUOTED]!r} is neither seconds nor an ISO 8601 date.") from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _turned_poses(rows: np.ndarray, turn: Callable[..., Rotation], places: list[str], skip_missing: bool) -> Matrices:
    known = np.isfinite(rows).all(axis=1)
    poses = from_rotations(turn(np.where(known[:, None], rows[:, 3:], 0)), rows[:, :3])
    poses[~known] = np.nan
    return parse_poses(list(poses), places, allow_missing=skip_missing)
