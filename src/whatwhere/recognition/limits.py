"""Where a camera may go."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.inputs import as_poses

Poses = Float[np.ndarray, "n 4 4"]
Vector = Sequence[float] | Float[np.ndarray, "3"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Limits:
    """Every view that an agent proposes keeps all of these. They are in the world of the poses that it observes."""

    views: Sequence[Pose] | Poses | None = None
    """The only `T_world_camera` that the camera can take."""
    low: Vector | None = None
    high: Vector | None = None
    """With `low`, the corners of a box for the camera's position. It may be flat, or infinite on any side."""
    allowed: Callable[[Pose], bool] | None = None
    """Any other test of a `T_world_camera`, such as inverse kinematics. It is asked about as few as possible."""
    max_step: float | None = None
    """The farthest that one move may shift the camera."""
    max_turn: float | None = None
    """The most that one move may turn it, in radians."""
    distance: tuple[float, float] | None = None
    """The nearest and farthest from where the object is believed to be."""
    up: Vector | None = None
    """The world's up, to which new views are held level. Without it they keep the camera's roll."""

    def __post_init__(self) -> None:
        if self.views is not None:
            views = list(self.views)
            object.__setattr__(self, "views", as_poses(views, [f"Limits.views[{at}]" for at in range(len(views))]))
        for name, count in (("low", 3), ("high", 3), ("up", 3), ("distance", 2)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _numbers(name, value, count))
        for name in ("max_step", "max_turn"):
            if (value := getattr(self, name)) is not None and not _numbers(name, [value], 1)[0] > 0:
                raise WhatwhereError(f"Limits.{name} must be positive, not {value}.")
        if not np.all(np.less_equal(*self.box)):
            raise WhatwhereError(f"Limits.low {self.low} lies above Limits.high {self.high}.")
        near, far = self.ranges
        if not (0 <= near <= far and near < math.inf and far > 0):
            raise WhatwhereError(f"Limits.distance must be (near, far) with 0 <= near <= far, not {self.distance}.")
        if self.up is not None and not 0 < np.linalg.norm(self.up) < math.inf:
            raise WhatwhereError(f"Limits.up must be a direction, not {self.up}.")
        if self.allowed is not None and not callable(self.allowed):
            raise WhatwhereError("Limits.allowed must be a function of a pose. A list of poses goes in Limits.views.")

    @property
    def box(self) -> tuple[Vector | float, Vector | float]:
        """`low` and `high`, infinite where not given."""
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    @property
    def ranges(self) -> tuple[float, float]:
        """`distance`, or no limit."""
        return self.distance or (0.0, math.inf)

    @property
    def bounds_steps(self) -> bool:
        """Whether a distant view takes several moves."""
        return self.max_step is not None or self.max_turn is not None

    @property
    def needs_world(self) -> bool:
        """Whether any limit means nothing without the camera's pose."""
        return any(limit is not None for limit in (self.views, self.low, self.high, self.allowed, self.up))

    def contain(self, positions: Float[np.ndarray, "*n 3"], focus: Float[np.ndarray, "3"]) -> Bool[np.ndarray, "*n"]:
        """Which positions lie in the box, and at a permitted distance from `focus` but for rounding."""
        (low, high), (near, far) = self.box, self.ranges
        ranges = np.linalg.norm(positions - focus, axis=-1)
        inside = ((positions >= low) & (positions <= high)).all(axis=-1)
        return inside & (ranges >= near * (1 - 1e-12)) & (ranges <= far * (1 + 1e-12))

    def in_one_step(self, T_world_now: Pose, T_world_next: Float[np.ndarray, "*n 4 4"]) -> Bool[np.ndarray, "*n"]:
        """Which poses one move may reach."""
        shifts = np.linalg.norm(T_world_next[..., :3, 3] - T_world_now[:3, 3], axis=-1)
        turns = turn_between(T_world_now, T_world_next)
        return (shifts <= (self.max_step or math.inf)) & (turns <= (self.max_turn or math.inf))

    def allows(self, T_world_camera: Pose) -> bool:
        """The caller's own test."""
        return self.allowed is None or bool(self.allowed(T_world_camera.copy()))


def _numbers(name: str, value: Vector, count: int) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, value))
    except (TypeError, ValueError):
        numbers = ()
    if len(numbers) != count or any(map(math.isnan, numbers)):
        raise WhatwhereError(f"Limits.{name} must be {count} number{'s' * (count > 1)}, not {value!r}.")
    return numbers
