"""What the worlds of household objects share: walls, and the step from a rendering to an image."""

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.render.scene import Mesh
from whatwhere.render.shapes import rectangle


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
