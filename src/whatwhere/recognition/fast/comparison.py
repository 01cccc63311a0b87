"""How well a drawing predicts a patch."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32

from whatwhere.geometry.kernels import inner, kernel
from whatwhere.recognition.fast.alignment import FINAL_SLACK, TAIL, error_variances, slopes, split_error
from whatwhere.recognition.fast.lighting import BACKDROP, MASK, SEEN, SPREAD, relit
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
    total_error: float
    """The root mean square, in which a small wrong part shows."""
    broad_along_error: float
    broad_across_error: float
    """The same two over several pixels at once, where noise and blur cancel but a wrong print or shape does not."""
    cast: float
    """Radians between the mean colours."""
    veil: float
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
    contrast: float
    """Between the outline's pixels and the backdrop."""
    busyness: float
    """The backdrop's deviation along the outline."""
    lightness: float


def compare(drawing: Float32[np.ndarray, "h w 8"], patch: Float32[np.ndarray, "h w 8"]) -> Comparison:
    """Light the drawing, and measure what is left."""
    return Comparison(*_compare(drawing, patch))


@inner
def _broad_errors(drawing: np.ndarray, predicted: np.ndarray, patch: np.ndarray) -> tuple[float, float]:
    """The variances of the error's local means, along the colour and across it."""
    along, across, total = 0.0, 0.0, 1e-6
    for y in range(1, len(patch) - 1, 2):
        for x in range(1, patch.shape[1] - 1, 2):
            red = green = blue = cover = f32(0)
            for j in range(y - 1, y + 2):
                for i in range(x - 1, x + 2):
                    share = drawing[j, i, COVERAGE]
                    cover += share
                    red += share * (patch[j, i, SEEN] - predicted[j, i, 0])
                    green += share * (patch[j, i, SEEN + 1] - predicted[j, i, 1])
                    blue += share * (patch[j, i, SEEN + 2] - predicted[j, i, 2])
            if cover > 0:
                lengthwise = dot((red, green, blue), split_error(predicted, patch, y, x)[1]) ** 2
                along += lengthwise
                across += max(red * red + green * green + blue * blue - lengthwise, 0.0) / 2
                total += cover * cover
    return along / total, across / total


@kernel
def _compare(drawing: Float32[np.ndarray, "h w 8"], patch: Float32[np.ndarray, "h w 8"]) -> tuple:
    predicted, light, cast = relit(drawing, patch)
    along_variance, across_variance = error_variances(drawing, predicted, patch)
    gain = area = masked = shared = shade = shade_squared = contrast = busyness = lightness = 1e-6
    sums = np.full((2, 5), 1e-6)  # Inside and on the outline: weight, three products of slopes, and squared error.
    for y in range(1, len(patch) - 1):
        for x in range(1, patch.shape[1] - 1):
            cover, mask = drawing[y, x, COVERAGE], patch[y, x, MASK]
            masked += mask
            if cover == 0:
                continue
            _, _, along, across = split_error(predicted, patch, y, x)
            (right, down), (seen_right, seen_down) = slopes(predicted, y, x), slopes(patch, y, x)
            drawn, spread = dot(right, right) + dot(down, down), patch[y, x, SPREAD]
            common = (1 - cover) * spread + FINAL_SLACK**2 * drawn / 3
            a, b = common + cover * along_variance, common + cover * across_variance
            plain = f32(0)
            for c in range(3):
                plain += (patch[y, x, SEEN + c] - patch[y, x, BACKDROP + c]) ** 2
                lightness += cover * predicted[y, x, c] / 3
            surprise = (TAIL + plain / spread) / (TAIL + along / a + across / b)
            gain += 0.5 * math.log(surprise ** int(TAIL + 3) * spread**3 / (a * b * b))
            gain += cover * MASK_NATS * (2 * mask - 1)

            area, shared = area + cover, shared + min(cover, mask)
            shade, shade_squared = shade + cover * predicted[y, x, 3], shade_squared + cover * predicted[y, x, 3] ** 2
            around = cover + drawing[y - 1, x, COVERAGE] + drawing[y + 1, x, COVERAGE]
            edge = int(around + drawing[y, x - 1, COVERAGE] + drawing[y, x + 1, COVERAGE] < 4.9)
            contrast, busyness = contrast + edge * plain, busyness + edge * spread
            sums[edge, 0] += 1
            sums[edge, 1] += drawn
            sums[edge, 2] += dot(seen_right, seen_right) + dot(seen_down, seen_down)
            sums[edge, 3] += dot(right, seen_right) + dot(down, seen_down)
            sums[edge, 4] += along + across
    broad = _broad_errors(drawing, predicted, patch)
    counts, faint, agreement = np.zeros(2), np.zeros(2), np.zeros(2)
    for edge in range(2):
        counts[edge] = sums[edge, 0] + 1
        faint[edge] = FAINT_SLOPE**2 * counts[edge]
        energies = (sums[edge, 1] + faint[edge]) * (sums[edge, 2] + faint[edge])
        agreement[edge] = (sums[edge, 3] + faint[edge] / 2) / math.sqrt(energies)
    brightness = shade / area
    return (
        gain / (masked + 1),
        math.sqrt(along_variance),
        math.sqrt(across_variance),
        math.sqrt((sums[0, 4] + sums[1, 4]) / (counts[0] + counts[1])),
        math.sqrt(broad[0]),
        math.sqrt(broad[1]),
        cast,
        float(light[-1]),
        brightness,
        math.sqrt(max(shade_squared / area / brightness**2 - 1, 0.0)),
        area,
        shared / (masked + 1e-3),
        shared / (area + 1e-3),
        agreement[0],
        math.sqrt(sums[0, 2] / counts[0]),
        math.sqrt(sums[0, 1] / counts[0]),
        agreement[1],
        math.sqrt((sums[1, 4] + faint[1]) / (sums[1, 1] + faint[1])),
        math.sqrt(contrast / counts[1]),
        math.sqrt(busyness / counts[1]),
        lightness / area,
    )
