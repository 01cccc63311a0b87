"""Finding the one rigid motion that carries a set of pixels into the other frames."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Float32, Integer

from whatwhere.discovery.search.descent import SCALE, UNKNOWNS, body_poses, descend
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window
from whatwhere.geometry.kernels import kernel

# Deviations of the priors: velocity in depths a frame, turn in radians a frame, then log depth, slopes and bulge.
SPREAD = np.array([0.05, 0.05, 0.02, 0.05, 0.05, 0.05, 0.3, 0.5, 0.5, 0.5])
DEPTH_GUESSES = np.array([0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0])  # Times the expected depth.
COARSE_PIXELS = 40
SPEED_COST = 0.1  # Error per depth a frame, so that the slowest of equal guesses wins.
STARTS = 3  # Coarse guesses that descent is tried from; repeating patterns make the best one unreliable.
FIT_WORSE_SIDE = 0.4


@dataclass(frozen=True)
class Motion:
    """Steady travel and turn about a pivot, per stride, in the camera's frame."""

    pivot: Float[np.ndarray, "3"]
    velocity: Float[np.ndarray, "3"]
    turn: Float[np.ndarray, "3"]

    def poses(self, steps: Float[np.ndarray, " m"]) -> Float[np.ndarray, "m 4 4"]:
        return np.asarray(body_poses(np.array([self.pivot, self.velocity, self.turn]), steps.astype(np.float32)))

    def about(self, pivot: Float[np.ndarray, "3"]) -> "Motion":
        """The same motion at this instant, told from another point of the body."""
        return Motion(pivot, self.velocity + np.cross(self.turn, pivot - self.pivot), self.turn)


@dataclass(frozen=True)
class Fit:
    motion: Motion
    depth: float
    """Of the middle of the visible surface."""
    radius: float
    """As a share of the depth."""
    depth_deviation: float
    error: float


def spread_out(count: int, most: int) -> Integer[np.ndarray, " n"]:
    """At most `most` indices, spread over the range with no period that could lock onto image rows."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * 0.6180339887 % 1 * count).astype(np.intp)


def refit(
    window: Window,
    pixels: Integer[np.ndarray, "n 2"],
    depths: Float[np.ndarray, " n"],
    motion: Motion,
    expected_depth: float,
    *,
    widening: bool = False,
    spread: Float[np.ndarray, " unknowns"] = SPREAD,
    iterations: int = 6,
) -> Fit:
    """Descend from a motion that is nearly right. With `widening`, begin on the nearest frames alone."""
    state = np.array([motion.pivot, motion.velocity, motion.turn], np.float64)
    points, relief, start, depth, radius = _surface(
        window.rays(pixels), depths.astype(np.float64), state, 1 / window.camera.fx
    )
    start[SCALE] = math.log(depth / expected_depth)
    schedule = window.steps[None].repeat(iterations, axis=0)
    if widening:
        schedule = np.concatenate([window.nearest_steps.repeat(3, axis=0), schedule[::2]])
    columns, rows = pixels.T
    colours, tolerance = window.image[rows, columns], window.tolerance[rows, columns]
    change, deviation = descend(
        window.others, schedule, window.cameras, colours, tolerance, points, relief, state, start, spread
    )
    motion = Motion(*state)
    errors = window.errors(
        window.projections(motion.poses(window.steps)), pixels, points[2, :, None], worse_side=FIT_WORSE_SIDE
    )
    return Fit(motion, depth * math.exp(change[SCALE]), radius, deviation, float(errors.sum()) / errors.size)


@kernel
def _surface(
    rays: Float[np.ndarray, "n 3"], depths: Float[np.ndarray, " n"], motion: Float[np.ndarray, "3 3"], pixel: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """The points, how slant and bulge move them, the motion as unknowns, and the surface's depth and radius.

    The pivot of `motion` is moved to the body's middle, which lies behind the surface that we see.
    """
    count, depth, middle_x, middle_y, spread = len(rays), 0.0, 0.0, 0.0, 0.0
    for n in range(count):
        depth, middle_x, middle_y = (
            depth + depths[n] / count,
            middle_x + rays[n, 0] / count,
            middle_y + rays[n, 1] / count,
        )
    points, relief, start = np.zeros((3, count), np.float32), np.zeros((3, count), np.float32), np.zeros(UNKNOWNS)
    for n in range(count):
        x, y = rays[n, 0] - middle_x, rays[n, 1] - middle_y
        points[0, n], points[1, n], points[2, n] = rays[n, 0] * depths[n], rays[n, 1] * depths[n], depths[n]
        relief[0, n], relief[1, n], relief[2, n] = x, y, x * x + y * y
        spread += (x * x + y * y) / count
    radius = math.sqrt(2 * spread) + pixel
    for n in range(count):
        relief[2, n] = (relief[2, n] - spread) / radius
    behind = depth * (1 + min(radius, 0.5) / 2)
    shift = middle_x * behind - motion[0, 0], middle_y * behind - motion[0, 1], behind - motion[0, 2]
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        motion[0, i] += shift[i]
        motion[1, i] += motion[2, j] * shift[k] - motion[2, k] * shift[j]
        start[i], start[3 + i] = motion[1, i] / behind, motion[2, i]
    return points, relief, start, depth, radius


@lru_cache(maxsize=8)
def _drifts(fx: float, fy: float, fastest: int) -> tuple[Float[np.ndarray, "g 3"], Float32[np.ndarray, "g 1"]]:
    """The velocities over depth that move by whole pixels, row by row, and the error that each is charged."""
    speeds = np.arange(-fastest, fastest + 1) / np.array([[fx], [fy]])
    drifts = np.stack(np.meshgrid(*speeds, [0.0]), axis=-1).reshape(-1, 3)
    return drifts, SPEED_COST * np.abs(drifts).sum(axis=1, keepdims=True, dtype=np.float32)


def coarse_motions(
    window: Window, pixels: Integer[np.ndarray, "n 2"], depths: Float[np.ndarray, " d"], fastest: int, count: int
) -> list[tuple[Motion, float]]:
    """Try every whole-pixel velocity at each depth on the nearest frames; give the best few that lie apart."""
    (drifts, costs), side = _drifts(window.camera.fx, window.camera.fy, fastest), 2 * fastest + 1
    projections = window.projections()[None].repeat(len(drifts), axis=0)
    shifts = (window.cameras[..., :3] * window.steps[:, None, None]).reshape(-1, 3)
    projections[..., 2] += (drifts @ shifts.T).reshape(len(drifts), -1, 3)
    few = pixels[spread_out(len(pixels), COARSE_PIXELS)]
    errors = window.errors(projections, few, depths, worse_side=0.5, steps=window.nearest_steps[0])
    errors = np.full(len(few), 1 / len(few), np.float32) @ errors + costs
    middle = window.rays(few).mean(axis=0)
    found = []
    for _ in range(count):
        drift, plane = divmod(int(errors.argmin()), len(depths))
        found.append((Motion(middle * depths[plane], drifts[drift] * depths[plane], np.zeros(3)), depths[plane]))
        beside = zip((*divmod(drift, side), plane), (1, 1, 2), strict=True)
        errors.reshape(side, side, -1)[tuple(slice(max(at - by, 0), at + by + 1) for at, by in beside)] = np.inf
    return found


def fit_motion(window: Window, pixels: Integer[np.ndarray, "n 2"], depth: float, settings: SearchSettings) -> Fit:
    """The best motion for pixels of which we know only roughly how deep they lie."""
    few = pixels[spread_out(len(pixels), settings.fit_pixels // 2)]
    starts = coarse_motions(window, few, depth * DEPTH_GUESSES, settings.fastest, STARTS)
    fits = [refit(window, few, np.full(len(few), start), motion, depth, widening=True) for motion, start in starts]
    return min(fits, key=lambda fit: fit.error)
