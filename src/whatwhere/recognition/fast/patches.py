"""The part of a frame that a drawing is compared with, and what would be there without the object."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Float32

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.fast.lighting import MASK
from whatwhere.recognition.fixation import Fixation, Retina

MARGIN = 0.14  # Around the mask's box, as a share of its longer side.
LEAST_SPREAD = 0.012**2  # A backdrop's variance, when it looks perfectly plain.
LEAST_SIDE = 6


@dataclass(frozen=True, eq=False)
class Patch:
    """A window on the frame's own pixel grid or a coarser one, so that nothing is interpolated."""

    camera: Camera
    pixels: Float32[np.ndarray, "h w 8"]
    """The channels that `lighting` names: colour, mask, and the backdrop's mean and variance."""

    @classmethod
    def around(cls, retina: Retina, fixation: Fixation, mask: Float[np.ndarray, "s s"], side: float) -> "Patch":
        """About `side` squared pixels, or the frame's own if they are fewer, around a mask seen in a fixation."""
        camera = retina.camera
        left, top, right, bottom = _window(camera, fixation, mask)
        shrink = max(math.sqrt((right - left) * (bottom - top)) / side, 1.0)
        width, height = (
            max(round(length / shrink), min(length, LEAST_SIDE)) for length in (right - left, bottom - top)
        )
        window = Camera(right - left, bottom - top, camera.fx, camera.fy, camera.cx - left, camera.cy - top)
        window = window.resized(width, height)
        seen = cv2.resize(
            retina.level(1)[top:bottom, left:right], (width, height), interpolation=cv2.INTER_AREA
        ) / np.float32(255)
        if not retina.masked:
            warp = np.linalg.inv(fixation.to_pixels(window, len(mask)))
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            seen[..., 3] = cv2.warpPerspective(
                mask, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
        return cls(window, np.dstack([seen, *_backdrop(seen[..., :MASK], seen[..., MASK])]))

    @property
    def solid_angle(self) -> float:
        """Of the mask, roughly."""
        return float(self.pixels[..., MASK].sum()) / (self.camera.fx * self.camera.fy)


def _backdrop(colour: Float32[np.ndarray, "h w 3"], mask: Float32[np.ndarray, "h w"]) -> tuple[np.ndarray, np.ndarray]:
    """The local mean and variance of what lies clear of the mask, carried on under it."""
    clear = (1 - cv2.dilate(np.ascontiguousarray(mask), np.ones((3, 3), np.uint8))).clip(0, 1) ** 6 + 1e-6
    sums = np.dstack([colour, np.einsum("yxc,yxc->yx", colour, colour), np.ones_like(clear)]) * clear[..., None]
    reach = max(3, round(math.sqrt(clear.size) / 12) * 2 + 1)
    near = cv2.blur(cv2.blur(sums, (reach, reach)), (reach, reach))
    sums = near + 0.02 * cv2.blur(near, (3 * reach, 3 * reach)) + 1e-3 * sums.mean(axis=(0, 1))
    mean, square = sums[..., :3] / sums[..., 4:], sums[..., 3] / sums[..., 4]
    return mean, np.maximum(square - np.einsum("yxc,yxc->yx", mean, mean), 0) / 3 + LEAST_SPREAD


def _window(camera: Camera, fixation: Fixation, mask: Float[np.ndarray, "s s"]) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, inside the frame and never empty."""
    inside = cv2.findNonZero((mask > 0.4 * mask.max()).astype(np.uint8) | (mask.max() < 0.05))
    points = (
        cv2.perspectiveTransform(inside.reshape(-1, 1, 2).astype(np.float32), fixation.to_pixels(camera, len(mask)))[
            :, 0
        ]
        + 0.5
    )
    size = np.array([camera.width, camera.height])
    low, high = points.min(axis=0).clip(0, size), points.max(axis=0).clip(0, size)
    margin = MARGIN * (high - low).max() + 2.5
    (left, top), (right, bottom) = np.floor(low - margin).clip(0), np.ceil(high + margin).clip(0, size)
    return int(left), int(top), int(right), int(bottom)
