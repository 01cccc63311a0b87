"""Finding the one rigid motion that carries a set of pixels into the other frames."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Integer
from numba import njit

from whatwhere.discovery.search.descent import SCALE, UNKNOWNS, body_poses, descend
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window

# Deviations of the priors: velocity in depths a frame, turn in radians a frame, then log depth, slopes and bulge.
SPREAD = np.array([0.05, 0.05, 0.02, 0.05, 0.05, 0.05, 0.3, 0.5, 0.5, 0.5])
DEPTH_GUESSES = np.array([0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0])  # Times the expected depth.
COARSE_PIXELS = 40
STARTS = 3  # Coarse guesses that descent is tried from; repeating patterns make the best one unreliable.
FIT_WORSE_SIDE = 0.4


@dataclass(frozen=True)
class Motion:
    """Steady travel and turn about a pivot, per stride, in the camera's frame."""

    pivot: Float[np.ndarray, "3"]
    velocity: Float[np.ndarray, "3"]
    turn: Float[np.ndarray, "3"]

    def poses(self, steps: Float[np.ndarray, " m"]) -> Float[np.ndarray, "m 4 4"]:
        return np.asarray(body_poses(self.pivot, self.velocity, self.turn, steps))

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
        window.projections(motion.poses(window.steps)), pixels, points[:, 2:], worse_side=FIT_WORSE_SIDE
    )
    return Fit(motion, depth * math.exp(change[SCALE]), radius, deviation, float(errors.sum()) / errors.size)


@njit(nogil=True, cache=True, error_model="numpy")
def _surface(
    rays: Float[np.ndarray, "n 3"], depths: Float[np.ndarray, " n"], motion: Float[np.ndarray, "3 3"], pixel: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """The points, how slant and bulge move them, the motion as unknowns, and the surface's depth and radius.

    The pivot of `motion` is moved to the body's middle, which lies behind the surface that we see.
    """
    middle, depth = rays.sum(axis=0) / len(rays), depths.mean()
    relief = rays - middle
    squared = relief[:, 0] ** 2 + relief[:, 1] ** 2
    radius = np.sqrt(2 * squared.mean()) + pixel
    relief[:, 2] = (squared - squared.mean()) / radius
    pivot = middle * depth * (1 + min(radius, 0.5) / 2)
    motion[1] += np.cross(motion[2], pivot - motion[0])
    motion[0] = pivot
    start = np.zeros(UNKNOWNS)
    start[:3], start[3:SCALE] = motion[1] / pivot[2], motion[2]
    return rays * depths.reshape(-1, 1), relief, start, depth, radius


def coarse_motions(
    window: Window, pixels: Integer[np.ndarray, "n 2"], depths: Float[np.ndarray, " d"], fastest: int, count: int
) -> list[tuple[Motion, float]]:
    """Try every whole-pixel velocity at each depth on the nearest frames; give the best few that lie apart."""
    speeds = np.arange(-fastest, fastest + 1) / np.array([[window.camera.fx], [window.camera.fy]])
    drifts = np.stack(np.meshgrid(*speeds, [0.0]), axis=-1).reshape(-1, 3)  # Velocity over depth.
    projections = np.tile(window.projections(), (len(drifts), 1, 1, 1))
    shifts = window.cameras[..., :3] @ drifts.T * window.steps[:, None, None]
    projections[..., 2] += shifts.transpose(2, 0, 1)
    few = pixels[spread_out(len(pixels), COARSE_PIXELS)]
    errors = window.errors(projections, few, depths, worse_side=0.5, steps=window.nearest_steps[0])
    errors = np.einsum("gnd->gd", errors) / len(few) + 0.1 * np.abs(drifts).sum(axis=1, keepdims=True)
    middle = window.rays(few).mean(axis=0)
    found = []
    for _ in range(count):
        drift, plane = np.unravel_index(errors.argmin(), errors.shape)
        found.append((Motion(middle * depths[plane], drifts[drift] * depths[plane], np.zeros(3)), depths[plane]))
        beside = np.abs(drifts - drifts[drift]).max(axis=1) * window.camera.fx < 1.5
        errors[beside, max(int(plane) - 2, 0) : plane + 3] = np.inf
    return found


def fit_motion(window: Window, pixels: Integer[np.ndarray, "n 2"], depth: float, settings: SearchSettings) -> Fit:
    """The best motion for pixels of which we know only roughly how deep they lie."""
    few = pixels[spread_out(len(pixels), settings.fit_pixels // 2)]
    starts = coarse_motions(window, few, depth * DEPTH_GUESSES, settings.fastest, STARTS)
    fits = [refit(window, few, np.full(len(few), start), motion, depth, widening=True) for motion, start in starts]
    return min(fits, key=lambda fit: fit.error)
