"""On a plain ground no network is needed to outline an object, and even its faintest parts show."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool

from whatwhere.recognition.fixation import Retina

WORKING_SIDE = 200
PLAIN = 0.06  # The most that the frame's border may depart from its median colour, noise smoothed away.
FAINTEST = 0.008
LEAST_PIXELS = 12
GAP_SHARE = 0.04  # Of the frame's side. Pieces nearer to each other are one object.


class Figure(NamedTuple):
    """The largest thing on a plain ground."""

    mask: Bool[np.ndarray, "h w"]
    """Of the whole frame, perhaps at a reduced size."""
    alone: bool


def figure_on_plain_ground(retina: Retina) -> Figure | None:
    """None unless the frame's whole border is of one colour, and something else is in it."""
    camera = retina.camera
    colour = retina.level(math.sqrt(camera.width * camera.height) / WORKING_SIDE)[..., :3] / np.float32(255)
    smooth = cv2.GaussianBlur(colour, (5, 5), 0.9)
    rim = np.ones(colour.shape[:2], bool)
    rim[3:-3, 3:-3] = False
    ground = np.median(smooth[rim], axis=0)
    sharp, soft = (np.sqrt(np.einsum("yxc,yxc->yx", each - ground, each - ground)) for each in (colour, smooth))
    least = 1.5 * float(np.quantile(soft[rim], 0.95)) + FAINTEST
    if least > PLAIN:
        return None
    # Smoothing brings out a faint part but spreads a strong edge, which really lies at half its peak.
    peak = cv2.dilate(sharp, np.ones((5, 5), np.uint8))
    figure = (soft > least) & ((sharp > np.minimum(0.4 * peak, 3 * least)) | (peak < 8 * least))
    gap = max(round(GAP_SHARE * math.sqrt(figure.size)), 1)
    labels = cv2.connectedComponents(cv2.dilate(figure.astype(np.uint8), np.ones((gap, gap), np.uint8)))[1]
    areas = np.bincount(labels[figure], minlength=1)
    if areas.max() < LEAST_PIXELS:
        return None
    return Figure(figure & (labels == areas.argmax()), alone=int((areas >= LEAST_PIXELS).sum()) == 1)
