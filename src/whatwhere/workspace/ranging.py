"""How far the cameras are from what they look at. It is the unit of every length that the explorer decides on."""

from collections.abc import Sequence

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.shots import meeting_point
from whatwhere.recognition.capture.support import Plane
from whatwhere.workspace.keyframes import Keyframe
from whatwhere.workspace.places import Place

FIRST_RANGE = 0.6  # Metres, until something tells.
LOOKS = 4  # That decide it. Later, close looks at one object would shrink it.
LEAST_RANGE = 5.0  # Radii of the usual object.
CONVERGING = 0.2  # Radians between two cameras' axes, for the place where they meet to mean something.
OFF, OTHER_UNIT = 4.0, 25.0  # Factors by which that place may be farther than a guess, and than a known object.


class Ranging:
    """The best witness decides: known objects, else the support, else the cameras' aim, else discovery's depth."""

    def __init__(self) -> None:
        self.usual = FIRST_RANGE
        self._ranges: list[float] = []
        self._named = np.inf

    def add(
        self, key: Keyframe, first: Keyframe, named: Sequence[Place], plane: Plane | None, depth: np.ndarray | None
    ) -> None:
        """A look from a new place."""
        gaze, aimed = key.T_world_camera[:3, 2], _aimed_range(first, key)
        if named and np.isinf(self._named):
            self._named = min(float(np.linalg.norm(place.centre - first.position)) for place in named)
        if aimed is not None and aimed > OTHER_UNIT * max(self._named, self.usual):
            raise WhatwhereError(
                f"The cameras aim {aimed:.3g} away, but a known object seems {self._named:.3g} away. Give the poses in "
                "the units that the library was taught in: --pose-scale 0.001 turns millimetres into metres."
            )
        if len(self._ranges) == LOOKS:
            return
        if named:
            self._ranges.append(float(np.mean([np.linalg.norm(place.centre - key.position) for place in named])))
        elif plane is not None and gaze @ plane.normal < -0.25 and plane.heights(key.position) > 0:
            self._ranges.append(float(plane.heights(key.position) / -(gaze @ plane.normal)))
        elif not self._ranges and aimed is not None and aimed > OFF * self.usual:
            self.usual = aimed
        elif key is first and depth is not None:
            self.usual = float(np.median(depth[len(depth) // 2 :]))

    def fit(self, places: Sequence[Place]) -> None:
        """A camera that begins very near must not take the scene for small."""
        if self._ranges:
            radius = np.median([place.radius for place in places] or [0])
            self.usual = float(max(np.median(self._ranges), LEAST_RANGE * radius))


def _aimed_range(first: Keyframe, second: Keyframe) -> float | None:
    eyes, gazes = (np.array([each.T_world_camera[:3, column] for each in (first, second)]) for column in (3, 2))
    if abs(gazes[0] @ gazes[1]) > np.cos(CONVERGING):
        return None
    ranges = np.vecdot(meeting_point(eyes, gazes) - eyes, gazes)
    return float(ranges.min()) if ranges.min() > 0 else None
