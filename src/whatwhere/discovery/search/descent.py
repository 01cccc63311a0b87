"""Gauss-Newton descent on a rigid body's motion and depth, straight from colours.

Its steps are loops that are plain enough to take many samples at a time, so arrays hold one sample a column.
"""

import math

import numpy as np
from jaxtyping import Float, Float32, UInt8, UInt32

from whatwhere.geometry.kernels import inner, kernel, solve
from whatwhere.geometry.sweep import SUBPIXELS, channel_of, f32

# The unknowns: velocity over depth (3), turn (3), log depth, its two slopes across the body, and its bulge.
UNKNOWNS = 10
SCALE = 6
OUTLIER = 0.5  # Share of a pixel's tolerance at which its weight halves.
EVIDENCE = 1.5  # Weight of a sample against the priors. Neighbouring samples share their errors, so it is low.
ROUNDING = 1e-6  # Share added to the diagonal, so that sums in float32 stay positive definite.
LANES = 64  # Rows are padded with zeros to a multiple of this, so that no sum ends one number at a time.


def descend(
    others: UInt32[np.ndarray, "m big_h big_w"],
    schedule: Float32[np.ndarray, "iterations m"],
    cameras: Float[np.ndarray, "m 3 4"],
    colours: UInt8[np.ndarray, "n 3"],
    tolerance: Float32[np.ndarray, " n"],
    points: Float32[np.ndarray, "3 n"],
    relief: Float32[np.ndarray, "3 n"],
    motion: Float[np.ndarray, "3 3"],
    start: Float[np.ndarray, " unknowns"],
    spread: Float[np.ndarray, " unknowns"],
) -> tuple[Float[np.ndarray, " unknowns"], float]:
    """Improve `points` and `motion` (pivot, velocity and turn) in place, on the frames whose step is not 0.

    The unknowns lie `start` from the means of Gaussian priors. Returns their change and the deviation of log depth.
    """
    own, change = colours.T.astype(f32, order="C"), np.zeros(UNKNOWNS)
    deviation = _descend(
        others, schedule, cameras.astype(f32), own, tolerance, points, relief, motion, start, spread, change
    )
    return change, deviation


@kernel
def body_poses(motion: Float[np.ndarray, "3 3"], steps: Float32[np.ndarray, " m"]) -> Float[np.ndarray, "m 4 4"]:
    """`T_moved_still` after each step of time, for a body that travels and turns steadily about its pivot."""
    poses = np.zeros((len(steps), 4, 4))
    rate = math.sqrt(motion[2, 0] * motion[2, 0] + motion[2, 1] * motion[2, 1] + motion[2, 2] * motion[2, 2]) + 1e-12
    x, y, z = axis = motion[2, 0] / rate, motion[2, 1] / rate, motion[2, 2] / rate
    cross = ((0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0))
    for n in range(len(steps)):
        sin, cos = math.sin(rate * steps[n]), math.cos(rate * steps[n])
        for i in range(3):
            poses[n, i, 3] = motion[0, i] + motion[1, i] * steps[n]
            for j in range(3):
                poses[n, i, j] = cos * (i == j) + sin * cross[i][j] + (1 - cos) * axis[i] * axis[j]
                poses[n, i, 3] -= poses[n, i, j] * motion[0, j]
        poses[n, 3, 3] = 1
    return poses


@kernel
def _descend(
    others: np.ndarray,
    schedule: np.ndarray,
    cameras: np.ndarray,
    colours: np.ndarray,
    tolerance: np.ndarray,
    points: np.ndarray,
    relief: np.ndarray,
    motion: np.ndarray,
    start: np.ndarray,
    spread: np.ndarray,
    change: np.ndarray,
) -> float:
    count, sums = len(tolerance), np.zeros((UNKNOWNS + 1, UNKNOWNS + 1))
    moved, landed, slopes = np.zeros((3, count), f32), np.zeros((3, count), f32), np.zeros((3, count), f32)
    words, terms = np.zeros((5, count), np.uint32), np.zeros((9, count), f32)
    # A column for each sample's each channel: how every unknown changes its difference, and then that difference.
    rows = np.zeros((UNKNOWNS + 1, (3 * count + LANES - 1) // LANES * LANES), f32)
    for iteration in range(len(schedule)):
        steps = schedule[iteration]
        poses, sums[:] = body_poses(motion, steps), 0
        for m in range(len(others)):
            if steps[m] != 0:
                _land(points, poses[m], cameras[m], moved, landed)
                _fetch(others[m], landed, words)
                _compare(words, landed, colours, tolerance, terms)
                for channel in range(3):
                    _lift(terms, channel, landed, cameras[m], slopes, rows)
                    _differentiate(slopes, channel, moved, relief, poses[m], motion, steps[m], rows)
                _add_products(rows, sums)
        for i in range(UNKNOWNS):
            sums[i, i] += ROUNDING * sums[i, i] + 1 / (spread[i] * spread[i])
            sums[UNKNOWNS, i] = -sums[UNKNOWNS, i] - (start[i] + change[i]) / (spread[i] * spread[i])
        _advance(solve(sums, sums[UNKNOWNS], UNKNOWNS), spread, relief, points, motion, change)
    column = np.zeros(UNKNOWNS)
    column[SCALE] = 1
    return math.sqrt(solve(sums, column, UNKNOWNS)[SCALE])


@inner
def _land(points: np.ndarray, pose: np.ndarray, camera: np.ndarray, moved: np.ndarray, landed: np.ndarray) -> None:
    """Write where each point is `moved`, and its image coordinates and inverse depth in the other frame."""
    for i in range(3):
        x, y, z, w = f32(pose[i, 0]), f32(pose[i, 1]), f32(pose[i, 2]), f32(pose[i, 3])
        for n in range(points.shape[1]):
            moved[i, n] = x * points[0, n] + y * points[1, n] + z * points[2, n] + w
    for i in range(2, -1, -1):
        x, y, z, w = camera[i, 0], camera[i, 1], camera[i, 2], camera[i, 3]
        for n in range(points.shape[1]):
            value = x * moved[0, n] + y * moved[1, n] + z * moved[2, n] + w
            landed[i, n] = f32(1) / value if i == 2 else value * landed[2, n]


@inner
def _fetch(frame: np.ndarray, landed: np.ndarray, words: UInt32[np.ndarray, "5 n"]) -> None:
    """Write the colour where each point lands, and left, right, above and below. One out of view will count nothing."""
    (height, width), gap = frame.shape, SUBPIXELS // 2
    for n in range(landed.shape[1]):
        x, y = int(landed[0, n] * f32(SUBPIXELS)), int(landed[1, n] * f32(SUBPIXELS))
        if landed[2, n] > 0 and gap <= x < width - gap and gap <= y < height - gap:
            words[0, n], words[1, n], words[2, n] = frame[y, x], frame[y, x - gap], frame[y, x + gap]
            words[3, n], words[4, n] = frame[y - gap, x], frame[y + gap, x]
        else:
            landed[0, n] = landed[1, n] = landed[2, n] = 0


@inner
def _compare(
    words: np.ndarray, landed: np.ndarray, colours: np.ndarray, tolerance: np.ndarray, terms: Float32[np.ndarray, "9 n"]
) -> None:
    """Write the channels' differences, their slopes across and those down, times the root of a robust weight."""
    for channel in range(3):
        for n in range(len(tolerance)):
            u, v = landed[0, n] * f32(SUBPIXELS), landed[1, n] * f32(SUBPIXELS)
            across = channel_of(words[2, n], channel) - channel_of(words[1, n], channel)
            down = channel_of(words[4, n], channel) - channel_of(words[3, n], channel)
            between = across * (u - np.floor(u) - f32(0.5)) + down * (v - np.floor(v) - f32(0.5))
            terms[channel, n] = channel_of(words[0, n], channel) + between / f32(SUBPIXELS) - colours[channel, n]
            terms[3 + channel, n], terms[6 + channel, n] = across, down
    for n in range(len(tolerance)):
        squares = terms[0, n] * terms[0, n] + terms[1, n] * terms[1, n] + terms[2, n] * terms[2, n]
        root = np.sqrt(f32(EVIDENCE) / (squares + f32(3 * OUTLIER * OUTLIER) * tolerance[n] * tolerance[n]))
        for term in range(9):
            terms[term, n] *= root


@inner
def _lift(
    terms: np.ndarray, channel: int, landed: np.ndarray, camera: np.ndarray, slopes: np.ndarray, rows: np.ndarray
) -> None:
    """Write one channel's `slopes` through space, and its differences to the last of `rows`."""
    count = landed.shape[1]
    for i in range(3):
        to_u, to_v, to_depth = camera[0, i], camera[1, i], camera[2, i]
        for n in range(count):
            du, dv = to_u - to_depth * landed[0, n], to_v - to_depth * landed[1, n]
            slopes[i, n] = (terms[3 + channel, n] * du + terms[6 + channel, n] * dv) * landed[2, n]
    for n in range(count):
        rows[UNKNOWNS, np.uint64(channel * count + n)] = terms[channel, n]


@inner
def _differentiate(
    slopes: np.ndarray,
    channel: int,
    moved: np.ndarray,
    relief: np.ndarray,
    pose: np.ndarray,
    motion: np.ndarray,
    time: f32,
    rows: np.ndarray,
) -> None:
    """Write how each unknown changes one channel's differences."""
    count, travel = moved.shape[1], f32(time * motion[0, 2])
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        pivot_j, pivot_k = f32(motion[0, j] + motion[1, j] * time), f32(motion[0, k] + motion[1, k] * time)
        for n in range(count):
            at = np.uint64(channel * count + n)
            rows[i, at] = travel * slopes[i, n]
            rows[3 + i, at] = time * ((moved[j, n] - pivot_j) * slopes[k, n] - (moved[k, n] - pivot_k) * slopes[j, n])
    x, y, z = f32(pose[0, 3]), f32(pose[1, 3]), f32(pose[2, 3])
    for n in range(count):
        dx, dy, dz, at = slopes[0, n], slopes[1, n], slopes[2, n], np.uint64(channel * count + n)
        rows[SCALE, at] = scaling = dx * moved[0, n] + dy * moved[1, n] + dz * moved[2, n]
        for term in range(3):
            rows[SCALE + 1 + term, at] = (scaling - dx * x - dy * y - dz * z) * relief[term, n]


@inner
def _add_products(rows: np.ndarray, sums: np.ndarray) -> None:
    """Add the lower triangle of `rows @ rows.T` to `sums`. For so few rows, BLAS takes eight times as long."""
    for i in range(len(rows)):
        for j in range(i + 1):
            total = f32(0)
            for n in range(rows.shape[1]):
                total += rows[i, n] * rows[j, n]
            sums[i, j] += total


@inner
def _advance(
    update: np.ndarray,
    spread: np.ndarray,
    relief: np.ndarray,
    points: np.ndarray,
    motion: np.ndarray,
    change: np.ndarray,
) -> None:
    """Take a step, but none that is longer than a deviation of its prior."""
    longest = 1.0
    for i in range(UNKNOWNS):
        longest = max(longest, abs(update[i]) / spread[i])
    for i in range(UNKNOWNS):
        update[i] /= longest
        change[i] += update[i]
    depth, scaling = motion[0, 2], math.exp(update[SCALE])
    for i in range(3):
        motion[0, i] *= scaling
        motion[1, i] = scaling * (motion[1, i] + update[i] * depth)
        motion[2, i] += update[3 + i]
    for n in range(points.shape[1]):
        bend = relief[0, n] * update[SCALE + 1] + relief[1, n] * update[SCALE + 2] + relief[2, n] * update[SCALE + 3]
        factor = scaling * math.exp(bend)
        for i in range(3):
            points[i, n] *= factor
