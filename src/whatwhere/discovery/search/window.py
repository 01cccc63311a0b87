"""A frame with its neighbours in time: the evidence that the search weighs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from jaxtyping import Float, Float32, Integer, UInt8, UInt32

from whatwhere.discovery.views import Views
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.sweep import enlarge, photometric_errors

FIRST_TOLERANCE = (12.0, 0.25)  # Grey levels, and their share of the local contrast, until the frame's own are known.
NO_SHADOWS = 1.0


@lru_cache(maxsize=8)
def _pixels(height: int, width: int) -> Integer[np.ndarray, "h w 2"]:
    return np.ascontiguousarray(np.indices((height, width), dtype=np.int32)[::-1].transpose(1, 2, 0))


@dataclass(frozen=True)
class Window:
    image: UInt8[np.ndarray, "h w 3"]
    camera: Camera
    others: UInt32[np.ndarray, "m big_h big_w"]
    steps: Float32[np.ndarray, " m"]
    """Time from the frame to each other one, in strides."""
    T_other_camera: Float[np.ndarray, "m 4 4"]
    contrast: Float32[np.ndarray, "h w"]
    tolerance: Float32[np.ndarray, "h w"]
    """The colour difference, in grey levels, that counts as a full mismatch at each pixel."""

    @classmethod
    def of(
        cls, image: np.ndarray, camera: Camera, others: Sequence[np.ndarray], steps: np.ndarray, poses: np.ndarray
    ) -> "Window":
        spread = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        contrast = cv2.transform(spread.astype(np.float32), np.full((1, 3), 1 / 3))
        tolerance = np.float32(FIRST_TOLERANCE[0]) + np.float32(FIRST_TOLERANCE[1]) * contrast
        return cls(image, camera, enlarge(others), steps.astype(np.float32), poses, contrast, tolerance)

    @classmethod
    def around(cls, views: Views, clip: int, index: int, reach: int) -> "Window":
        near = index + views.stride * np.arange(-reach, reach + 1)
        near = near[(near >= 0) & (near < views.length(clip))]
        images = {int(n): views.image(clip, int(n)) for n in near}
        image, times = images.pop(index), views.times(clip)
        poses = np.linalg.inv([views.pose(clip, n) for n in images]) @ views.pose(clip, index)
        steps = (times[list(images)] - times[index]) / views.stride
        return cls.of(image, views.camera, list(images.values()), steps, poses)

    @cached_property
    def intrinsics(self) -> Float[np.ndarray, "3 3"]:
        return self.camera.matrix().double().numpy()

    @cached_property
    def cameras(self) -> Float[np.ndarray, "m 3 4"]:
        """What takes a point in this camera's frame to each other frame's pixels."""
        return self.intrinsics @ self.T_other_camera[:, :3]

    @cached_property
    def _lift(self) -> Float[np.ndarray, "4 4"]:
        lift = np.eye(4)
        lift[:3, :3] = np.linalg.inv(self.intrinsics)
        return lift

    @property
    def pixels(self) -> Integer[np.ndarray, "h w 2"]:
        """Each pixel's column and row."""
        return _pixels(*self.image.shape[:2])

    @cached_property
    def nearest_steps(self) -> Float32[np.ndarray, "2 m"]:
        """The steps, zeroed beyond one frame on either side, and beyond two."""
        places = np.arange(len(self.steps)) - np.count_nonzero(self.steps < 0) + 0.5
        return self.steps * (np.abs(places) < np.array([[1], [2]]))

    def rays(self, pixels: Integer[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
        return np.asarray((pixels + 0.5) @ self._lift[:3, :2].T + self._lift[:3, 2])

    def projections(self, T_moved_still: Float[np.ndarray, "m 4 4"] | None = None) -> Float32[np.ndarray, "m 3 4"]:
        """What takes (x, y, 1, inverse depth) into each other frame, for the still world or for a moving body."""
        cameras = self.cameras if T_moved_still is None else self.cameras @ T_moved_still
        return (cameras @ self._lift).astype(np.float32)

    def errors(
        self,
        projections: Float32[np.ndarray, "*guesses m 3 4"],
        pixels: Integer[np.ndarray, "*where 2"],
        depths: Float[np.ndarray, "*#where d"],
        *,
        worse_side: float,
        shadow: float = NO_SHADOWS,
        steps: np.ndarray | None = None,
    ) -> Float32[np.ndarray, "*guesses_where d"]:
        """`photometric_errors` over any arrangement of pixels."""
        shape = (*pixels.shape[:-1], depths.shape[-1])
        inverse_depths = np.empty(shape, np.float32)
        inverse_depths[:] = 1 / depths
        errors = photometric_errors(
            self.image,
            self.tolerance,
            self.others,
            self.steps if steps is None else steps,
            projections.reshape(-1, *projections.shape[-3:]),
            np.ascontiguousarray(pixels, np.int32).reshape(-1, 2),
            inverse_depths.reshape(-1, shape[-1]),
            worse_side,
            shadow,
        )
        return np.asarray(errors).reshape(projections.shape[:-3] + shape)
