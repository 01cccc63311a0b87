"""Posed frames, chosen for their spread and cut down to the part that matters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import unit
from whatwhere.recordings.clip import Frame

SMALLEST_SIDE = 8
NEIGHBOUR_ANGLES = (0.04, 0.9)  # Radians. Nearer views show no parallax, and farther ones little in common.


@dataclass(frozen=True, eq=False)
class Ball:
    """A sphere in the world that holds what is looked for."""

    centre: Float[np.ndarray, "3"]
    radius: float


@dataclass(frozen=True, eq=False)
class Sight:
    """A camera at a pose."""

    camera: Camera
    T_world_camera: Float[np.ndarray, "4 4"]

    @classmethod
    def of(cls, frame: Frame) -> "Sight":
        assert frame.camera is not None
        assert frame.T_world_camera is not None
        return cls(frame.camera, frame.T_world_camera)

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        return self.T_world_camera[:3, 3]

    @cached_property
    def intrinsics(self) -> Float[np.ndarray, "3 3"]:
        camera = self.camera
        return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1.0]])

    @cached_property
    def projection(self) -> Float[np.ndarray, "3 4"]:
        """What takes a point of the world to (x, y, 1) times its depth."""
        return self.intrinsics @ np.linalg.inv(self.T_world_camera)[:3]

    def project(self, points: Float[np.ndarray, "*batch 3"]) -> tuple[np.ndarray, np.ndarray]:
        """The pixel and the depth of each point. Points behind the camera land far outside the image."""
        scaled = points @ self.projection[:, :3].T + self.projection[:, 3]
        depth = scaled[..., 2:]
        return np.where(depth > 0, scaled[..., :2] / np.maximum(depth, 1e-30), -1e6), depth[..., 0]

    def sees(self, pixels: Float[np.ndarray, "*batch 2"]) -> Bool[np.ndarray, "*batch"]:
        """Whether each pixel is in the image."""
        x, y = pixels[..., 0], pixels[..., 1]
        return (x >= 0) & (y >= 0) & (x < self.camera.width) & (y < self.camera.height)

    def rays(self, pixels: Float[np.ndarray, "*batch 2"] | None = None) -> Float[np.ndarray, "*batch 3"]:
        """The step in the world for one unit of depth, through the given pixels or through all."""
        back = self.T_world_camera[:3, :3] @ np.linalg.inv(self.intrinsics)
        if pixels is None:
            x, y = np.arange(self.camera.width) + 0.5, np.arange(self.camera.height) + 0.5
            return x[:, None] * back[:, 0] + (y[:, None, None] * back[:, 1] + back[:, 2])
        return pixels @ back[:, :2].T + back[:, 2]

    def window(self, points: Float[np.ndarray, "n 3"]) -> tuple[int, int, int, int] | None:
        """The left, top, right and bottom of the part of the image that holds the points, if there is one."""
        pixels, depths = self.project(points)
        size = np.array([self.camera.width, self.camera.height])
        if depths.min() <= 0:
            return (0, 0, self.camera.width, self.camera.height) if depths.mean() > 0 else None
        low = np.floor(np.clip(pixels.min(axis=0), 0, size)).astype(int)
        high = np.ceil(np.clip(pixels.max(axis=0), 0, size)).astype(int)
        return None if (high - low).min() < SMALLEST_SIDE else (int(low[0]), int(low[1]), int(high[0]), int(high[1]))


@dataclass(frozen=True, eq=False)
class Shot(Sight):
    """A part of one frame. Its pose may be a correction of the frame's."""

    image: UInt8[np.ndarray, "h w 3"]
    frame: Frame
    mask: Bool[np.ndarray, "h w"] | None = None
    gain: Float[np.ndarray, "3"] = field(default_factory=lambda: np.ones(3))
    """What the frame's red, green and blue were multiplied by."""

    @classmethod
    def load(cls, frame: Frame, *, masked: bool = False) -> "Shot":
        """The whole frame."""
        sight, image = Sight.of(frame), frame.load()
        mask = frame.load_mask() if masked and frame.load_mask else None
        size = (sight.camera.height, sight.camera.width)
        for kind, found in (("image", image), ("mask", mask)):
            if found is not None and found.shape[:2] != size:
                raise WhatwhereError(
                    f"The {kind} of frame {frame.name} is {found.shape[1]}x{found.shape[0]} pixels, "
                    f"but its camera is {size[1]}x{size[0]}."
                )
        return cls(sight.camera, sight.T_world_camera, image, frame, mask)

    @property
    def silhouette(self) -> Bool[np.ndarray, "h w"]:
        """The mask, where there must be one."""
        assert self.mask is not None
        return self.mask

    def cut(self, window: tuple[int, int, int, int], side: int) -> "Shot":
        """The pixels within left, top, right and bottom, shrunk to at most `side` each way."""
        left, top, right, bottom = window
        old = self.camera
        camera = Camera(right - left, bottom - top, old.fx, old.fy, old.cx - left, old.cy - top)
        scale = min(side / max(camera.width, camera.height), 1.0)
        size = max(round(camera.width * scale), 1), max(round(camera.height * scale), 1)

        def shrunk(image: np.ndarray) -> np.ndarray:
            return cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)

        mask = None if self.mask is None else shrunk(self.mask * np.uint8(255)) > 127
        return replace(self, camera=camera.resized(*size), image=shrunk(self.image), mask=mask)


def meeting_point(origins: Float[np.ndarray, "n 3"], directions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "3"]:
    """The point nearest to most of the lines."""
    directions = unit(directions)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    middle, weights = origins.mean(axis=0), np.ones(len(origins))
    for _ in range(10):
        weighted = across * weights[:, None, None]
        point = middle + np.linalg.lstsq(weighted.sum(axis=0), np.einsum("nij,nj->i", weighted, origins - middle))[0]
        misses = np.linalg.norm(np.einsum("nij,nj->ni", across, point - origins), axis=1)
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 1e-30)) ** 2)
    return point


def bearings(sights: Sequence[Sight], point: Float[np.ndarray, "3"]) -> Float[np.ndarray, "n 3"]:
    """The direction from the point to each camera."""
    return unit(np.array([sight.position for sight in sights]).reshape(-1, 3) - point)


def spread_out(features: Float[np.ndarray, "n d"], count: int) -> Int[np.ndarray, " count"]:
    """Up to `count` rows, each in turn the farthest from those before. They come back in their own order."""
    if len(features) <= count:
        return np.arange(len(features))
    chosen, gaps = [0], np.full(len(features), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.linalg.norm(features - features[chosen[-1]], axis=1))
        gaps[chosen[-1]] = -1
        chosen.append(int(gaps.argmax()))
    return np.sort(chosen)


def neighbours(
    sights: Sequence[Sight], point: Float[np.ndarray, "3"], index: int, angles: Sequence[float]
) -> list[tuple[int, int]]:
    """On either side of one view, those nearest to each angle away as seen from the point: (index, -1 or 1)."""
    directions = bearings(sights, point)
    apart = np.arccos(np.clip(directions @ directions[index], -1, 1))
    ranges = np.log([np.linalg.norm(sight.position - point) for sight in sights])
    aside = directions - np.outer(directions @ directions[index], directions[index])
    free = (apart > NEIGHBOUR_ANGLES[0]) & (apart < NEIGHBOUR_ANGLES[1])
    found: list[tuple[int, int]] = []
    for angle in angles:
        misfit = np.abs(np.log(np.maximum(apart, 1e-9) / angle)) + np.abs(ranges - ranges[index])
        for side in (1, -1):
            allowed = free & (side * aside @ aside[found[0][0]] > 0) if found else free
            if allowed.any():
                found.append((int(np.where(allowed, misfit, np.inf).argmin()), side))
                free[found[-1][0]] = False
    return found
