"""The plane that the object stands on."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.capture.shots import Ball, Sight

TRIALS = 600
MOST_POINTS = 3000
THICKNESS = 0.006  # Of the plane, as a share of the cameras' distance.
LEAST_POINTS, LEAST_SHARE = 30, 0.08
CENTRE_HEIGHTS = (-0.25, 0.9)  # Of the ball's centre over its support, in radii.
FROM_OPENCV = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV counts from the first pixel's centre.


@dataclass(frozen=True, eq=False)
class Plane:
    """The points with `point @ normal == level`. The normal is on the cameras' side."""

    normal: Float[np.ndarray, "3"]
    level: float

    @classmethod
    def facing(cls, sight: Sight, point: Float[np.ndarray, "3"]) -> "Plane":
        """Through the point, and square to the camera's line of sight."""
        normal = unit(sight.position - point)
        return cls(normal, float(normal @ point))

    def heights(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
        return points @ self.normal - self.level

    def inverse_depths(self, sight: Sight) -> Float[np.ndarray, "h w"]:
        """At each pixel, and 0 above the horizon."""
        return np.maximum(-(sight.rays() @ self.normal) / self.heights(sight.position), 0)

    def homography(self, sight: Sight, other: Sight) -> Float[np.ndarray, "3 3"]:
        """From one image to the other, by way of the plane, in OpenCV's pixel coordinates."""
        back = sight.T_world_camera[:3, :3] @ np.linalg.inv(sight.intrinsics)
        epipole = other.projection @ (*sight.position, 1.0)
        warp = other.projection[:, :3] @ back - np.outer(epipole, self.normal @ back) / self.heights(sight.position)
        return np.linalg.inv(FROM_OPENCV) @ warp @ FROM_OPENCV

    def warp(self, image: np.ndarray, other: Sight, sight: Sight, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        """The other view's image as `sight` would see it, were it painted on the plane."""
        size, flags = (sight.camera.width, sight.camera.height), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(image, self.homography(sight, other), size, flags=flags, borderMode=border)


def fit_support(
    points: Float[np.ndarray, "n 3"], sights: Sequence[Sight], ball: Ball, least: int = LEAST_POINTS
) -> Plane | None:
    """The plane with the cameras above it, many points on it and few beneath, if there is one."""
    rng = np.random.default_rng(0)
    cameras = np.array([sight.position for sight in sights]) - ball.centre
    distance = np.median(np.linalg.norm(cameras, axis=1))
    points = points[np.linalg.norm(points - ball.centre, axis=1) < max(1.5 * ball.radius, 0.4 * distance)] - ball.centre
    if len(points) < LEAST_POINTS:
        return None
    points, thickness = rng.permutation(points)[:MOST_POINTS], THICKNESS * distance
    a, b, c = points[rng.integers(len(points), size=(3, TRIALS))]
    normals = unit(np.cross(b - a, c - a))
    normals *= np.sign(((cameras.mean(axis=0) - a) * normals).sum(axis=1, keepdims=True))
    levels = (a * normals).sum(axis=1)
    heights = points @ normals.T - levels
    scores = (np.abs(heights) < thickness).sum(axis=0) - 2 * (heights < -3 * thickness).sum(axis=0)
    scores *= (cameras @ normals.T - levels > thickness).mean(axis=0) > 0.9
    scores *= (-levels > CENTRE_HEIGHTS[0] * ball.radius) & (-levels < CENTRE_HEIGHTS[1] * ball.radius)
    if scores.max() < max(least, LEAST_SHARE * len(points)):
        return None
    normal, level = normals[scores.argmax()], levels[scores.argmax()]
    for _ in range(5):
        heights = np.abs(points @ normal - level)
        on = points[heights <= min(thickness, 3 * np.median(heights[heights < thickness]))]
        axis = np.linalg.eigh(np.cov(on.T))[1][:, 0]
        normal = axis * np.sign(axis @ normal)
        level = on.mean(axis=0) @ normal
    return Plane(normal, float(level + ball.centre @ normal))
