"""What an agent believes, and what a recipe must provide for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.observation import Observation

Pose = Float[np.ndarray, "4 4"]


@dataclass(frozen=True, eq=False)
class Mode:
    """One pose that the object may have."""

    T_object_camera: Pose
    probability: float
    """Given the object's name."""


@dataclass(frozen=True, eq=False)
class Belief:
    """The likeliest object, after every look so far. Poses refer to the last look's camera."""

    name: str | None
    """None is unknown."""
    confidence: float
    """The probability that `name` is right."""
    probabilities: Mapping[str | None, float]
    """Of every name in the library, and of None."""
    sure: bool = False
    """Whether another look is unlikely to change the answer."""
    box: tuple[float, float, float, float] | None = None
    """x, y, width and height in the last image."""
    T_object_camera: Pose | None = None
    T_world_object: Pose | None = None
    T_camera_next: Pose | None = None
    """The most useful next view, in the last camera's frame."""
    modes: tuple[Mode, ...] = ()
    """Every pose that fits, the likeliest first. More than one means that the pose is ambiguous."""
    others: tuple["Belief", ...] = field(default=())
    """Other known objects in the last image."""


class Inference(Protocol):
    """One episode of a recipe's perception. Every observation given to it has a camera and a pose."""

    def observe(self, observation: Observation) -> Belief:
        """Add one look's evidence. `T_camera_next` is left to the agent."""

    def prefer(self, goal: Observation) -> tuple[str, ...]:
        """Prefer to see this image from now on. The known objects that it may show, the likeliest first."""

    def focus(self) -> tuple[Float[np.ndarray, "3"], float]:
        """The world point that a next view should face, and a good distance from it."""

    def goal_pose(self) -> Pose | None:
        """The `T_world_camera` from which the goal image would be seen, if the recipe can tell."""

    def expected_free_energy(self, T_world_camera: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n"]:
        """Of each view, in nats. The lowest is the best."""

    def imagine(self, T_world_camera: Pose, camera: Camera) -> UInt8[np.ndarray, "h w 3"]:
        """The likeliest object as it would look from there, on black."""
