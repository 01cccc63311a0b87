"""Fixation: a virtual camera, turned about the real one's centre, that sees a candidate centred and at one size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at
from whatwhere.recordings.observation import Observation

IMAGE_UP = (0.0, -1.0, 0.0)
SMALLEST_LEVEL = 16
BLENDED, NEAREST = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True, eq=False)
class Fixation:
    """A square virtual camera."""

    R_camera_virtual: Float[np.ndarray, "3 3"]
    spread: float
    """The tangent of half its field of view."""

    @classmethod
    def toward(cls, direction: Float[np.ndarray, "3"], spread: float) -> "Fixation":
        """Face a direction in the real camera's frame, and stay upright."""
        return cls(look_at(np.zeros(3), direction, IMAGE_UP)[:3, :3], float(spread))

    @property
    def T_camera_virtual(self) -> Float[np.ndarray, "4 4"]:
        """The turn as a pose."""
        T = np.eye(4)
        T[:3, :3] = self.R_camera_virtual
        return T

    def rolled(self, angle: float) -> "Fixation":
        """The same view, turned about its axis."""
        c, s = math.cos(angle), math.sin(angle)
        return Fixation(self.R_camera_virtual @ np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]), self.spread)

    def offset(self, other: "Fixation") -> float:
        """How far from this one's centre the other's lies, in halves of this one's side."""
        x, y, z = other.R_camera_virtual[:, 2] @ self.R_camera_virtual
        return math.hypot(x, y) / max(z, 1e-9) / self.spread

    def camera(self, size: int) -> Camera:
        """Its intrinsics at `size` pixels a side."""
        focal = size / 2 / self.spread
        return Camera(size, size, focal, focal, size / 2, size / 2)

    def to_pixels(self, real: Camera, size: int) -> Float[np.ndarray, "3 3"]:
        """The homography from its image to the real one. As in OpenCV, both count from the first pixel's centre."""
        step = 2 * self.spread / size
        to_rays = np.array([[step, 0, step / 2 - self.spread], [0, step, step / 2 - self.spread], [0, 0, 1]])
        return (
            np.array([[real.fx, 0, real.cx - 0.5], [0, real.fy, real.cy - 0.5], [0, 0, 1]])
            @ self.R_camera_virtual
            @ to_rays
        )


class Retina:
    """One image at every scale, from which fixations are cut without aliasing."""

    def __init__(self, observation: Observation) -> None:
        assert observation.camera is not None
        self.camera, self.masked = observation.camera, observation.mask is not None
        mask = np.zeros(observation.image.shape[:2], bool) if observation.mask is None else observation.mask
        self._levels = [np.dstack([observation.image, mask * np.uint8(255)])]

    def level(self, shrink: float) -> np.ndarray:
        """RGB and mask as bytes, at the smallest size of a series in steps of root 2 that is over 1 / `shrink`."""
        height, width = self._levels[0].shape[:2]
        steps = math.floor(2 * math.log2(max(min(shrink, min(height, width) / SMALLEST_LEVEL), 1.0)) + 1e-9)
        while len(self._levels) <= steps:
            count = len(self._levels)
            size = round(width / 2 ** (count / 2)), round(height / 2 ** (count / 2))
            self._levels.append(cv2.resize(self._levels[max(count - 2, 0)], size, interpolation=cv2.INTER_AREA))
        return self._levels[steps]

    def cut(self, fixation: Fixation, size: int) -> Float[np.ndarray, "size size 5"]:
        """Red, green, blue, the mask, and 1 where the real image reaches. Beyond it the border is repeated."""
        return self.cuts([fixation], size)[0]

    def cuts(self, fixations: Sequence[Fixation], size: int) -> Float[np.ndarray, "n size size 5"]:
        """Several at once."""
        crops = np.empty((len(fixations), size, size, 5), np.uint8)
        for crop, fixation in zip(crops, fixations, strict=True):
            level = self.level(math.sqrt(self.camera.fx * self.camera.fy) * 2 * fixation.spread / size)
            warp = fixation.to_pixels(self.camera.resized(level.shape[1], level.shape[0]), size)
            crop[..., :4] = cv2.warpPerspective(
                level, warp, (size, size), flags=BLENDED, borderMode=cv2.BORDER_REPLICATE
            )
            crop[..., 4] = cv2.warpPerspective(
                np.full(level.shape[:2], 255, np.uint8), warp, (size, size), flags=NEAREST
            )
        return crops * np.float32(1 / 255)
