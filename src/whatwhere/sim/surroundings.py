"""What the worlds share: seeds, walls, and the step from a rendering to an image."""

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.render.scene import Mesh
from whatwhere.render.shapes import rectangle


def clip_generator(seed: int, index: int) -> np.random.Generator:
    """The random numbers of one clip of a data set, which no other clip or seed shares."""
    if seed < 0 or index < 0:
        raise WhatwhereError(f"The seed and the clip's index must not be negative, but are {seed} and {index}.")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))


def box_sides(low: Float[np.ndarray, "3"], high: Float[np.ndarray, "3"]) -> list[Mesh]:
    """The two sides across x, across y, and then the bottom and the top."""
    edges, sides = np.diag(high - low), []
    for axis, (right, down) in enumerate(((1, 2), (0, 2), (0, 1))):
        sides += [rectangle(corner, edges[right], edges[down]) for corner in (low, low + edges[axis])]
    return sides


def exposed(colour: Float[np.ndarray, "h w 3"], noise: float, rng: np.random.Generator) -> UInt8[np.ndarray, "h w 3"]:
    """Bytes, after Gaussian noise whose deviation is `noise` times white."""
    if noise:
        colour = colour + noise * rng.standard_normal(colour.shape, np.float32)
    return (255 * colour).round().clip(0, 255).astype(np.uint8)
