"""The object's centre and up direction in the caller's world. The paper's agent is told both; ours infers them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from whatwhere.geometry.viewpoints import look_at, unit
from whatwhere.recognition.belief import Pose

# Of "the object is centred and upright" in a look, against the read-out's range and elevation. The first look is so
# by the paper's assumption. Later ones were aimed by this estimate, so they mostly repeat it.
FIRST_AIM_WEIGHT, LATER_AIM_WEIGHT = 25.0, 0.1


@dataclass(frozen=True, eq=False)
class Anchor:
    """The object's centre and up direction. Its turn about that direction stays implicit."""

    centre: Float[np.ndarray, "3"]
    up: Float[np.ndarray, "3"]

    @classmethod
    def fit(
        cls, T_world_camera: Sequence[Pose], ranges: Float[np.ndarray, "n"], elevations: Float[np.ndarray, "n"]
    ) -> "Anchor":
        """By least squares over the looks so far, with each look's errors weighed along its own axes."""
        poses = np.array(T_world_camera)
        rotations, forward, down = poses[:, :3, :3], poses[:, :3, 2], poses[:, :3, 1]
        aim, one = np.full(len(poses), LATER_AIM_WEIGHT), np.ones(len(poses))
        aim[0] = FIRST_AIM_WEIGHT

        def mean(vectors: Float[np.ndarray, "n 3"], *weights: Float[np.ndarray, "n"]) -> Float[np.ndarray, "3"]:
            precisions = rotations * np.stack(weights, axis=1)[:, None] @ rotations.mT
            return np.linalg.solve(precisions.sum(axis=0), np.einsum("nij,nj->i", precisions, vectors))

        centres = poses[:, :3, 3] + ranges[:, None] * forward
        ups = -np.cos(elevations)[:, None] * down - np.sin(elevations)[:, None] * forward
        return cls(mean(centres, aim, aim, one), unit(mean(ups, aim, one, one)))

    def facing(self, positions: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 4 4"]:
        """Cameras that face the centre, with no roll."""
        return look_at(positions, self.centre, self.up)
