"""Spreading evidence between pixels that probably lie on one surface."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float32, Float64, UInt8

from whatwhere.geometry.kernels import inner, kernel

COLOUR_BINS = 12
COLOUR_NOISE = 4.0  # Grey levels. Whitening must not blow up a spread that is smaller.
COLOUR_PRIOR = 0.3  # Pixels added to both sides of a colour's odds.


@kernel
def smooth_within_edges(
    values: Float32[np.ndarray, "h w"], image: UInt8[np.ndarray, "h w 3"], reach: float, edge: float
) -> Float32[np.ndarray, "h w"]:
    """A weighted mean over about `reach` pixels that fades across colour steps of `edge` grey levels."""
    height, width = values.shape
    links = np.zeros((2, height, width), np.float32)
    sums, weights = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            sums[row, column], weights[row, column] = values[row, column], 1
            for axis in range(2):
                y, x = row - axis, column + axis - 1
                if y >= 0 and x >= 0:
                    step = 0.0
                    for channel in range(3):
                        step += abs(float(image[row, column, channel]) - float(image[y, x, channel])) / edge
                    links[axis, row, column] = reach / (reach + 1) / (1 + step * step)
    for plane in (sums, weights):
        for _ in range(2):
            _spread_down(plane, links[1])
            _spread_down(plane.T, links[0].T)
    for row in range(height):
        for column in range(width):
            sums[row, column] /= weights[row, column]
    return sums


@inner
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
    colours = image.reshape(-1, 3).T.astype(np.float32, order="C")
    _, variances, axes = cv2.eigen(_centre(colours))
    whitening = (axes / np.sqrt(variances + COLOUR_NOISE**2)).astype(np.float32)
    return np.asarray(_bin_odds(whitening @ colours, mask.ravel())).reshape(mask.shape)


@kernel
def _centre(colours: Float32[np.ndarray, "3 n"]) -> Float64[np.ndarray, "3 3"]:
    """Take their mean from the colours, and give their covariance."""
    count, covariance = colours.shape[1], np.zeros((3, 3))
    for i in range(3):
        total = 0.0
        for n in range(count):
            total += colours[i, n]
        for n in range(count):
            colours[i, n] -= total / count
        for j in range(i + 1):
            total = 0.0
            for n in range(count):
                total += colours[i, n] * colours[j, n]
            covariance[i, j] = covariance[j, i] = total / count
    return covariance


@kernel
def _bin_odds(whitened: Float32[np.ndarray, "3 n"], inside: Bool[np.ndarray, " n"]) -> Float32[np.ndarray, " n"]:
    """Log odds from two histograms whose bins are offset by half, which hides their borders."""
    odds, bins = np.zeros(len(inside), np.float32), np.zeros(len(inside), np.uint32)
    for offset in (0.0, 0.5):
        for axis in range(3):
            for n in range(len(inside)):
                place = int(whitened[axis, n] * 1.5 + COLOUR_BINS / 2 + offset)
                bins[n] = (bins[n] * COLOUR_BINS if axis else 0) + min(max(place, 0), COLOUR_BINS - 1)
        counts, ratios = np.zeros((COLOUR_BINS**3, 2), np.float32), np.zeros(COLOUR_BINS**3, np.float32)
        for n in range(len(inside)):
            counts[bins[n], int(inside[n])] += 1
        for index in range(len(counts)):
            if counts[index, 0] != counts[index, 1]:
                ratios[index] = math.log((counts[index, 1] + COLOUR_PRIOR) / (counts[index, 0] + COLOUR_PRIOR)) / 2
        for n in range(len(inside)):
            odds[n] += ratios[bins[n]]
    return odds
