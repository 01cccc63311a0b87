"""Small copies of some looks, from which the support is found and what stands on it is told from what is painted."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, Float32, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.shots import Sight
from whatwhere.recognition.capture.support import Plane
from whatwhere.recordings.images import resize_image

PIXELS = 128 * 128
MISMATCH = 14  # Grey levels beyond the colours within a pixel of where the plane leads.
SURROUND, MID_GREY, DARK = (31, 31), 140, 10  # Pixels, and grey levels.
MOST_SHIFT = 3.0  # Pixels by which noise in the poses may move a view.
WINDOW = (9, 9)
FAINT = 1.0  # The variance, in grey levels, of a pattern that can just be told from noise.
CORRELATED = 0.6
NEAR = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Keyframe(Sight):
    image: UInt8[np.ndarray, "h w 3"]

    @classmethod
    def small(cls, image: np.ndarray, camera: Camera, T_world_camera: Pose) -> "Keyframe":
        small = camera.shrunk(PIXELS)
        return cls(small, T_world_camera, resize_image(image, small.width, small.height).copy())

    @cached_property
    def soft(self) -> Float32[np.ndarray, "h w 3"]:
        """Blurred, so that a plane that is nearly right matches too, and relative to the brightness around."""
        image = self.image.astype(np.float32)
        around = cv2.blur(cv2.blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), SURROUND), SURROUND)
        return np.asarray(cv2.GaussianBlur(image, (5, 5), 1.0) * (MID_GREY / (around + DARK))[..., None])

    @cached_property
    def all_rays(self) -> Float32[np.ndarray, "h w 3"]:
        return self.rays().astype(np.float32)

    def on(self, plane: Plane) -> Float32[np.ndarray, "h w 3"]:
        """Where each pixel's ray meets a plane; NaN above the horizon."""
        descent = -(self.all_rays @ plane.normal.astype(np.float32))
        depth = np.float32(plane.heights(self.position)) / np.where(descent > 0.05, descent, np.float32(np.nan))
        return self.position.astype(np.float32) + depth[..., None] * self.all_rays

    def compare(self, other: "Keyframe", plane: Plane) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of pixels, were they on the plane: which the other view sees, contradicts, and confirms by their pattern."""
        warped = plane.warp(cv2.cvtColor(other.image, cv2.COLOR_RGB2RGBA), other, self)
        places = self.on(plane)
        ahead = (places - other.position.astype(np.float32)) @ other.T_world_camera[:3, 2].astype(np.float32) > 0
        compared = ahead & (cv2.erode(warped[..., 3], NEAR) == 255)
        if not compared.any():
            return compared, compared, compared
        there = _aligned(np.ascontiguousarray(warped[..., :3]), self.image, compared)
        own, others = (each[::3, ::3][compared[::3, ::3]].sum(axis=1) + 3.0 for each in (self.image, there))
        there = cv2.convertScaleAbs(there, alpha=np.clip(np.median(np.r_[own / others, 1.0]), 0.6, 1.6))
        # One view may be far sharper than the other, so either may vouch for the match.
        beyond = np.minimum(_beyond(self.image, there), _beyond(there, self.image))
        return compared, compared & (beyond > MISMATCH), compared & (_correlation(self.image, there) > CORRELATED)


def parallax(sight: Sight, others: list[Keyframe], point: Float[np.ndarray, "3"]) -> Float[np.ndarray, " n"]:
    """How far each other camera is from one, over their distance from a point."""
    places = np.array([other.position for other in others]).reshape(-1, 3)
    ranges = np.maximum(np.linalg.norm(places - point, axis=1), np.linalg.norm(sight.position - point))
    return np.linalg.norm(places - sight.position, axis=1) / ranges


def _pattern(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (3, 3), 0.8) - cv2.blur(grey, (7, 7)))


def _aligned(image: np.ndarray, reference: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Shifted onto the reference, if it is only a little off."""
    shift, _ = cv2.phaseCorrelate(*(np.tanh(_pattern(each) / 4) * where for each in (image, reference)))
    if not math.hypot(*shift) < MOST_SHIFT:
        return image
    return cv2.warpAffine(
        image, np.column_stack([np.eye(2), shift]), image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
    )


def _correlation(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of the fine patterns round each pixel. A floor's colours are alike everywhere, so they prove nothing."""
    first, second = _pattern(image), _pattern(other)
    energies = (cv2.blur(first * first, WINDOW) + FAINT) * (cv2.blur(second * second, WINDOW) + FAINT)
    return np.asarray(cv2.blur(first * second, WINDOW) / np.sqrt(energies))


def _beyond(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    outside = cv2.max(cv2.subtract(image, cv2.dilate(other, NEAR)), cv2.subtract(cv2.erode(other, NEAR), image))
    return np.asarray(np.maximum(np.maximum(outside[..., 0], outside[..., 1]), outside[..., 2]))
