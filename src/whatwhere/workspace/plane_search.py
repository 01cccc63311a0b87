"""The plane by way of which views agree, however far apart they are and whichever way is up.

A plane's tilt only shifts each pixel's log depth, so one table of costs by pixel and depth scores every plane.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from jaxtyping import Float, Float32, Integer

from whatwhere.geometry.kernels import kernel
from whatwhere.geometry.viewpoints import sphere_directions, unit
from whatwhere.recognition.capture.support import Plane
from whatwhere.workspace.keyframes import Keyframe

SAMPLES = 18  # Pixels along each side of the reference.
TOLERANCE = 60.0  # The sum of the three colours' differences that counts as a mismatch.
DEPTH_STEP, DEPTHS = 0.01, 288  # In log depth, round the expected one.
NORMALS = 3600  # Over the whole sphere, about 3.4 degrees apart.
LOWEST_VIEW = math.radians(8)  # Above the plane.
FINE_STEP, FINE_DEPTHS = 0.0025, 96
FINE_TILTS = np.radians(np.linspace(-2.4, 2.4, 9))
REST = 0.15  # Radii by which an object may miss the plane that it rests on...
REST_WORTH = 0.02  # ...and what that adds to the plane's score; twice that if it stands on a flat foot...
FOOT = 0.08  # ...with this share of its surface.
TILT_DOUBT, TILT_WORTH = math.radians(10), 0.05  # Likewise for a normal that discovery's depth suggests.


@dataclass(frozen=True, eq=False)
class Hints:
    """What decides between planes where the images do not, as on a plain table."""

    resting: Sequence[tuple[Float[np.ndarray, "n 3"], float]] = ()
    """Points of known objects' surfaces, and their radii."""
    normal: Float[np.ndarray, "3"] | None = None

    def best(self, normals: Float[np.ndarray, "n 3"], levels: np.ndarray, scores: np.ndarray) -> tuple[Plane, float]:
        """Of the planes with each normal and a row of levels."""
        for points, radius in self.resting:
            heights = normals @ points.T
            lowest = heights.min(axis=1, keepdims=True)
            steadiness = np.minimum((heights < lowest + REST * radius / 2).mean(axis=1, keepdims=True) / FOOT, 1)
            gaps = (levels - lowest).astype(np.float32) / (REST * radius)
            scores += (REST_WORTH * (1 + steadiness)).astype(np.float32) / (1 + gaps * gaps)
        liked = (
            0 if self.normal is None else TILT_WORTH / (1 + (2 - 2 * normals @ self.normal) / TILT_DOUBT**2)[:, None]
        )
        row, column = np.unravel_index((scores + liked).argmax(), scores.shape)
        return Plane(normals[row], float(levels[row, column])), float(scores[row, column])


def usual_normal(view: Keyframe, depth: Float[np.ndarray, "h w"]) -> Float[np.ndarray, "3"]:
    """Of the plane that most of a depth map lies on, the nearer pixels counting more."""
    rays, nearness = view.all_rays[2::5, 2::5].reshape(-1, 3), 1 / depth[2::5, 2::5].ravel()
    weights = np.minimum(nearness / np.median(nearness), 1) ** 2
    for _ in range(5):
        slope = np.linalg.lstsq(rays * weights[:, None], nearness * weights)[0]
        weights = 1 / (1 + ((rays @ slope / nearness - 1) / 0.08) ** 2)
    return unit(-slope.astype(np.float64))


def search_plane(view: Keyframe, others: Sequence[Keyframe], depth: float, hints: Hints) -> tuple[Plane, float]:
    """The best plane about `depth` ahead, and by how much the views agree on it beyond chance, from 0 to 1."""
    rays, colours = _samples(view)
    gaze, logs = view.T_world_camera[:3, 2], DEPTH_STEP * (np.arange(DEPTHS) - DEPTHS // 2)
    normals = _normals()[_normals() @ gaze < -math.sin(LOWEST_VIEW)]
    normals = normals[np.all([normals @ other.T_world_camera[:3, 2] < 0.1 for other in others], axis=0)]
    if not len(normals):
        return Plane(-gaze, float(-gaze @ view.position - depth)), 0.0
    gains = _gains(view, others, rays, colours, np.broadcast_to(depth * np.exp(logs), (len(rays), DEPTHS)))
    scores = _scores(gains, _shifts((normals @ gaze)[:, None], normals @ rays.T, DEPTH_STEP))
    levels = (normals @ view.position)[:, None] + (normals @ gaze)[:, None] * depth * np.exp(logs)
    lowest = np.min([normals @ other.position for other in others], axis=0)
    scores[levels > lowest[:, None]] = -1
    return refine_plane(view, others, hints.best(normals, levels, scores)[0], hints)


def refine_plane(view: Keyframe, others: Sequence[Keyframe], plane: Plane, hints: Hints) -> tuple[Plane, float]:
    """The same within a few degrees and per cent of a plane."""
    rays, colours = _samples(view)
    height, down = plane.heights(view.position), -rays @ plane.normal > math.sin(LOWEST_VIEW)
    if height <= 0 or not down.any():
        return plane, 0.0
    rays, logs = rays[down], FINE_STEP * (np.arange(FINE_DEPTHS) - FINE_DEPTHS // 2)
    depths = height / (-rays @ plane.normal)
    gains = _gains(view, others, rays, colours[down], depths[:, None] * np.exp(logs)) * down.mean()
    across = np.linalg.svd(plane.normal[None])[2][1:]
    normals = unit(plane.normal + np.stack(np.meshgrid(FINE_TILTS, FINE_TILTS), axis=-1).reshape(-1, 2) @ across)
    pivot = np.median(depths[:, None] * rays, axis=0)
    scores = _scores(gains, _shifts((normals @ pivot)[:, None], normals @ (depths[:, None] * rays).T, FINE_STEP))
    levels = (normals @ view.position)[:, None] + (normals @ pivot)[:, None] * np.exp(logs)
    return replace(hints, normal=None).best(normals, levels, scores)


@cache
def _normals() -> Float[np.ndarray, "n 3"]:
    return sphere_directions(NORMALS)


def _samples(view: Keyframe) -> tuple[Float[np.ndarray, "n 3"], Float32[np.ndarray, "n 3"]]:
    rows, columns = (((np.arange(SAMPLES) + 0.5) * side / SAMPLES).astype(int) for side in view.image.shape[:2])
    grid = np.ix_(rows, columns)
    return view.all_rays[grid].reshape(-1, 3).astype(np.float64), view.soft[grid].reshape(-1, 3)


def _gains(
    view: Keyframe, others: Sequence[Keyframe], rays: np.ndarray, colours: np.ndarray, depths: np.ndarray
) -> Float32[np.ndarray, "pixels depths"]:
    """By how much less than chance each pixel's colour differs in the other views, at each depth that they see."""
    total, depths = np.zeros(depths.shape, np.float32), depths.astype(np.float32)
    summed = np.ones((1, 3), np.float32) / TOLERANCE
    for other in others:
        start = (other.projection @ (*view.position, 1.0)).astype(np.float32)
        x, y, z = (
            start[axis] + (rays @ other.projection[axis, :3]).astype(np.float32)[:, None] * depths for axis in range(3)
        )
        z = np.maximum(z, np.float32(1e-20))
        x, y = (x / z - 0.5).clip(-2, 1e4), (y / z - 0.5).clip(-2, 1e4)
        seen = (x > 0) & (y > 0) & (x < other.camera.width - 1) & (y < other.camera.height - 1)
        costs = cv2.transform(np.abs(cv2.remap(other.soft, x, y, cv2.INTER_LINEAR) - colours[:, None]), summed)
        anywhere = cv2.transform(np.abs(_samples(other)[1][None, ::7] - colours[:, None]), summed)
        total += (anywhere.clip(max=1).mean(axis=1, keepdims=True) - costs.clip(max=1)) * seen
    return total / (len(others) * len(rays))


def _shifts(at_pivot: np.ndarray, at_pixels: np.ndarray, step: float) -> Integer[np.ndarray, "normals pixels"]:
    """By how many steps each pixel lies deeper than in the table's middle, given normals' products with the rays."""
    return np.rint(np.log(at_pivot / np.minimum(at_pixels, -1e-9)) / step).astype(np.int32)


@kernel
def _scores(gains: np.ndarray, shifts: np.ndarray) -> Float32[np.ndarray, "normals depths"]:
    count = gains.shape[1]
    scores = np.zeros((len(shifts), count), np.float32)
    for normal in range(len(shifts)):
        for pixel in range(len(gains)):
            shift = shifts[normal, pixel]
            if -count < shift < count:
                out, own = scores[normal, max(-shift, 0) : count - max(shift, 0)], gains[pixel, max(shift, 0) :]
                for depth in range(len(out)):
                    out[depth] += own[depth]
    return scores
