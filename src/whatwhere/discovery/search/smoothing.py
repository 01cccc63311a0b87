"""Spreading evidence between pixels that probably lie on one surface."""

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8
from numba import njit

COLOUR_BINS = 12
COLOUR_PRIOR = 0.3  # Pixels added to both sides of a colour's odds.


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def smooth_within_edges(
    values: Float32[np.ndarray, "h w"], image: UInt8[np.ndarray, "h w 3"], reach: float, edge: float
) -> Float32[np.ndarray, "h w"]:
    """A weighted mean over about `reach` pixels that fades across colour steps of `edge` grey levels."""
    height, width = values.shape
    links = np.zeros((2, height, width), np.float32)
    for row in range(height):
        for column in range(width):
            for axis, (y, x) in enumerate(((row, column - 1), (row - 1, column))):
                if min(y, x) >= 0:
                    step = 0.0
                    for channel in range(3):
                        step += abs(float(image[row, column, channel]) - float(image[y, x, channel]))
                    links[axis, row, column] = reach / (reach + 1) / (1 + (step / edge) ** 2)
    sums = np.ones((2, height, width), np.float32)
    sums[0] = values
    for plane in sums:
        for _ in range(2):
            _spread_down(plane, links[1])
            _spread_down(plane.T, links[0].T)
    return np.asarray(sums[0] / sums[1])


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _spread_down(values: np.ndarray, links: np.ndarray) -> None:
    """Add to each value those above and below it, weighted by the product of the links between them."""
    height, width = values.shape
    for row in range(1, height):
        for column in range(width):
            values[row, column] += links[row, column] * values[row - 1, column]
    for row in range(height - 2, -1, -1):
        for column in range(width):
            link = links[row + 1, column]
            values[row, column] = link * values[row + 1, column] + (1 - link * link) * values[row, column]


def colour_log_odds(image: UInt8[np.ndarray, "h w 3"], mask: Bool[np.ndarray, "h w"]) -> Float32[np.ndarray, "h w"]:
    """How much more often each pixel's colour occurs inside the mask than outside it.

    Motion alone cannot tell which side of an edge between two plain surfaces is the body. Colours can: the
    background's goes on far beyond the band that the body sweeps.
    """
    colours = image.reshape(-1, 3).astype(np.float32)
    mean, axes, variances = cv2.PCACompute2(colours, np.empty(0))
    whitened = (colours - mean) @ (axes / np.sqrt(variances + 16)).T
    return np.asarray(_bin_odds(whitened, mask.ravel())).reshape(mask.shape)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _bin_odds(whitened: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Log odds from two histograms whose bins are offset by half, which hides their borders."""
    odds = np.zeros(len(inside), np.float32)
    bins = np.empty(len(inside), np.int32)
    for offset in (0.0, 0.5):
        counts = np.full((COLOUR_BINS**3, 2), COLOUR_PRIOR, np.float32)
        for n in range(len(inside)):
            index = 0
            for axis in range(3):
                place = int(whitened[n, axis] * 1.5 + COLOUR_BINS / 2 + offset)
                index = index * COLOUR_BINS + min(max(place, 0), COLOUR_BINS - 1)
            bins[n] = index
            counts[index, int(inside[n])] += 1
        ratios = np.log(counts[:, 1] / counts[:, 0]) / 2
        for n in range(len(inside)):
            odds[n] += ratios[bins[n]]
    return odds
