"""One pose of one surface, refined against one patch."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32

from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.alignment import align
from whatwhere.recognition.fast.comparison import Comparison, compare
from whatwhere.recognition.fast.patches import Patch
from whatwhere.recognition.fast.surface import Surface
from whatwhere.recognition.fast.surfels import intrinsics


class Stage(NamedTuple):
    """How much work a fit gets."""

    side: int
    """Of the patch, if it were square."""
    steps: int
    slack: float
    mask_variance: float
    """The higher, the less the outliner's mask pulls on the silhouette."""
    surfels_across: float
    """The patch. A patch of few pixels gets several surfels to each."""


COARSE = Stage(side=26, steps=4, slack=1.0, mask_variance=0.3, surfels_across=26)
MIDDLE = Stage(side=44, steps=4, slack=0.7, mask_variance=3.0, surfels_across=46)
FINE = Stage(side=80, steps=3, slack=0.4, mask_variance=10.0, surfels_across=70)


class Fit(NamedTuple):
    """The result."""

    T_camera_surface: Pose
    information: Float[np.ndarray, "6 6"]
    """On a turn about the surface's origin and a shift, in the camera's frame, if pixels erred independently."""
    drawing: Float32[np.ndarray, "h w 8"]
    comparison: Comparison


def fit(surface: Surface, T_camera_surface: Pose, patch: Patch, stage: Stage) -> Fit:
    """Align, then compare."""
    camera = patch.camera
    fineness = max(stage.surfels_across / (camera.width * camera.height) ** 0.5, 1.0)
    shape, paint = surface.prepared(T_camera_surface, camera.fx, fineness)
    T = np.ascontiguousarray(T_camera_surface, np.float64)
    T, information, drawing = align(
        shape, paint, T, surface.radius, patch.pixels, intrinsics(camera), stage.steps, stage.slack, stage.mask_variance
    )
    return Fit(T, information, drawing, compare(drawing, patch.pixels))
