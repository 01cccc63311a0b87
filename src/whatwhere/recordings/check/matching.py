"""Points that two images share, found without the poses."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.images import resize_image

Points = Float[np.ndarray, "n 2 2"]
"""For each match, its x and y in the first view and in the second."""

MOST_PIXELS = 120_000
MOST_CORNERS = 200
MOST_FEATURES = 1500
FEWEST_MATCHES = 16  # Any seven fit some pair of cameras.
LEAST_FITTING = 0.25  # Of the matches. Fewer may fit by chance.
ROUND_TRIP = 0.4  # Pixels by which a point may miss its start when it is tracked back.
LEAST_LIKENESS = 0.8  # The correlation of a tracked point's two patches.
PATCH = 9
DISTINCT = 0.8  # Lowe's ratio of the best descriptor distance to the next.
FIT_PIXELS = 1.0
STILL_PIXELS = 0.4
NO_POINTS = np.zeros((0, 2, 2), np.float32)


@dataclass(frozen=True, eq=False)
class View:
    """A frame, small and grey."""

    grey: UInt8[np.ndarray, "h w"]
    camera: Camera
    mask: UInt8[np.ndarray, "h w"] | None
    """Where to look for points. On a turntable, only the object moves as the poses say."""

    @classmethod
    def of(cls, frame: Frame) -> "View":
        """Load a frame that has intrinsics."""
        assert frame.camera is not None
        camera = frame.camera.shrunk(MOST_PIXELS)
        size = camera.width, camera.height
        grey = resize_image(cv2.cvtColor(frame.load(), cv2.COLOR_RGB2GRAY), *size)
        mask = None
        if frame.load_mask is not None and (marked := frame.load_mask()).any():
            inside = resize_image(marked.astype(np.uint8) * 255, *size) == 255
            mask = cv2.erode(inside.astype(np.uint8), np.ones((5, 5), np.uint8))
        return cls(grey, camera, mask)

    def corners(self) -> Points:
        """Points to track, each matched to itself."""
        spacing = max(3.0, math.sqrt(self.grey.size / MOST_CORNERS) / 2)
        found = cv2.goodFeaturesToTrack(self.grey, MOST_CORNERS, 0.01, spacing, mask=self.mask)
        return NO_POINTS if found is None else found.repeat(2, axis=1) + 0.5

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray | None]:
        """SIFT's points and descriptors."""
        sift = cv2.SIFT.create(MOST_FEATURES, 3, 0.02, 10, 1.6, True)
        found, descriptors = sift.detectAndCompute(self.grey, self.mask)
        return np.array([each.pt for each in found], np.float32) + 0.5, descriptors


def tracked(points: Points, last: View, following: View) -> Points:
    """Carry the matches' second ends from one view to the next, and drop those that are lost."""
    if not len(points) or last.grey.shape != following.grey.shape or min(last.grey.shape) < 2 * PATCH:
        return NO_POINTS

    def flow(source: View, target: View, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        end, found, _ = cv2.calcOpticalFlowPyrLK(
            source.grey, target.grey, start, start.copy(), winSize=(PATCH + 2, PATCH + 2), maxLevel=4
        )
        return end, found[:, 0] > 0

    start = points[:, 1] - 0.5
    end, found = flow(last, following, start)
    back, returned = flow(following, last, end)
    kept = found & returned & (np.linalg.norm(back - start, axis=1) < ROUND_TRIP)
    kept &= (_patches(last, start) * _patches(following, end)).sum(axis=1) > LEAST_LIKENESS
    return np.stack([points[:, 0], end + 0.5], axis=1)[kept]


def described(first: View, second: View) -> Points:
    """Matches by appearance alone, for views too far apart to track."""
    (points, descriptors), (others, other_descriptors) = first.features, second.features
    if descriptors is None or other_descriptors is None or min(len(points), len(others)) < FEWEST_MATCHES:
        return NO_POINTS
    squares = (descriptors**2).sum(1)[:, None] + (other_descriptors**2).sum(1) - 2 * descriptors @ other_descriptors.T
    nearest, two = squares.argmin(axis=1), np.partition(squares, 1, axis=1)
    kept = (two[:, 0] < DISTINCT**2 * two[:, 1]) & (squares.argmin(axis=0)[nearest] == np.arange(len(points)))
    return np.unique(np.stack([points, others[nearest]], axis=1)[kept], axis=0)


def rigid_part(points: Points) -> Points:
    """The most matches that any two cameras explain, whatever their poses and intrinsics. None if they are few."""
    if len(points) < FEWEST_MATCHES:
        return NO_POINTS
    first, second = np.ascontiguousarray(points.swapaxes(0, 1))
    try:
        matrix, fits = cv2.findFundamentalMat(first, second, cv2.USAC_FAST, FIT_PIXELS, 0.99, 2000)
    except cv2.error:
        matrix = None
    if matrix is None:  # As when a plane, or a turn on the spot, is matched exactly.
        matrix, fits = cv2.findHomography(first, second, cv2.RANSAC, FIT_PIXELS, maxIters=200)
    if matrix is None or fits.sum() < max(FEWEST_MATCHES, LEAST_FITTING * len(points)):
        return NO_POINTS
    return points[fits[:, 0] > 0]


def travel(points: Points) -> Float[np.ndarray, " n"]:
    """How far each point moves in the image."""
    return np.linalg.norm(points[:, 1] - points[:, 0], axis=-1)


def _patches(view: View, centres: np.ndarray) -> np.ndarray:
    """The pixels round each point, with zero mean and unit length."""
    offsets = np.mgrid[:PATCH, :PATCH].reshape(2, 1, -1).astype(np.float32) - PATCH // 2
    x, y = np.nan_to_num(centres).T[..., None] + offsets
    patches = cv2.remap(view.grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-3)
