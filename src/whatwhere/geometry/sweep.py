"""The photometric sweep: how well each guess at depth and motion explains a pixel in other frames."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float32, Int32, Integer, UInt8, UInt32

from whatwhere.geometry.kernels import inner, kernel

SUBPIXELS = 4  # Frames are enlarged once, so that a lookup costs one load and not four.
UNSEEN = 0.4  # The error of a pixel that leaves the view: worse than a match, better than a mismatch.
DARKEST_SHADOW = 0.55  # Share of the lit brightness.
CHUNK = 1024  # Samples handled together, so that the scratch rows stay in the first-level cache.

f32 = np.float32


def enlarge(images: Sequence[UInt8[np.ndarray, "h w 3"]]) -> UInt32[np.ndarray, "m big_h big_w"]:
    """Frames in the form that `photometric_errors` looks colours up in: enlarged, one word a pixel."""
    height, width = images[0].shape[:2]
    big = np.empty((len(images), height * SUBPIXELS, width * SUBPIXELS, 4), np.uint8)
    for image, out in zip(images, big, strict=True):
        doubled = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        cv2.resize(doubled, out.shape[1::-1], dst=out, interpolation=cv2.INTER_LINEAR)
    return big.view(np.uint32)[..., 0]


@inner
def channel_of(word: np.uint32, channel: int) -> f32:
    """Red, green or blue of an enlarged frame's pixel."""
    return f32(np.int32(word >> 8 * channel & 255))


@inner
def _look_up(
    frame: np.ndarray, projection: np.ndarray, samples: np.ndarray, count: int, places: np.ndarray, words: np.ndarray
) -> None:
    """Fetch the colour on which each sample lands, or 0 outside the frame; real colours have an alpha byte."""
    height, width = frame.shape
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = projection[0], projection[1], projection[2]
    xs, ys, qs = samples[0], samples[1], samples[2]
    for n in range(count):
        x, y, q = xs[n], ys[n], qs[n]
        z = i * x + j * y + k + m * q
        scale = f32(SUBPIXELS) / z
        u, v = (a * x + b * y + c + d * q) * scale, (e * x + f * y + g + h * q) * scale
        inside = (z > f32(1e-3)) & (u >= f32(0)) & (u < f32(width)) & (v >= f32(0)) & (v < f32(height))
        places[n] = np.int32(np.int32(v) * np.int32(width) + np.int32(u)) if inside else np.int32(-1)
    flat = frame.reshape(-1)
    for n in range(count):
        place = places[n]
        words[n] = flat[np.uint32(place)] if place >= 0 else np.uint32(0)


@inner
def _compare(
    words: np.ndarray, samples: np.ndarray, count: int, shadow: float, total: np.ndarray, seen: np.ndarray
) -> None:
    """Add each sample's capped colour difference to its total."""
    reds, greens, blues, sharpness = samples[3], samples[4], samples[5], samples[6]
    for n in range(count):
        word = words[n]
        r, g, b = channel_of(word, 0), channel_of(word, 1), channel_of(word, 2)
        lit = abs(reds[n] - r) + abs(greens[n] - g) + abs(blues[n] - b)
        dimming = min(max((reds[n] + greens[n] + blues[n]) / (r + g + b + f32(0.1)), f32(DARKEST_SHADOW)), f32(1))
        shaded = abs(reds[n] - dimming * r) + abs(greens[n] - dimming * g) + abs(blues[n] - dimming * b)
        error = min(lit * sharpness[n], shaded * sharpness[n] + f32(shadow), f32(1))
        inside = f32(1) if word != 0 else f32(0)
        total[n] += error * inside
        seen[n] += inside


@kernel
def photometric_errors(
    reference: UInt8[np.ndarray, "h w 3"],
    tolerance: Float32[np.ndarray, "h w"],
    others: UInt32[np.ndarray, "m big_h big_w"],
    steps: Float32[np.ndarray, " m"],
    projections: Float32[np.ndarray, "guesses m 3 4"],
    pixels: Integer[np.ndarray, "n 2"],
    inverse_depths: Float32[np.ndarray, "n d"],
    worse_side: float,
    shadow: float,
) -> Float32[np.ndarray, "guesses n d"]:
    """The error, from 0 to 1, of each pixel (column, row) at each inverse depth under each guess at the motion.

    A projection takes (x, y, 1, inverse depth) into the frame `steps` away; frames with step 0 are left out.
    An error reaches 1 where the mean colour difference is the pixel's `tolerance`, but a pixel that is merely
    darker here than there costs only `shadow`. Past and future are averaged apart and the worse of the two
    weighs `worse_side`, because a pixel that is hidden in one is usually visible in the other.
    """
    count, planes = inverse_depths.shape
    errors = np.empty((len(projections), count * planes), f32)
    samples = np.empty((7, CHUNK), f32)
    places, words = np.empty(CHUNK, np.int32), np.empty(CHUNK, np.uint32)
    total, seen = np.empty((2, CHUNK), f32), np.empty((2, CHUNK), f32)
    past = future = False
    for step in steps:
        past, future = past or step < 0, future or step > 0
    two_sided = past and future
    for first in range(0, count, CHUNK // planes):
        size = 0
        for n in range(first, min(first + CHUNK // planes, count)):
            column, row = pixels[n, 0], pixels[n, 1]
            x, y, sharpness = f32(column + 0.5), f32(row + 0.5), f32(1) / (f32(3) * tolerance[row, column])
            r, g, b = f32(reference[row, column, 0]), f32(reference[row, column, 1]), f32(reference[row, column, 2])
            for plane in range(planes):
                at = np.uint32(size + plane)
                samples[0, at], samples[1, at], samples[2, at] = x, y, inverse_depths[n, plane]
                samples[3, at], samples[4, at], samples[5, at], samples[6, at] = r, g, b, sharpness
            size += planes
        for guess in range(len(projections)):
            total[0, :size], total[1, :size], seen[0, :size], seen[1, :size] = 0, 0, 0, 0
            for frame in range(len(others)):
                if steps[frame] != 0:
                    side = int(two_sided and steps[frame] > 0)
                    _look_up(others[frame], projections[guess, frame], samples, size, places, words)
                    _compare(words, samples, size, shadow, total[side], seen[side])
            out, last = errors[guess, first * planes :], int(two_sided)
            for n in range(size):
                before = total[0, n] / seen[0, n] if seen[0, n] > 0 else f32(UNSEEN)
                after = total[last, n] / seen[last, n] if seen[last, n] > 0 else f32(UNSEEN)
                out[n] = min(before, after) + f32(worse_side) * abs(before - after)
    return errors.reshape(len(projections), count, planes)


@inner
def _walk(costs: Int32[np.ndarray, "length d lines"], step: int, jump: int) -> Int32[np.ndarray, "length d lines"]:
    """The costs of the cheapest paths to each place from both ends of its line, summed. Lines advance side by side."""
    length, planes, lines = costs.shape
    total, paths = np.zeros_like(costs), np.empty((2, planes + 2, lines), np.int32)
    least = np.empty((2, lines), np.int32)
    for backwards in range(2):
        paths[:], least[:] = 0, 0
        paths[:, 0], paths[:, -1] = 1 << 20, 1 << 20
        for n in range(length):
            at, old, new = length - 1 - n if backwards else n, n % 2, 1 - n % 2
            least[new] = 1 << 30
            for plane in range(planes):
                for line in range(lines):
                    beside = np.int32(min(paths[old, plane, line], paths[old, plane + 2, line]) + step)
                    best = min(paths[old, plane + 1, line], beside, np.int32(least[old, line] + jump))
                    cost = np.int32(costs[at, plane, line] + best - least[old, line])
                    paths[new, plane + 1, line], least[new, line] = cost, min(least[new, line], cost)
                    total[at, plane, line] += cost
    return total


@kernel
def best_planes(errors: Float32[np.ndarray, "h w d"], step: float, jump: float) -> Float32[np.ndarray, "h w"]:
    """Each pixel's fractional plane, by semi-global matching.

    Neighbours pay `step` for lying one plane apart and `jump` for more.
    """
    height, width, planes = errors.shape
    unit = 1024  # Whole numbers vectorise where minima of floats do not.
    rows, columns = np.empty((height, planes, width), np.int32), np.empty((width, planes, height), np.int32)
    for row in range(height):
        for column in range(width):
            for plane in range(planes):
                rows[row, plane, column] = columns[column, plane, row] = errors[row, column, plane] * f32(unit)
    down, along = _walk(rows, int(step * unit), int(jump * unit)), _walk(columns, int(step * unit), int(jump * unit))
    total = rows.reshape(height, width, planes)
    for row in range(height):
        for column in range(width):
            for plane in range(planes):
                total[row, column, plane] = down[row, plane, column] + along[column, plane, row]
    return lowest_planes(total.reshape(-1, planes)).reshape(height, width)


@kernel
def lowest_planes(costs: np.ndarray) -> Float32[np.ndarray, " n"]:
    """Where each row has its minimum, refined between planes by a parabola."""
    count, planes = costs.shape
    best = np.empty(count, f32)
    for n in range(count):
        plane, lowest = 0, costs[n, 0]
        for other in range(1, planes):
            if costs[n, other] < lowest:
                plane, lowest = other, costs[n, other]
        best[n] = plane
        if 0 < plane < planes - 1:
            left, right = costs[n, plane - 1] - lowest, costs[n, plane + 1] - lowest
            best[n] += 0.5 * (left - right) / (left + right)
    return best
