"""Which figures are one object each. The rest are not taught: the network learns crowds from pasted objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from jaxtyping import Bool
from scipy import ndimage, stats

from whatwhere.discovery.fixed.figures import Figures

SPECK = 0.15  # Of the usual area. Such figures are as often scraps of objects as whole ones.
OVERSIZED = 1.35  # Times the usual area.
ALIKE = 0.22  # In log area.
PAIR = (1.5, 2.3)  # Times the usual area.
NECK = 0.85  # Of the thickness of the thinner of two parts.
THICK = 0.55  # Of a figure's greatest thickness, that a part must have to be an object and not a limb.
PART = 0.2  # Of a figure's area, that another must have to be a second object in it.
ON_IT = 0.35  # Of a figure's pixels, that must lie on a figure of the next frame for it to go on there.
FEW_FIGURES = 20


@dataclass(frozen=True)
class Sizes:
    """The usual object's area, and how perspective makes it grow down the picture."""

    area: float
    row: float
    growth: float
    """In log area a row."""
    alike: bool = False
    """Whether most figures have about that area, so that one with twice as much is two."""

    @classmethod
    def of(cls, frames: Sequence[Figures]) -> "Sizes":
        areas, rows = (np.concatenate([getattr(each, name)[1:] for each in frames]) for name in ("areas", "rows"))
        # Weighed by their widths, specks cannot decide it.
        large = areas >= SPECK * np.quantile(areas, 0.5, weights=np.sqrt(areas), method="inverted_cdf")
        logs, rows = np.log(areas[large]), rows[large] - (row := float(np.median(rows[large])))
        growth = stats.theilslopes(logs, rows).slope if len(logs) >= FEW_FIGURES and np.ptp(rows) > 0 else 0.0
        usual = np.quantile(levelled := logs - growth * rows, 0.45)
        return cls(float(np.exp(usual)), row, float(growth), bool((np.abs(levelled - usual) < ALIKE).mean() > 0.5))

    def zoomed(self, zoom: float) -> "Sizes":
        return Sizes(self.area * zoom**2, self.row * zoom, self.growth / zoom, self.alike)

    def shares(self, figures: Figures) -> np.ndarray:
        """Each figure's area over the usual one there."""
        return figures.areas / self.area / np.exp(np.clip(self.growth * (figures.rows - self.row), -1.5, 1.5))


def singles(span: Sequence[Figures], sizes: Sizes) -> list[Bool[np.ndarray, " n"]]:
    """For each frame of a run, the figures that are no speck, never join or split, and are not two with a neck."""
    joins = [links(first, second) for first, second in pairwise(span)]
    necked = [_necked(figures, sizes) for figures in span]
    forward = _crowds(span, joins, necked)
    backward = _crowds(span[::-1], [join.T for join in joins[::-1]], necked[::-1])[::-1]
    return [
        ~(early | late) & (sizes.shares(figures) >= SPECK)
        for figures, early, late in zip(span, forward, backward, strict=True)
    ]


def links(first: Figures, second: Figures) -> Bool[np.ndarray, "n m"]:
    """Which figures of one frame go on in which of the next, by their overlap."""
    both = (first.numbers > 0) & (second.numbers > 0)
    shape = len(first.areas), len(second.areas)
    overlaps = np.bincount(first.numbers[both] * shape[1] + second.numbers[both], minlength=shape[0] * shape[1])
    return np.asarray(overlaps.reshape(shape) > ON_IT * np.minimum(first.areas[:, None], second.areas))


def _crowds(span: Sequence[Figures], joins: Sequence[np.ndarray], necked: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Figures that two large ones went into or that have a neck, and what those became without losing much."""
    crowds = [necked[0]]
    for before, now, join, neck in zip(span, span[1:], joins, necked[1:], strict=False):
        joined = (join & (before.areas[:, None] >= PART * now.areas)).sum(axis=0) > 1
        stays = (join & crowds[-1][:, None] & (now.areas >= (1 - PART) * before.areas[:, None])).any(axis=0)
        crowds.append(joined | stays | neck)
    return crowds


def _necked(figures: Figures, sizes: Sizes) -> Bool[np.ndarray, " n"]:
    """Things that travel together never split, but they make a figure that is too large, and mostly has a neck."""
    shares, places = sizes.shares(figures), ndimage.find_objects(figures.numbers)
    necked = (shares > PAIR[0]) & (shares < PAIR[1]) & sizes.alike
    for number in np.flatnonzero((shares > OVERSIZED) & ~necked):
        mask = np.pad(figures.numbers[places[number - 1]] == number, 1).view(np.uint8)
        necked[number] = _has_neck(mask) or _has_neck(ndimage.binary_fill_holes(mask).view(np.uint8))
    return necked


def _has_neck(mask: np.ndarray) -> bool:
    thickness = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    for level in np.linspace(THICK, 1, 5) * thickness.max():
        cores = cv2.connectedComponents((thickness > NECK * level).view(np.uint8))[1]
        if len(np.unique(cores[thickness >= level])) > 1:
            return True
    return False
