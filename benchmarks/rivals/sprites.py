"""Plain-coloured shapes on a plain ground: what the rivals were made for, and so a check that they work."""

import colorsys

import cv2
import numpy as np
from jaxtyping import UInt8

SIDE = 32
RADII = (5, 8)
CORNERS = (3, 4, 24)
LIGHTEST_GROUND = 80


def sprites(count: int, seed: int) -> tuple[UInt8[np.ndarray, "n side side 3"], UInt8[np.ndarray, "n side side"]]:
    """Images of two or three triangles, squares and discs of any hue, which may overlap, and their true masks."""
    rng = np.random.default_rng(seed)
    images, masks = np.empty((count, SIDE, SIDE, 3), np.uint8), np.zeros((count, SIDE, SIDE), np.uint8)
    for image, mask in zip(images, masks, strict=True):
        palette = [(rng.uniform(0, LIGHTEST_GROUND),) * 3]
        for number in range(1, rng.integers(2, 4) + 1):
            corners = CORNERS[rng.integers(len(CORNERS))]
            angles = 2 * np.pi * (rng.random() + np.arange(corners) / corners)
            centre = rng.uniform(RADII[0], SIDE - RADII[0], 2)
            outline = centre + rng.uniform(*RADII) * np.column_stack([np.cos(angles), np.sin(angles)])
            cv2.fillConvexPoly(mask, outline.astype(np.int32), (number,))
            palette.append(colorsys.hsv_to_rgb(rng.random(), 1, 255))
        image[:] = np.array(palette, np.uint8)[mask]
    return images, masks
