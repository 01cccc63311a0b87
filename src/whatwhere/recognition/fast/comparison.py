"""How well a drawing predicts a patch."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from numba import njit

from whatwhere.recognition.fast.alignment import FINAL_SLACK, TAIL, error_variances, slopes, split_error
from whatwhere.recognition.fast.lighting import BACKDROP, MASK, SPREAD, WEIGHT, relit
from whatwhere.recognition.fast.splatting import COVERAGE, f32
from whatwhere.render.raster import dot

MASK_NATS = 1.5  # The most that the outliner's word on one pixel counts.
FAINT_SLOPE = 0.01  # Texture and edges weaker than this, a pixel, are neither for nor against.


class Comparison(NamedTuple):
    """Errors and contrasts are in units of white."""

    gain: float
    """The log likelihood over that of the backdrop alone, for each pixel of the patch's mask."""
    along_error: float
    across_error: float
    cast: float
    """Radians between the mean colours."""
    brightness: float
    shading: float
    """The deviation of the shade over the object, as a share of its mean."""
    area: float
    """In pixels."""
    covered: float
    """The share of the mask that the drawing covers."""
    supported: float
    """The share of the drawing that the mask covers."""
    texture_agreement: float
    """The correlation of the two images' slopes, inside the outline."""
    seen_texture: float
    drawn_texture: float
    edge_agreement: float
    """The same on the outline."""
    edge_error: float
    """The error on the outline over its predicted slope: roughly, pixels."""


def compare(drawing: Float32[np.ndarray, "h w 8"], patch: Float32[np.ndarray, "h w 9"]) -> Comparison:
    """Light the drawing, and measure what is left."""
    return Comparison(*_compare(drawing, patch))


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _compare(drawing: Float32[np.ndarray, "h w 8"], patch: Float32[np.ndarray, "h w 9"]) -> tuple:
    predicted, _, cast = relit(drawing, patch)
    along_variance, across_variance = error_variances(drawing, predicted, patch)
    gain = area = masked = shared = shade = shade_squared = 1e-6
    sums = np.full((2, 5), 1e-6)  # Inside and on the outline: weight, three products of slopes, and squared error.
    for y in range(1, len(patch) - 1):
        for x in range(1, patch.shape[1] - 1):
            cover, weight, mask = drawing[y, x, COVERAGE], patch[y, x, WEIGHT], patch[y, x, MASK]
            masked += weight * mask
            if cover == 0:
                continue
            _, _, along, across = split_error(predicted, patch, y, x)
            (right, down), (seen_right, seen_down) = slopes(predicted, y, x), slopes(patch, y, x)
            drawn, spread = dot(right, right) + dot(down, down), patch[y, x, SPREAD]
            common = (1 - cover) * spread + FINAL_SLACK**2 * drawn / 3
            a, b = common + cover * along_variance, common + cover * across_variance
            plain = f32(0)
            for c in range(3):
                plain += (patch[y, x, c] - patch[y, x, BACKDROP + c]) ** 2
            surprise = (TAIL + plain / spread) / (TAIL + along / a + across / b)
            gain += weight * 0.5 * math.log(surprise ** int(TAIL + 3) * spread**3 / (a * b * b))
            gain += weight * cover * MASK_NATS * (2 * mask - 1)

            area, shared = area + weight * cover, shared + weight * min(cover, mask)
            shade, shade_squared = (
                shade + weight * cover * predicted[y, x, 3],
                shade_squared + weight * cover * predicted[y, x, 3] ** 2,
            )
            around = (
                drawing[y - 1, x, COVERAGE]
                + drawing[y + 1, x, COVERAGE]
                + drawing[y, x - 1, COVERAGE]
                + drawing[y, x + 1, COVERAGE]
            )
            edge = int(around + cover < 4.9)
            sums[edge, 0] += weight
            sums[edge, 1] += weight * drawn
            sums[edge, 2] += weight * (dot(seen_right, seen_right) + dot(seen_down, seen_down))
            sums[edge, 3] += weight * (dot(right, seen_right) + dot(down, seen_down))
            sums[edge, 4] += weight * (along + across)
    faint = FAINT_SLOPE**2 * (sums[:, 0] + 1)
    agreement = sums[:, 3] / np.sqrt((sums[:, 1] + faint) * (sums[:, 2] + faint))
    brightness = shade / area
    return (
        gain / (masked + 1),
        math.sqrt(along_variance),
        math.sqrt(across_variance),
        cast,
        brightness,
        math.sqrt(max(shade_squared / area / brightness**2 - 1, 0.0)),
        area,
        shared / (masked + 1e-3),
        shared / (area + 1e-3),
        agreement[0],
        math.sqrt((sums[0, 2] + faint[0]) / (sums[0, 0] + 1)),
        math.sqrt((sums[0, 1] + faint[0]) / (sums[0, 0] + 1)),
        agreement[1],
        math.sqrt((sums[1, 4] + faint[1]) / (sums[1, 1] + faint[1])),
    )
