"""What every recipe is taught from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from whatwhere.recordings.observation import Observation
from whatwhere.render.scene import Instance


@dataclass(frozen=True, eq=False)
class Lesson:
    """One object in its own frame: masked views of it, and dense samples of its surface."""

    views: Sequence[Observation]
    """Each has a camera and a mask. Its world is the object's frame, so its pose is `T_object_camera`."""
    points: Float[np.ndarray, "n 3"]
    areas: Float[np.ndarray, "n 3"]
    """The outward normal at each point, times the area of surface that the point stands for."""
    parts: Sequence[Instance] = ()
    """The mesh, where there is one, from which any other view can be rendered."""
    T_world_object: Float[np.ndarray, "4 4"] = field(default_factory=lambda: np.eye(4))
    """Where the object stood in its recording."""

    @property
    def centre(self) -> Float[np.ndarray, "3"]:
        """The centre of the bounding box."""
        return (self.points.min(axis=0) + self.points.max(axis=0)) / 2

    @property
    def size(self) -> Float[np.ndarray, "3"]:
        """The sides of the bounding box."""
        return np.ptp(self.points, axis=0)
