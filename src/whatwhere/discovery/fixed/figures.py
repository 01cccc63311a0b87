"""From what has changed in a frame to numbered figures."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Float32, Int32

from whatwhere.discovery.fixed.background import Change

LEAST_AREA = 20  # Pixels.
CLEAR = 1.6  # Tolerances of change that a figure must reach somewhere.
SOLID_SHARE = 0.15  # A region with less that is not shadow-like is an object of the ground's colour, only darker...
DARK = 2.5  # ...if most of it has changed by this many tolerances.
EDGE = 0.3  # Share of the change beside it, below which a pixel only holds an edge's blur.
DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))


@dataclass(frozen=True, eq=False)
class Figures:
    """Connected regions that the background does not explain, numbered from 1."""

    numbers: Int32[np.ndarray, "h w"]
    areas: Int32[np.ndarray, " n"]
    """By number, with 0 for the background."""
    rows: Float[np.ndarray, " n"]
    """Of their centres."""
    doubt: Float32[np.ndarray, "h w"]
    """From 0 to 1: background that has changed all the same."""


def find_figures(change: Change) -> Figures:
    changed = (change.lit > 1) & (change.lit > EDGE * cv2.dilate(change.lit, DISC))
    count, regions = cv2.connectedComponents(changed.view(np.uint8), connectivity=4)
    solid, sizes = (change.shaded > 1) & changed, _sums(regions, changed, count)
    dark = _sums(regions, solid, count) < SOLID_SHARE * sizes
    dark &= _sums(regions, changed & (change.lit > DARK), count) > sizes / 2
    dark &= sizes[dark].sum() > solid.sum() / 2  # Beside many solid figures, a few dark ones are their shadows.
    mask = cv2.morphologyEx((solid | dark[regions]).view(np.uint8), cv2.MORPH_CLOSE, DISC)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, DISC)
    count, regions, stats, centres = cv2.connectedComponentsWithStats(_without_small_holes(mask))
    areas = stats[:, cv2.CC_STAT_AREA]
    kept = (areas >= LEAST_AREA) & (_sums(regions, change.lit > CLEAR, count) >= areas / 5)
    kept[0] = False
    numbers = (kept * kept.cumsum()).astype(np.int32)[regions]
    doubt = cv2.dilate(np.clip(np.minimum(change.lit, change.shaded) * 2 - 1.2, 0, 1), DISC)
    return Figures(numbers, np.r_[0, areas[kept]].astype(np.int32), np.r_[0, centres[kept, 1]], doubt)


def _sums(regions: np.ndarray, where: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(regions[where], minlength=count)


def _without_small_holes(mask: np.ndarray) -> np.ndarray:
    _, gaps, stats, _ = cv2.connectedComponentsWithStats(1 - mask, connectivity=4)
    return np.asarray(mask | (stats[:, cv2.CC_STAT_AREA] < LEAST_AREA)[gaps])
