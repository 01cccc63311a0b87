"""Where on the support an object could still be, unseen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.limits import Poses
from whatwhere.workspace.ground import Ground
from whatwhere.workspace.places import Place
from whatwhere.workspace.visibility import clarity

CELL, CELLS = 0.14, 27  # In usual ranges, and along each side.
OBJECT_RADIUS = 0.09  # Of what is looked for, in usual ranges.
FOUND = 0.85  # The chance that a clear look finds an object.
OBJECTS = 2.0  # How many are expected on the whole support, before any look.
SPREAD = 0.6  # The deviation of objects' places about the middle of the scene, in usual ranges.
ANYWHERE = 0.3  # Of the chance in the middle, that any other part of the known support has.
MOST_CELLS = 120


@dataclass(frozen=True, eq=False)
class Coverage:
    centres: Float[np.ndarray, "n 3"]
    """Of objects that may yet be found, for the cells where that is likeliest."""
    chances: Float[np.ndarray, " n"]
    radius: float

    @classmethod
    def of(
        cls,
        ground: Ground,
        middle: Float[np.ndarray, "3"],
        usual_range: float,
        views: Poses,
        camera: Camera,
        things: Sequence[Place],
    ) -> "Coverage":
        """`views` are the looks so far."""
        plane, side, radius = ground.plane, CELL * usual_range, OBJECT_RADIUS * usual_range
        assert plane is not None
        offsets = side * (np.indices((CELLS, CELLS)).reshape(2, -1).T - CELLS // 2)
        places = middle - plane.heights(middle) * plane.normal + offsets @ np.linalg.svd(plane.normal[None])[2][1:]
        prior = np.exp(-0.5 * (np.linalg.norm(offsets, axis=1) / (SPREAD * usual_range)) ** 2)
        chances = ground.chances(places, usual_range)
        prior = chances * np.maximum(prior, ANYWHERE * chances * (ground.cloud.points.size > 0))
        centres = places[prior > 1e-2] + radius * plane.normal
        chances = OBJECTS * prior[prior > 1e-2] / max(prior.sum(), 1.0)
        for thing in things:
            chances *= (
                np.linalg.norm(np.cross(centres - thing.centre, plane.normal), axis=1) > 0.7 * thing.radius + radius
            )
        chances *= np.prod(1 - FOUND * clarity(views, camera, centres, radius, things), axis=0)
        kept = np.argsort(-chances)[:MOST_CELLS]
        return cls(centres[kept], chances[kept], radius)

    def finds(self, views: Poses, camera: Camera, things: Sequence[Place]) -> Float[np.ndarray, " n"]:
        """How many new objects each view is expected to show."""
        return FOUND * clarity(views, camera, self.centres, self.radius, things) @ self.chances

    def heart(self) -> Float[np.ndarray, "3"]:
        """The middle of the patch in which most is left to find."""
        near = np.linalg.norm(self.centres[:, None] - self.centres, axis=-1) < 5 * self.radius
        own = near[(near @ self.chances).argmax()] * (self.chances + 1e-12)
        return np.asarray(own @ self.centres / own.sum())
