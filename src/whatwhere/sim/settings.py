"""What can be varied in the room worlds. Lengths are metres, angles radians, and rates are per frame."""

import math
from dataclasses import dataclass

from whatwhere.errors import WhatwhereError

Range = tuple[float, float]  # Drawn from uniformly.


def check_settings(settings: object, **least: float) -> None:
    """Refuse a world's numbers if they are not finite, lie below `least` (by default 0) or make a backward range."""
    least = {"width": 1, "height": 1, "frames": 1} | least
    for name, value in vars(settings).items():
        if isinstance(value, str):
            continue
        values = value if isinstance(value, tuple) else (value,)
        if not all(math.isfinite(number) and number >= least.get(name, 0) for number in values):
            raise WhatwhereError(f"{name} must be finite and at least {least.get(name, 0)}, but is {value}.")
        if len(values) == 2 and values[0] > values[1]:
            raise WhatwhereError(f"{name} must run from low to high, but is {value}.")
        if name == "fov_x" and not 0 < min(values) <= max(values) < math.pi:
            raise WhatwhereError(f"fov_x must be between 0 and pi radians, but is {value}.")


@dataclass(frozen=True, kw_only=True)
class RoomSettings:
    """The defaults are the `rooms` protocol."""

    width: int = 128
    height: int = 128
    fov_x: float = math.radians(90)
    frames: int = 7
    room: tuple[float, float, float] = (10.0, 10.0, 4.0)

    camera_height: Range = (0.9, 1.4)
    camera_step: float = 0.15
    """The longest step along each level axis."""
    camera_pan: float = math.radians(4)
    camera_tilt: float = 0.0
    """The camera pitches and rolls, up to this far from level."""
    smooth_camera: bool = False
    """Steps and turns change gradually, as on a robot, instead of being drawn afresh each frame."""

    objects: int = 3
    object_size: Range = (0.7, 1.6)
    """The longest side of the bounding box."""
    object_distance: Range = (1.8, 6.5)
    """Level distance from the camera, in the middle frame."""
    object_bearing: float = math.radians(43)
    """The widest angle from the gaze, in the middle frame."""
    object_speed: Range = (0.03, 0.18)
    object_turn: float = math.radians(9)
    tumbling: bool = False
    """Objects float, move in any direction and turn about any axis, instead of sliding on the floor."""

    patterns: int = 20
    """How many patterns the walls, floor and ceiling draw from."""
    object_patterns: int = 10
    """How many of those the objects draw from."""
    exposure: Range = (1.0, 1.0)
    noise: float = 0.0
    """The deviation of each pixel's noise, in grey levels."""

    def __post_init__(self) -> None:
        check_settings(self, patterns=1, object_patterns=1)
        if self.object_patterns > self.patterns:
            raise WhatwhereError(f"object_patterns ({self.object_patterns}) exceeds patterns ({self.patterns}).")


WORLDS = {
    "rooms": RoomSettings(),
    "dim-rooms": RoomSettings(
        camera_pan=math.radians(8), patterns=100, object_patterns=100, exposure=(0.5, 1.0), noise=1.0
    ),
}
