"""How to read a recording. Commands embed these options, so this module imports nothing slow."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, get_args

from whatwhere.errors import WhatwhereError

Axes = Literal["opencv", "opengl", "ros"]
QuaternionOrder = Literal["xyzw", "wxyz"]
Order = Literal["time", "name"]

_CHOICES = {"camera_axes": Axes, "quaternion_order": QuaternionOrder, "order": Order}
_COUNTS = {"intrinsics": (4,), "distortion": (4, 5, 8), "fisheye": (4,), "hand_eye": (7, 12, 16)}
_POSITIVE = ("fov_degrees", "focal_scale", "fps", "pose_scale", "max_gap")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the recording: what its files leave out, and what they get wrong."""

    images: str | None = None
    """Which images: a bag's topic, a KITTI or BOP subfolder, or the folder of a COLMAP model's images."""
    masks: Path | None = None
    """A folder with masks of the object to teach, each named like its image."""
    order: Order = "time"
    """Order frames by time, and as listed if they have none, or else by name."""
    fps: float | None = None
    """Frames a second, which replaces the frames' own times."""
    bits: int | None = None
    """How many of their bits 16-bit images use: 10 or 12 for most industrial cameras."""
    skip_missing: bool = False
    """Leave out frames whose image is absent, or whose pose is absent or NaN."""

    intrinsics: tuple[float, float, float, float] | None = None
    """FX FY CX CY in pixels, as OpenCV and ROS calibrate them: the first pixel's centre is (0, 0)."""
    fov_degrees: float | None = None
    """The horizontal field of view, for a camera that was not calibrated."""
    distortion: tuple[float, ...] | None = None
    """OpenCV's K1 K2 P1 P2 [K3 [K4 K5 K6]]."""
    fisheye: tuple[float, float, float, float] | None = None
    """OpenCV's fisheye K1 K2 K3 K4."""
    focal_scale: float = 1.0
    """Multiplies the focal lengths."""
    resized: bool = False
    """The images were resized, so scale the recording's intrinsics to them."""

    poses: Path | None = None
    """A TUM trajectory, a KITTI pose file or a CSV with named columns, which replaces the recording's poses."""
    pose_topic: str | None = None
    """A bag's odometry or pose topic, to use in place of tf."""
    world_frame: str | None = None
    """The tf frame that stands still. The default is odom, or else the root."""
    camera_frame: str | None = None
    """The tf frame of the camera, or of the hand with --hand-eye. The default is the images' own."""
    quaternion_order: QuaternionOrder | None = None
    """The order that the quaternions really have, if it is not the format's."""
    invert_poses: bool = False
    """The poses are the inverse of what the format says: world-to-camera for camera-to-world, or the reverse."""
    pose_scale: float = 1.0
    """Multiplies positions: 0.001 for millimetres."""
    camera_axes: Axes | None = None
    """The axes that the poses really have: z forward (opencv), z back (opengl) or x forward (ros)."""
    hand_eye: tuple[float, ...] | None = None
    """The camera's pose in the frame whose poses were recorded: X Y Z QX QY QZ QW, or a 3x4 or 4x4 matrix by rows."""
    time_shift: float = 0.0
    """An image of time t takes the pose of time t plus this many seconds."""
    frame_shift: int = 0
    """Frame i takes the pose of frame i plus this."""
    max_gap: float | None = None
    """The longest pause in the poses to interpolate across. The default is 0.5 s, or three usual steps if longer."""

    def validate(self) -> None:
        """Refuse values that mean nothing, naming the option as the command line spells it."""
        for field in fields(self):
            value, name = getattr(self, field.name), flag(field.name)
            if value is None:
                continue
            if field.name in _CHOICES and value not in (choices := get_args(_CHOICES[field.name])):
                raise WhatwhereError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
            if field.name in _COUNTS and (len(value) not in _COUNTS[field.name] or not all(map(_is_finite, value))):
                counts = " or ".join(map(str, _COUNTS[field.name]))
                raise WhatwhereError(f"{name} takes {counts} finite numbers, not {' '.join(map(str, value))}.")
            if field.name in _POSITIVE and not (_is_finite(value) and value > 0):
                raise WhatwhereError(f"{name} must be a positive number, not {value}.")
        if self.bits is not None and self.bits not in range(8, 17):
            raise WhatwhereError(f"--bits must be a whole number from 8 to 16, not {self.bits}.")
        if not _is_finite(self.time_shift):
            raise WhatwhereError(f"--time-shift must be a finite number, not {self.time_shift}.")
        if self.fov_degrees is not None and self.fov_degrees >= 180:
            raise WhatwhereError(f"--fov-degrees must be under 180, not {self.fov_degrees}.")
        if self.intrinsics is not None and self.fov_degrees is not None:
            raise WhatwhereError("Give --intrinsics or --fov-degrees, not both.")
        if self.distortion is not None and self.fisheye is not None:
            raise WhatwhereError("Give --distortion or --fisheye, not both.")


def flag(option: str) -> str:
    """A field of `Reading` as the command line spells it."""
    return "--" + option.replace("_", "-")


def _is_finite(value: float) -> bool:
    try:
        return math.isfinite(value)
    except TypeError:
        return False
