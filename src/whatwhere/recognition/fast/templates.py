"""A column's views from every side, as codes of the shared networks. They propose; the surface decides."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float32
from scipy.cluster.vq import kmeans2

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
PROTOTYPES = 48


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
        crops, poses, spreads, depths, close = [], [], [], [], []
        for index, distance in enumerate((*DISTANCES, *CLOSE_DISTANCES)):
            near = distance in CLOSE_DISTANCES
            # Each distance has its spiral turned another way.
            directions = (
                sphere_directions(CLOSE_DIRECTIONS if near else DIRECTIONS)
                @ Fixation(np.eye(3), 1).rolled(index).R_camera_virtual
            )
            directions = directions[surface.familiarity(directions) > LEAST_FAMILIARITY]
            for T in np.linalg.inv(look_at(directions * distance * surface.radius, np.zeros(3))):
                fixation = Fixation(np.eye(3), CLOSE_SPREAD) if near else surface.fixation(T)
                if fixation is None:
                    continue
                pose = fixation.T_camera_virtual.T @ T
                drawing = surface.drawn(pose, fixation.camera(CROP))
                cover = drawing[..., COVERAGE]
                if (area := cover.sum()) >= 1:
                    crops.append(template_crop(drawing))
                    poses.append(pose)
                    spreads.append(fixation.spread)
                    depths.append((cover * drawing[..., DEPTH]).sum() / area)
                    close.append(near)
        whole = [
            cv2.resize(crop, (FINDER_CROP,) * 2, interpolation=cv2.INTER_AREA) for crop in crops[: close.count(False)]
        ]
        described = shared().describe(np.stack(whole))
        first = described[np.linspace(0, len(whole) - 1, min(PROTOTYPES, len(whole))).astype(int)]
        prototypes = unit(kmeans2(described, first, minit="matrix", missing="warn")[0])
        arrays = (np.array(values, np.float32) for values in (poses, spreads, depths))
        return cls(shared().encode(np.stack(crops)), *arrays, np.array(close), prototypes.astype(np.float32))  # type: ignore[call-arg]

    def pose(self, index: int, fixation: Fixation) -> Pose:
        """`T_camera_surface`, if this fixation shows what this template does."""
        T = self.T_virtual_surface[index].astype(np.float64)
        T[2, 3] += self.depths[index] * (self.spreads[index] / fixation.spread - 1)
        return fixation.T_camera_virtual @ T


def template_crop(drawing: Float32[np.ndarray, "h w 8"]) -> Float32[np.ndarray, "h w 4"]:
    """A drawing under a headlight and on grey, as the shared networks take it."""
    cover, crop = drawing[..., COVERAGE, None], np.ones((*drawing.shape[:2], 4), np.float32)
    shade = 1 - HEADLIGHT - HEADLIGHT * drawing[..., NORMAL + 2, None]
    crop[..., :3] = cover * (shade * drawing[..., COLOUR : COLOUR + 3] - GREY) + GREY
    return crop
