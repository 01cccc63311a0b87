"""From numbered pixels to what a percept holds of each object: a soft mask, a position and a portrait."""

import math

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int32, UInt8

from whatwhere.geometry.kernels import kernel

SIDE = 24
FRAMING = 4.6  # A portrait's side, in standard deviations of the mask along its longer axis.


def portrait(image: UInt8[np.ndarray, "h w 3"], mask: Bool[np.ndarray, "h w"]) -> UInt8[np.ndarray, "side side 4"]:
    """The object's colours on black, and its mask, centred and scaled by its moments. A pixel is 2x2 samples' mean."""
    sums = np.full((SIDE, SIDE, 4), 0.5, np.float32)
    _add_samples(image, mask, sums)
    return sums.astype(np.uint8)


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
    count, slots = len(numbers), numbers.max()
    masks, sums = np.zeros((count, 1 + slots, *numbers.shape[1:]), np.float32), np.zeros((count, slots, 4))
    portraits = np.zeros((count, slots, SIDE, SIDE, 4), np.uint8)
    masks[:, 0] = 1
    for n, own in enumerate(numbers):
        _paint(own, odds[n], depth[n], rays, own.copy(), masks[n], sums[n])
        for slot in np.flatnonzero(sums[n, :, 3]).tolist():
            portraits[n, slot] = portrait(images[n], own == slot + 1)
    return masks, (sums[..., :3] / np.maximum(sums[..., 3:], 1)).astype(np.float32), portraits, sums[..., 3] > 0


@kernel
def _paint(
    numbers: Int32[np.ndarray, "h w"],
    odds: Float32[np.ndarray, "h w"],
    depth: Float32[np.ndarray, "h w"],
    rays: Float32[np.ndarray, "h w 3"],
    fringed: Int32[np.ndarray, "h w"],
    masks: Float32[np.ndarray, "1+k h w"],
    sums: Float64[np.ndarray, "k 4"],
) -> None:
    """Grow `fringed`, a copy of `numbers`, and paint it into `masks`. Sum each object's points, and count them."""
    height, width = numbers.shape
    for row in range(height):
        for column in range(width):
            number = numbers[row, column]
            if number > 0:
                for axis in range(3):
                    sums[number - 1, axis] += rays[row, column, axis] * depth[row, column]
                sums[number - 1, 3] += 1
                for y in range(row - (row > 0), row + 1 + (row + 1 < height)):
                    for x in range(column - (column > 0), column + 1 + (column + 1 < width)):
                        if numbers[y, x] == 0 and fringed[y, x] < number:
                            fringed[y, x] = number
    for row in range(height):
        for column in range(width):
            number = fringed[row, column]
            if number > 0:
                chance = 1 / (1 + math.exp(-odds[row, column]))
                masks[0, row, column], masks[number, row, column] = 1 - chance, chance


@kernel
def _add_samples(image: np.ndarray, mask: np.ndarray, sums: Float32[np.ndarray, "side side 4"]) -> None:
    """Add four bilinear samples to each pixel of a portrait."""
    height, width = mask.shape
    area, rows, columns, row_squares, column_squares = 0, 0, 0, 0, 0
    for row in range(height):
        for column in range(width):
            if mask[row, column]:
                area, rows, columns = area + 1, rows + row, columns + column
                row_squares, column_squares = row_squares + row * row, column_squares + column * column
    if area == 0:
        return
    mean_y, mean_x = rows / area, columns / area
    tall, wide = row_squares / area - mean_y * mean_y, column_squares / area - mean_x * mean_x
    zoom = FRAMING * math.sqrt((tall if tall > wide else wide) + 1) / (2 * SIDE)
    top, left = mean_y - zoom * (SIDE - 0.5), mean_x - zoom * (SIDE - 0.5)
    for i in range(2 * SIDE):
        for j in range(2 * SIDE):
            y, x = top + zoom * i, left + zoom * j
            for corner in range(4):
                row, column = math.floor(y) + (corner >> 1), math.floor(x) + (corner & 1)
                if 0 <= row < height and 0 <= column < width and mask[row, column]:
                    weight = (1 - abs(y - row)) * (1 - abs(x - column)) / 4
                    for channel in range(3):
                        sums[i >> 1, j >> 1, channel] += weight * image[row, column, channel]
                    sums[i >> 1, j >> 1, 3] += weight * 255
