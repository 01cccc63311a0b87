"""From numbered pixels to what a percept holds of each object: a soft mask, a position and a portrait."""

import numpy as np
from jaxtyping import Bool, Float32, Int32, UInt8
from numba import njit

SIDE = 24
FRAMING = 4.6  # A portrait's side, in standard deviations of the mask along its longer axis.


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def portrait(image: UInt8[np.ndarray, "h w 3"], mask: Bool[np.ndarray, "h w"]) -> UInt8[np.ndarray, "side side 4"]:
    """The object's colours on black, and its mask, centred and scaled by its moments. A pixel is 2x2 samples' mean."""
    height, width = mask.shape
    rows, columns = np.nonzero(mask)
    zoom = FRAMING * np.sqrt(max(rows.var(), columns.var()) + 1) / (2 * SIDE)
    top, left = rows.mean() - zoom * (SIDE - 0.5), columns.mean() - zoom * (SIDE - 0.5)
    sums = np.full((SIDE, SIDE, 4), 0.5, np.float32)
    for i in range(2 * SIDE):
        for j in range(2 * SIDE):
            y, x = top + zoom * i, left + zoom * j
            for row in range(max(int(np.floor(y)), 0), min(int(np.floor(y)) + 2, height)):
                for column in range(max(int(np.floor(x)), 0), min(int(np.floor(x)) + 2, width)):
                    if mask[row, column]:
                        weight = (1 - abs(y - row)) * (1 - abs(x - column)) / 4
                        for channel in range(3):
                            sums[i // 2, j // 2, channel] += weight * image[row, column, channel]
                        sums[i // 2, j // 2, 3] += weight * 255
    return sums.astype(np.uint8)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def describe_objects(
    numbers: Int32[np.ndarray, "b h w"],
    odds: Float32[np.ndarray, "b h w"],
    depth: Float32[np.ndarray, "b h w"],
    rays: Float32[np.ndarray, "h w 3"],
    images: UInt8[np.ndarray, "b h w 3"],
) -> tuple[
    Float32[np.ndarray, "b 1+k h w"],
    Float32[np.ndarray, "b k 3"],
    UInt8[np.ndarray, "b k side side 4"],
    Bool[np.ndarray, "b k"],
]:
    """Masks (background first), centroids, portraits, and which slots hold an object.

    A mask takes in the background pixels beside it, whose probabilities place its edge between pixels.
    """
    count, height, width = numbers.shape
    slots = numbers.max()
    masks, areas = np.zeros((count, 1 + slots, height, width), np.float32), np.zeros((count, slots), np.int64)
    centroids, portraits = np.zeros((count, slots, 3)), np.zeros((count, slots, SIDE, SIDE, 4), np.uint8)
    for n in range(count):
        fringed = numbers[n].copy()
        for row, column in zip(*np.nonzero(fringed)):  # noqa: B905 (numba's zip takes no keywords)
            number = numbers[n, row, column]
            areas[n, number - 1] += 1
            for axis in range(3):
                centroids[n, number - 1, axis] += rays[row, column, axis] * depth[n, row, column]
            for y in range(max(row - 1, 0), min(row + 2, height)):
                for x in range(max(column - 1, 0), min(column + 2, width)):
                    if numbers[n, y, x] == 0:
                        fringed[y, x] = max(fringed[y, x], number)
        masks[n, 0] = 1
        for row, column in zip(*np.nonzero(fringed)):  # noqa: B905
            chance = 1 / (1 + np.exp(-odds[n, row, column]))
            masks[n, 0, row, column], masks[n, fringed[row, column], row, column] = 1 - chance, chance
        for slot in np.flatnonzero(areas[n]):
            centroids[n, slot] /= areas[n, slot]
            portraits[n, slot] = portrait(images[n], numbers[n] == slot + 1)
    return masks, centroids.astype(np.float32), portraits, areas > 0
