"""The contact sheet: what a column was shown, beside what it imagines."""

import cv2
import numpy as np
from jaxtyping import UInt8

from whatwhere.recognition.belief import Inference
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recordings.images import resize_image
from whatwhere.recordings.observation import Observation

VIEWS = 16
PAIRS_IN_A_ROW = 4
TILE = 144  # Pixels.
GAP = 4
MARGIN = 1.5  # A tile's side over the mask's, so that what the mask misses shows too.
OUTLINE = (255, 0, 255)
LOOKS = 3

Picture = UInt8[np.ndarray, "h w 3"]


def contact_sheet(lesson: Lesson, inference: Inference) -> Picture:
    """Views spread over the lesson with their masks outlined, each with the imagined view to its right."""
    indices = np.linspace(0, len(lesson.views), min(VIEWS, len(lesson.views)), endpoint=False).astype(int)
    views = [lesson.views[int(index)] for index in indices]
    for view in views[:: -(-len(views) // LOOKS)]:
        inference.observe(view)
    pairs = [np.pad(_pair(view, inference), ((GAP,), (GAP,), (0,)), constant_values=255) for view in views]
    pairs += [np.full_like(pairs[0], 255)] * (-len(pairs) % PAIRS_IN_A_ROW)
    return np.vstack([np.hstack(pairs[at : at + PAIRS_IN_A_ROW]) for at in range(0, len(pairs), PAIRS_IN_A_ROW)])


def _pair(view: Observation, inference: Inference) -> Picture:
    assert view.camera is not None
    assert view.T_world_camera is not None
    assert view.mask is not None
    mask = view.mask.astype(np.uint8) * np.uint8(255)
    x, y, width, height = cv2.boundingRect(mask) if mask.any() else (0, 0, *mask.shape[::-1])
    side = round(MARGIN * max(width, height))
    left, top = x + (width - side) // 2, y + (height - side) // 2

    def tile(image: np.ndarray) -> np.ndarray:
        shift = np.array([[1.0, 0, -left], [0, 1, -top]])
        return resize_image(cv2.warpAffine(image, shift, (side, side), flags=cv2.INTER_NEAREST), TILE, TILE)

    seen = tile(view.image)
    outlines, _ = cv2.findContours((tile(mask) > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    cv2.drawContours(seen, outlines, -1, OUTLINE)
    return np.hstack([seen, tile(inference.imagine(view.T_world_camera, view.camera))])
