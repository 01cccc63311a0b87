"""From each pixel's vote for its object's centre to whole objects, however many there are."""

import math

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int32, Integer

from whatwhere.geometry.kernels import inner, kernel

BANDWIDTH = 0.22  # Share of an object's radius within which votes agree...
LEAST_BANDWIDTH = 1.2  # ...plus this many pixels.
SIZE_BANDWIDTH = 0.8  # In log radius: a small object in front of a large one's middle is still another.
APART = 2.2  # Bandwidths between two objects' centres.
STRAY = 4.0  # Bandwidths beyond which a vote joins no object.
LEAST_SUPPORT = 4.0  # Sum of the probabilities of the pixels that vote for an object...
LEAST_SHARE = 0.15  # ...and their share of the area that they say it has.
SEAM = 0.9  # Touching parts are one object if their votes jump by fewer bandwidths than this across their seam.
SEAM_GAP = 3  # Pixels across which that jump is measured.
SHIFTS = 4
MOST_SEEDS = 256  # Bounds the time that an untrained network's scattered votes can take.


def group_votes(
    probability: Float32[np.ndarray, "h w"],
    offsets: Float32[np.ndarray, "2 h w"],
    log_radius: Float32[np.ndarray, "h w"],
    threshold: float,
) -> Int32[np.ndarray, "h w"]:
    """Number the objects from 1, densest votes first; pixels whose probability is under `threshold` are 0."""
    (height, width), voting = probability.shape, probability > threshold
    voters, masks = np.count_nonzero(voting), np.zeros((height, width), np.int32)
    votes, placed = np.empty((3, voters), np.float32), np.empty((3, height, width), np.float32)
    weights, cells = probability[voting], np.empty(voters, np.int64)
    density = np.zeros((height // 2 + 1) * (width // 2 + 1), np.float32)
    _cast_votes(voting, weights, offsets, log_radius, votes, placed, cells, density)

    order, free = _descending(density.take(cells)), np.ones(voters, bool)
    numbers, nearest = np.zeros(voters, np.int32), np.full(voters, STRAY**2)
    count = _shift_means(votes, weights, order, free, np.empty((MOST_SEEDS, 4)), nearest, numbers)
    masks[voting] = numbers
    if count > 1 and (joined := _join_seamless(masks, placed, count)) is not None:
        masks[voting] = joined.take(numbers)
    return masks


def _join_seamless(masks: np.ndarray, placed: np.ndarray, count: int) -> np.ndarray | None:
    """New numbers, which parts share where their votes drift into each other, as a large object's do; None if none."""
    excess = np.zeros((count + 1, count + 1))
    _measure_seams(masks, placed, excess)
    firsts, seconds = np.nonzero(excess + excess.T < 0)
    if not firsts.size:
        return None
    owner = list(range(count + 1))
    for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True):
        kept, dropped = sorted((owner[first], owner[second]))
        owner = [kept if each == dropped else each for each in owner] if kept != dropped else owner
    return np.searchsorted(sorted(set(owner)), owner)


def _descending(values: Float32[np.ndarray, " n"]) -> Integer[np.ndarray, " n"]:
    """A stable argsort, but several times quicker. Positive floats sort as their bits do, and the index rides below."""
    return np.sort(np.arange(len(values)) - (values.view(np.int32).astype(np.int64) << 32)) & 0xFFFFFFFF


@inner
def _cell(place: int, side: int) -> int:
    return (0 if place < 0 else side if place > side else place) >> 1


@inner
def _distance(dx: float, dy: float, dsize: float, bandwidth: float) -> float:
    """Squared, in bandwidths, between votes that differ by so much in x, y and log radius."""
    return (dx * dx + dy * dy) / (bandwidth * bandwidth) + dsize * dsize / (SIZE_BANDWIDTH * SIZE_BANDWIDTH)


@inner
def _bandwidth(log_radius: float) -> float:
    return LEAST_BANDWIDTH + BANDWIDTH * math.exp(log_radius)


@kernel
def _shift_means(
    votes: Float32[np.ndarray, "3 n"],
    weights: Float32[np.ndarray, " n"],
    order: Integer[np.ndarray, " n"],
    free: np.ndarray,
    peaks: np.ndarray,
    nearest: np.ndarray,
    numbers: Int32[np.ndarray, " n"],
) -> int:
    """Mean shift from each vote, in `order`, that is still `free`. Gives the number of peaks.

    It writes each peak's x, y, log radius and bandwidth to `peaks`, each vote's peak to `numbers`, and its distance
    from that to `nearest`. The loops over votes are kept simple enough to take several at a time.
    """
    count = seeds = 0
    for seed in order:
        if not free[seed]:
            continue
        if (seeds := seeds + 1) > MOST_SEEDS:
            break
        seed_x, seed_y, seed_size = np.float64(votes[0, seed]), np.float64(votes[1, seed]), np.float64(votes[2, seed])
        x, y, size, support, bandwidth = seed_x, seed_y, seed_size, 0.0, _bandwidth(seed_size)
        for _ in range(SHIFTS):
            sum_x, sum_y, sum_size, support = 0.0, 0.0, 0.0, 1e-6
            for n in range(weights.size):
                weight, vote_x, vote_y, vote_size = weights[n], votes[0, n], votes[1, n], votes[2, n]
                if _distance(vote_x - x, vote_y - y, vote_size - size, bandwidth) < 1:
                    support += weight
                    sum_x += weight * vote_x
                    sum_y += weight * vote_y
                    sum_size += weight * vote_size
            if sum_x / support == x and sum_y / support == y and sum_size / support == size:
                break
            x, y, size = np.float64(sum_x / support), np.float64(sum_y / support), np.float64(sum_size / support)
            bandwidth = _bandwidth(size)

        new = support >= LEAST_SUPPORT and support >= LEAST_SHARE * np.pi * math.exp(2 * size)
        for k in range(count):
            narrower = bandwidth if bandwidth < peaks[k, 3] else peaks[k, 3]
            new &= _distance(peaks[k, 0] - x, peaks[k, 1] - y, peaks[k, 2] - size, narrower) > APART * APART
        if new:
            peaks[count, 0], peaks[count, 1], peaks[count, 2], peaks[count, 3] = x, y, size, bandwidth
            count += 1
        for n in range(weights.size):
            to_peak = _distance(votes[0, n] - x, votes[1, n] - y, votes[2, n] - size, bandwidth)
            to_seed = _distance(votes[0, n] - seed_x, votes[1, n] - seed_y, votes[2, n] - seed_size, bandwidth)
            free[n] &= (to_peak > 1) & (2 * to_seed > 1)
            if new & (to_peak < nearest[n]):
                nearest[n], numbers[n] = to_peak, count
    return count


@kernel
def _cast_votes(
    voting: Bool[np.ndarray, "h w"],
    weights: Float32[np.ndarray, " n"],
    offsets: Float32[np.ndarray, "2 h w"],
    log_radius: Float32[np.ndarray, "h w"],
    votes: Float32[np.ndarray, "3 n"],
    placed: Float32[np.ndarray, "3 h w"],
    cells: Integer[np.ndarray, " n"],
    density: Float32[np.ndarray, " cells"],
) -> None:
    """Write each vote (x, y, log radius) to a list and to its pixel, and add its weight to its cell of 2x2 pixels."""
    height, width = voting.shape
    n = 0
    for row in range(height):
        for column in range(width):
            if voting[row, column]:
                x, y = column + offsets[0, row, column], row + offsets[1, row, column]
                votes[0, n] = placed[0, row, column] = x
                votes[1, n] = placed[1, row, column] = y
                votes[2, n] = placed[2, row, column] = log_radius[row, column]
                cells[n] = _cell(int(y), height) * (width // 2 + 1) + _cell(int(x), width)
                density[cells[n]] += weights[n]
                n += 1


@kernel
def _measure_seams(masks: np.ndarray, placed: np.ndarray, excess: Float64[np.ndarray, "parts parts"]) -> None:
    """Sum by how much more than SEAM the votes jump, from each part to each other below it or on its right."""
    height, width = masks.shape
    for row in range(height):
        for column in range(width):
            if masks[row, column] == 0:
                continue
            for right in range(2):
                y, x = row + SEAM_GAP * (1 - right), column + SEAM_GAP * right
                if y < height and x < width and masks[y, x] != 0 and masks[y, x] != masks[row, column]:
                    size, other = np.float64(placed[2, row, column]), np.float64(placed[2, y, x])
                    dx = np.float64(placed[0, row, column]) - placed[0, y, x]
                    dy = np.float64(placed[1, row, column]) - placed[1, y, x]
                    jump = _distance(dx, dy, size - other, _bandwidth(size if size < other else other))
                    excess[masks[row, column], masks[y, x]] += math.sqrt(jump) - SEAM
