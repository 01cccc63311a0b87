"""A column's views from every side, as codes of the shared networks. They propose; the surface decides."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float32
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import look_at, sphere_directions, unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.networks import CROP, FINDER_CROP, GREY
from whatwhere.recognition.fast.shared import shared
from whatwhere.recognition.fast.splatting import COLOUR, COVERAGE, DEPTH, NORMAL
from whatwhere.recognition.fast.surface import Surface
from whatwhere.recognition.fixation import Fixation

DIRECTIONS = 400  # About 10 degrees apart, and the two distances' directions lie between each other.
DISTANCES = (3.2, 7.0)  # In radii.
CLOSE_DISTANCES = (1.25, 1.4, 1.6, 1.85, 2.15, 2.5)  # From which the object overflows a frame of the next spread.
CLOSE_SPREAD = 0.4
CLOSE_DIRECTIONS = 300
HEADLIGHT = 0.25  # Its share of the light. It shows the shape of a plain object.
LEAST_FAMILIARITY = 0.3
PROTOTYPES, CLUSTER_ROUNDS = 48, 10


@dataclass(frozen=True, eq=False)
class Templates:
    """A whole view is centred on its silhouette, with the long axis level. A close one is on the object's centre."""

    codes: Float32[np.ndarray, "n c"]
    T_virtual_surface: Float32[np.ndarray, "n 4 4"]
    spreads: Float32[np.ndarray, "n"]
    depths: Float32[np.ndarray, "n"]
    """Of what the view shows, on average."""
    close: Bool[np.ndarray, "n"]
    prototypes: Float32[np.ndarray, "k f"]
    """The finder's codes of the object."""

    @classmethod
    def of(cls, surface: Surface) -> "Templates":
        """Draw and encode every familiar view."""
        views = [view for index in range(len(DISTANCES + CLOSE_DISTANCES)) for view in _views(surface, index)]
        if all(close for *_, close in views):
            raise WhatwhereError("The object is too thin to be seen whole from any side.")
        crops, poses, spreads, depths, close = map(np.array, zip(*views, strict=True))
        small = [cv2.resize(crop, (FINDER_CROP,) * 2, interpolation=cv2.INTER_AREA) for crop in crops[~close]]
        poses, spreads, depths = (array.astype(np.float32) for array in (poses, spreads, depths))
        return cls(shared().encode(crops), poses, spreads, depths, close, _clusters(shared().describe(np.stack(small))))

    def pose(self, index: int, fixation: Fixation) -> Pose:
        """`T_camera_surface`, if this fixation shows what this template does."""
        T = self.T_virtual_surface[index].astype(np.float64)
        T[2, 3] += self.depths[index] * (self.spreads[index] / fixation.spread - 1)
        return fixation.T_camera_virtual @ T


def _views(surface: Surface, index: int) -> Iterator[tuple[np.ndarray, Pose, float, float, bool]]:
    """Each familiar view from one of the distances: its crop, and then what `Templates` keeps of it."""
    distance, close = (DISTANCES + CLOSE_DISTANCES)[index], index >= len(DISTANCES)
    # Each distance has its spiral turned another way.
    directions = Rotation.from_euler("z", -index).apply(sphere_directions(CLOSE_DIRECTIONS if close else DIRECTIONS))
    directions = directions[surface.familiarity(directions) > LEAST_FAMILIARITY]
    for T in np.linalg.inv(look_at(directions * distance * surface.radius, np.zeros(3))):
        if fixation := Fixation(np.eye(3), CLOSE_SPREAD) if close else surface.fixation(T):
            pose = fixation.T_camera_virtual.T @ T
            drawing = surface.drawn(pose, fixation.camera(CROP))
            if (area := drawing[..., COVERAGE].sum()) >= 1:
                depth = (drawing[..., COVERAGE] * drawing[..., DEPTH]).sum() / area
                yield _crop(drawing), pose, fixation.spread, depth, close


def _clusters(codes: Float32[np.ndarray, "n f"]) -> Float32[np.ndarray, "k f"]:
    """k-means on the sphere, from an even choice of the codes."""
    centres = codes[np.linspace(0, len(codes) - 1, min(PROTOTYPES, len(codes))).astype(int)]
    for _ in range(CLUSTER_ROUNDS):
        np.add.at(centres, (codes @ centres.T).argmax(axis=1), codes)
        centres = unit(centres)
    return centres


def _crop(drawing: Float32[np.ndarray, "h w 8"]) -> Float32[np.ndarray, "h w 4"]:
    """A drawing under a headlight and on grey, as the shared networks take it."""
    cover, crop = drawing[..., COVERAGE, None], np.ones((*drawing.shape[:2], 4), np.float32)
    shade = 1 - HEADLIGHT - HEADLIGHT * drawing[..., NORMAL + 2, None]
    crop[..., :3] = cover * (shade * drawing[..., COLOUR : COLOUR + 3] - GREY) + GREY
    return crop
