"""What an agent sees in one look, and the protocol of a camera that it can move."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, UInt8

from whatwhere.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Observation:
    """An RGB image, with what is known of the camera that took it."""

    image: UInt8[np.ndarray, "h w 3"]
    camera: Camera | None = None
    T_world_camera: Float[np.ndarray, "4 4"] | None = None
    mask: Bool[np.ndarray, "h w"] | None = None
    """True on the object, if the caller knows where it is."""


class MovingCamera(Protocol):
    """A simulated world, a recording or a robot."""

    def look(self) -> Observation:
        """The image now, with its intrinsics and pose."""

    def move_to(self, T_world_camera: Float[np.ndarray, "4 4"]) -> None:
        """Go to this pose, or as near as possible. The next look says where the camera really is."""
