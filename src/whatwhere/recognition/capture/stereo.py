"""Depth from neighbouring views, and the votes that depth maps cast on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, Float32

from whatwhere.geometry.kernels import kernel
from whatwhere.geometry.sweep import SUBPIXELS, best_planes, enlarge, photometric_errors
from whatwhere.recognition.capture.shots import Ball, Shot, Sight, bearings, neighbours, spread_out
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.capture.volume import Volume

DEPTH_MAPS = 32
ANGLES = (0.12, 0.25)  # Radians to the views that each is compared with.
SCENE_PLANES = 72
PLANE_STEP, PLANE_JUMP = 0.1, 1.0
WORSE_SIDE, NO_SHADOWS = 0.25, 1.0
NOISE_TOLERANCE, LEAST_TOLERANCE, CONTRAST_TOLERANCE = 4.0, 5.0, 0.3
FIRST_PLANE_BONUS = 0.03  # Where all depths match alike, the first one wins.
UNEXPLAINED = 0.6  # The most that the first plane costs, since the true depth may lie outside the sweep.
CLEAR_VALLEY, GOOD_MATCH = 0.25, 0.5


@dataclass(frozen=True, eq=False)
class DepthMap:
    sight: Sight
    depth: Float32[np.ndarray, "h w"]
    confidence: Float32[np.ndarray, "h w"]
    """From 0, where other depths do as well or none does, to 1."""

    def points(self) -> Float[np.ndarray, "n 3"]:
        """Those that the sweep is sure of."""
        sure = self.confidence > 0.7
        return self.sight.position + self.sight.rays()[sure] * self.depth[sure, None]


def noise_level(shots: Sequence[Shot]) -> float:
    """The deviation of a pixel's noise in grey levels, from the plainest parts of the images."""
    levels = []
    for shot in shots[:: max(len(shots) // 8, 1)]:
        rough = np.abs(cv2.Laplacian(shot.image, cv2.CV_32F)).mean(axis=2)
        levels.append(np.quantile(cv2.blur(rough, (7, 7)), 0.1) / 3.6)  # The mean size of white noise's Laplacian.
    return float(np.median(levels))


def scene_depths(shots: Sequence[Shot], ball: Ball, support: Plane | None) -> list[DepthMap]:
    """Sweep from the support, or from infinity, to the near side of the ball."""
    maps, noise = [], noise_level(shots)
    for n in spread_out(bearings(shots, ball.centre), DEPTH_MAPS):
        shot = shots[n]
        distance = shot.project(ball.centre)[1]
        farthest = np.zeros(shot.image.shape[:2])
        if support is not None and support.heights(shot.position) > 0:
            farthest = support.inverse_depths(shot)
        nearest = 1 / max(distance - ball.radius, 0.3 * distance)
        span = max(nearest - np.quantile(farthest, 0.1), 0.1 * nearest)
        inverse_depths = farthest[..., None].astype(np.float32) + np.linspace(0, span, SCENE_PLANES, dtype=np.float32)
        if found := sweep(shots, ball.centre, n, inverse_depths, np.ones(farthest.shape, bool), noise):
            maps.append(found)
    return maps


def free_share(grid: Volume, maps: Sequence[DepthMap], margin: float) -> Float32[np.ndarray, "x y z"]:
    """The share of the maps that see past each cell by over `margin` steps. It is 1 where few have it in frame."""
    free, near, hidden, _ = cast_votes(grid, [replace(m, confidence=np.ones_like(m.depth)) for m in maps], margin)
    total = free + near + hidden
    return np.where(total > len(maps) / 3, free / np.maximum(total, 1), np.float32(1))


def sweep(
    shots: Sequence[Shot], centre: np.ndarray, n: int, inverse_depths: np.ndarray, inside: np.ndarray, noise: float
) -> DepthMap | None:
    """The best of each pixel's inverse depths, for the pixels `inside`."""
    shot, near = shots[n], neighbours(shots, centre, n, ANGLES)
    if len(near) < 2:
        return None
    others = [shots[m] for m, _ in near]
    height, width = np.max([other.image.shape[:2] for other in others], axis=0) * SUBPIXELS
    frames = np.zeros((len(others), height, width), np.uint32)
    for frame, other in zip(frames, others, strict=True):
        big = enlarge([other.image])[0]
        frame[: big.shape[0], : big.shape[1]] = big
    back = np.column_stack([shot.T_world_camera[:, :3] @ np.linalg.inv(shot.intrinsics), shot.T_world_camera[:, 3]])
    projections = np.array([[other.projection @ back for other in others]], np.float32)
    contrast = cv2.morphologyEx(shot.image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).mean(axis=2)
    tolerance = (max(NOISE_TOLERANCE * noise, LEAST_TOLERANCE) + CONTRAST_TOLERANCE * contrast).astype(np.float32)
    pixels = np.ascontiguousarray(np.argwhere(inside)[:, ::-1], np.int32)
    sides = np.array([side for _, side in near], np.float32)
    count = inverse_depths.shape[-1]
    errors = np.zeros((*inside.shape, count), np.float32)
    errors[inside] = photometric_errors(
        shot.image, tolerance, frames, sides, projections, pixels, inverse_depths[inside], WORSE_SIDE, NO_SHADOWS
    )[0]
    first = errors[..., 0].copy()
    errors[..., 0] = np.minimum(first, UNEXPLAINED) - FIRST_PLANE_BONUS
    planes = cv2.medianBlur(best_planes(errors, PLANE_STEP, PLANE_JUMP), 3)
    errors[..., 0] = first

    def at(values: np.ndarray, plane: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, plane.astype(np.intp)[..., None], axis=2)[..., 0]

    below = np.minimum(np.floor(planes), count - 2)
    nearness = at(inverse_depths, below) * (below + 1 - planes) + at(inverse_depths, below + 1) * (planes - below)
    best = cv2.blur(at(errors, planes.round()), (5, 5))
    valley = cv2.blur(errors[..., ::4].mean(axis=2), (5, 5)) - best
    confidence = np.clip(valley / CLEAR_VALLEY, 0, 1) * np.clip(2 - 2 * best / GOOD_MATCH, 0, 1) * inside
    depth = 1 / np.maximum(nearness, 1e-3 * inverse_depths[inside].max())
    return DepthMap(shot, depth.astype(np.float32), confidence.astype(np.float32))


def cast_votes(grid: Volume, maps: Sequence[DepthMap], margin: float) -> Float32[np.ndarray, "4 x y z"]:
    """Weights of the maps that see past a cell, that meet it and that stop short, and of its depth where they meet."""
    votes = np.zeros((*grid.values.shape, 4), np.float32)
    for found in maps:
        depth = found.depth / np.float32(grid.step)
        _vote(grid.projection(found.sight), depth, found.confidence, float(margin), grid.values, votes)
    return np.moveaxis(votes, -1, 0)


@kernel
def _vote(
    p: np.ndarray, depth: np.ndarray, weights: np.ndarray, margin: float, values: np.ndarray, votes: np.ndarray
) -> None:
    height, width = depth.shape
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            u0, v0 = p[0, 0] * i + p[0, 1] * j + p[0, 3], p[1, 0] * i + p[1, 1] * j + p[1, 3]
            z0 = p[2, 0] * i + p[2, 1] * j + p[2, 3]
            for k in range(values.shape[2]):
                z = z0 + p[2, 2] * k
                if values[i, j, k] < -2 or z <= 0:
                    continue
                u, v = (u0 + p[0, 2] * k) / z, (v0 + p[1, 2] * k) / z
                if 0 <= u < width and 0 <= v < height:
                    behind, weight = z - depth[int(v), int(u)], weights[int(v), int(u)]
                    if behind < -margin:
                        votes[i, j, k, 0] += weight
                    elif behind > margin:
                        votes[i, j, k, 2] += weight
                    else:
                        votes[i, j, k, 1] += weight
                        votes[i, j, k, 3] += weight * behind
