"""A repeating image, stored with its mip levels."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import UInt8


@dataclass(frozen=True, eq=False)
class Texture:
    """Square mip levels of side `size`, `size / 2`, ... 1, row by row and one after another in `texels`."""

    size: int
    texels: UInt8[np.ndarray, "n 3"]

    @classmethod
    def from_image(cls, image: UInt8[np.ndarray, "h w 3"]) -> "Texture":
        """Stretch an RGB image to the next power of two, so that wrapping is a bit mask, and halve it repeatedly."""
        size = 1 << (max(image.shape[:2]) - 1).bit_length()
        levels = [cv2.resize(image.astype(np.float32), (size, size), interpolation=cv2.INTER_LINEAR)]
        while (side := len(levels[-1]) // 2) > 0:
            levels.append(cv2.resize(levels[-1], (side, side), interpolation=cv2.INTER_AREA))
        return cls(size, np.concatenate([level.reshape(-1, 3) for level in levels]).round().astype(np.uint8))
