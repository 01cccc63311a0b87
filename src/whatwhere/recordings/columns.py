"""What the names of a table's columns mean, as robots, ROS tools and people write them."""

import math
import re
from dataclasses import dataclass

import numpy as np

from whatwhere.errors import WhatwhereError

POSITION = ("x", "y", "z")
QUATERNION = ("qx", "qy", "qz", "qw")
ANGLES = ("roll", "pitch", "yaw")
ROTATION_VECTOR = ("rotvec x", "rotvec y", "rotvec z")

LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
TIME_UNITS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLE_UNITS = {"rad": 1.0, "radians": 1.0, "deg": math.pi / 180, "degrees": math.pi / 180}
UNITS = LENGTH_UNITS | TIME_UNITS | ANGLE_UNITS
POSITION_WORDS = {"p", "t", "pos", "position", "trans", "translation"}
QUATERNION_WORDS = {"q", "quat", "quaternion", "orientation", "rot", "rotation"}
FILLER_WORDS = {"cam", "camera", "pose", "tcp", "ee", "tool", "hand", "world"}
TIME_NAMES = ("t", "ts", "time", "timestamp", "stamp", "timestamps", "seconds", "datetime")
FRAME_NAMES = ("frame", "frameindex", "frameidx", "framenumber", "frameno")
IMAGE_NAMES = ("image", "imagename", "imagefile", "imagepath", "img", "file", "filename", "filepath", "path")
LATEST_EPOCH = 1e11  # Seconds: the year 5138. A larger number counts milli-, micro- or nanoseconds.


@dataclass(frozen=True)
class Column:
    """Where a value is in each row."""

    index: int
    scale: float | None = None
    """To metres, seconds or radians, if the name gives a unit."""


def named_columns(names: list[str], place: str) -> dict[str, Column]:
    """The columns by role, or none if the names do not make up a pose."""
    columns: dict[str, Column] = {}
    repeated = []
    for index, name in enumerate(names):
        role, scale = _role(name)
        # A message's own stamp is better than the time at which it was logged.
        if role in columns and not (role == "time" and "header" in name.casefold()):
            repeated.append(role)
        elif role is not None:
            columns[role] = Column(index, scale)
    rotation = next((roles for roles in (QUATERNION, ROTATION_VECTOR) if set(roles) <= set(columns)), ANGLES)
    pose = (*POSITION, *rotation)
    if not set(pose) <= set(columns):
        return {}
    if twice := [role for role in repeated if role in pose]:
        raise WhatwhereError(f"{place}: more than one column could be {twice[0]}. Keep only the camera's.")
    return {role: column for role, column in columns.items() if role in (*pose, "time", "frame", "image")}


def with_units(columns: dict[str, Column], cells: list[str], place: str) -> dict[str, Column]:
    """The columns with the units that a row under their names gives."""
    scaled = dict(columns)
    for role, column in columns.items():
        known = TIME_UNITS if role == "time" else LENGTH_UNITS if role in POSITION else ANGLE_UNITS
        unit = "".join(_words("".join(cells[column.index : column.index + 1])))
        if unit and role in ("time", *POSITION, *ANGLES, *ROTATION_VECTOR):
            if unit not in known:
                raise WhatwhereError(f"{place}: {unit!r} is neither a number nor a unit of {role}: {', '.join(known)}.")
            scaled[role] = Column(column.index, known[unit])
    return scaled


def in_seconds(times: np.ndarray) -> np.ndarray:
    """Times that name no unit. They are seconds, unless only a finer unit makes them dates since 1970."""
    per_second = next((unit for unit in (1, 1e3, 1e6) if np.abs(times).max() < LATEST_EPOCH * unit), 1e9)
    return times / per_second


def _words(name: str) -> list[str]:
    spelt = name.replace("\N{DEGREE SIGN}", " deg").replace("\N{MICRO SIGN}", "u")
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", spelt).casefold())


def _role(name: str) -> tuple[str | None, float | None]:
    words = _words(name)
    unit = words.pop() if len(words) > 1 and words[-1] in UNITS else ""
    if not words:
        return None, None
    joined, last, others = "".join(words), words[-1], set(words[:-1]) - FILLER_WORDS
    if joined in TIME_NAMES or last in ("stamp", "timestamp"):
        return "time", TIME_UNITS.get(unit)
    if joined in FRAME_NAMES:
        return "frame", None
    if joined in IMAGE_NAMES:
        return "image", None
    if last in ANGLES and not others - QUATERNION_WORDS:
        return last, ANGLE_UNITS.get(unit)
    if last in POSITION and ("rotvec" in others or {"axis", "angle"} <= others):
        return f"rotvec {last}", ANGLE_UNITS.get(unit)
    if last[:-1] in POSITION_WORDS | QUATERNION_WORDS:  # "qx" is "q x".
        last, others = last[-1], others | {last[:-1]}
    if last in (*POSITION, "w") and others & QUATERNION_WORDS:
        return "q" + last, None
    if last in POSITION and (not others or others & POSITION_WORDS):
        return last, LENGTH_UNITS.get(unit)
    return None, None
