"""From each pixel's vote for its object's centre to whole objects, however many there are."""

import numpy as np
from jaxtyping import Float32, Int32
from numba import njit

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

Vote = tuple[float, float, float]  # An object's centre as (x, y), and its log radius. Array slices are far slower.


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _vote(votes: np.ndarray, n: int) -> Vote:
    return np.float64(votes[n, 0]), np.float64(votes[n, 1]), np.float64(votes[n, 2])


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _distance(vote: Vote, centre: Vote, bandwidth: float) -> float:
    """Squared, in bandwidths."""
    across = ((vote[0] - centre[0]) ** 2 + (vote[1] - centre[1]) ** 2) / bandwidth**2
    return float(across + ((vote[2] - centre[2]) / SIZE_BANDWIDTH) ** 2)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _bandwidth(centre: Vote) -> float:
    return float(LEAST_BANDWIDTH + BANDWIDTH * np.exp(centre[2]))


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _peaks(votes: np.ndarray, weights: np.ndarray, order: np.ndarray) -> list[Vote]:
    """Mean shift from each vote, in `order`, that no earlier peak has taken."""
    peaks, free, seeds = [_vote(votes, 0)][:0], np.ones(len(votes), np.bool_), 0
    for seed in order:
        if not free[seed] or (seeds := seeds + 1) > MOST_SEEDS:
            continue
        centre, support = _vote(votes, seed), 0.0
        for _ in range(SHIFTS):
            bandwidth, total, support = _bandwidth(centre), np.zeros(3), 1e-6
            for n in range(len(votes)):
                if _distance(_vote(votes, n), centre, bandwidth) < 1:
                    support += weights[n]
                    for axis in range(3):
                        total[axis] += weights[n] * votes[n, axis]
            centre = (total[0] / support, total[1] / support, total[2] / support)
        bandwidth = _bandwidth(centre)
        new = support >= max(LEAST_SUPPORT, LEAST_SHARE * np.pi * np.exp(2 * centre[2]))
        for peak in peaks:
            new &= _distance(centre, peak, min(bandwidth, _bandwidth(peak))) > APART**2
        if new:
            peaks.append(centre)
        for n in range(len(votes)):
            free[n] &= (
                min(
                    _distance(_vote(votes, n), centre, bandwidth),
                    2 * _distance(_vote(votes, n), _vote(votes, seed), bandwidth),
                )
                > 1
            )
    return peaks


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _join_seamless(masks: np.ndarray, votes: np.ndarray, count: int) -> np.ndarray:
    """Renumber so that parts share a number where their votes drift into each other, as a large object's do."""
    height, width = masks.shape
    jumps, lengths = np.zeros((count + 1, count + 1)), np.zeros((count + 1, count + 1))
    for row, column in zip(*np.nonzero(masks)):  # noqa: B905
        for y, x in ((row + SEAM_GAP, column), (row, column + SEAM_GAP)):
            if y < height and x < width and 0 != masks[y, x] != masks[row, column]:
                first, second = min(masks[y, x], masks[row, column]), max(masks[y, x], masks[row, column])
                here, there = _vote(votes[row], column), _vote(votes[y], x)
                jumps[first, second] += np.sqrt(_distance(here, there, min(_bandwidth(here), _bandwidth(there))))
                lengths[first, second] += 1
    owner = np.arange(count + 1)
    for first in range(1, count + 1):
        for second in range(first + 1, count + 1):
            if jumps[first, second] < SEAM * lengths[first, second]:
                kept, dropped = min(owner[first], owner[second]), max(owner[first], owner[second])
                owner[owner == dropped] = kept
    numbers = (np.cumsum(owner == np.arange(count + 1)) - 1)[owner].astype(np.int32)
    return np.asarray(numbers[masks.ravel()].reshape(masks.shape))


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def group_votes(
    probability: Float32[np.ndarray, "h w"],
    offsets: Float32[np.ndarray, "2 h w"],
    log_radius: Float32[np.ndarray, "h w"],
    threshold: float,
) -> Int32[np.ndarray, "h w"]:
    """Number the objects from 1, densest votes first; pixels whose probability is under `threshold` are 0."""
    height, width = probability.shape
    masks, density = np.zeros((height, width), np.int32), np.zeros((height // 2 + 1, width // 2 + 1), np.float32)
    rows, columns = np.nonzero(probability > threshold)
    if len(rows) == 0:
        return masks
    votes, weights = np.empty((len(rows), 3), np.float32), np.empty(len(rows), np.float32)
    cells, placed = np.empty(len(rows), np.int64), np.empty((height, width, 3), np.float32)
    for n, (row, column) in enumerate(zip(rows, columns)):  # noqa: B905 (numba's zip takes no keywords)
        x, y = column + offsets[0, row, column], row + offsets[1, row, column]
        votes[n, 0], votes[n, 1], votes[n, 2] = x, y, log_radius[row, column]
        placed[row, column, 0], placed[row, column, 1], placed[row, column, 2] = _vote(votes, n)
        weights[n] = probability[row, column]
        cells[n] = min(max(int(y), 0), height) // 2 * density.shape[1] + min(max(int(x), 0), width) // 2
        density.ravel()[cells[n]] += weights[n]
    peaks = _peaks(votes, weights, np.argsort(-density.ravel()[cells], kind="mergesort"))
    nearest = np.full(len(votes), STRAY**2)
    for number, peak in enumerate(peaks):
        bandwidth = _bandwidth(peak)
        for n in range(len(votes)):
            distance = _distance(_vote(votes, n), peak, bandwidth)
            if distance < nearest[n]:
                nearest[n], masks[rows[n], columns[n]] = distance, number + 1
    return np.asarray(_join_seamless(masks, placed, len(peaks)))
