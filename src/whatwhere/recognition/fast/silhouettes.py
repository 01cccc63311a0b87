"""Where a silhouette is, how large, and which way it lies."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.recognition.fast.networks import CROP_RADII
from whatwhere.recognition.fixation import Fixation

WIDEST_SPREAD = 2.0


class Moments(NamedTuple):
    """In units of half the crop's side, from its centre."""

    x: float
    y: float
    radius: float
    """The root mean square of the distance from (x, y)."""
    angle: float
    """Of the long axis."""


def moments(mask: Float[np.ndarray, "s s"]) -> Moments | None:
    """None for less than a pixel."""
    sums, half = cv2.moments(np.ascontiguousarray(mask, np.float32)), len(mask) / 2
    area = sums["m00"]
    if area < 1:
        return None
    x, y = (sums["m10"] / area + 0.5) / half - 1, (sums["m01"] / area + 0.5) / half - 1
    radius = math.sqrt(max((sums["mu20"] + sums["mu02"]) / area, 0.25)) / half
    return Moments(x, y, radius, math.atan2(2 * sums["mu11"], sums["mu20"] - sums["mu02"]) / 2)


def refixated(fixation: Fixation, shape: Moments) -> Fixation:
    """The fixation that has this silhouette in its centre, at the usual size, with the long axis level."""
    x, y = shape.x * fixation.spread, shape.y * fixation.spread
    length = math.sqrt(1 + x * x + y * y)
    a, b, c = x / length, y / length, 1 / length
    k = 1 / (1 + c)
    turn = np.array([[1 - k * a * a, -k * a * b, a], [-k * a * b, 1 - k * b * b, b], [-a, -b, c]])
    spread = min(CROP_RADII * shape.radius * fixation.spread * c**1.5, WIDEST_SPREAD)
    return Fixation(fixation.R_camera_virtual @ turn, spread).rolled(shape.angle)
