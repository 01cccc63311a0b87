"""Finding the one rigid motion that carries a set of pixels into the other frames."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Integer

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
        (x, y, z), (a, b, c) = self.turn, pivot - self.pivot
        return Motion(pivot, self.velocity + np.array([y * c - z * b, z * a - x * c, x * b - y * a]), self.turn)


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
    rays = window.rays(pixels)
    points = rays * depths[:, None]
    middle = rays.mean(axis=0)
    across = (rays - middle)[:, :2]
    squared = (across**2).sum(axis=1)
    radius = float(np.sqrt(2 * squared.mean())) + 1 / window.camera.fx
    relief = np.column_stack([across, (squared - squared.mean()) / radius])
    depth = float(depths.mean())
    # A body turns about its middle, which lies behind the surface that we see.
    motion = motion.about(middle * depth * (1 + min(radius, 0.5) / 2))
    state = np.array([motion.pivot, motion.velocity, motion.turn])
    start = np.zeros(UNKNOWNS)
    start[: SCALE + 1] = *(motion.velocity / motion.pivot[2]), *motion.turn, np.log(depth / expected_depth)
    schedule = np.tile(window.steps, (iterations, 1))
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
    return Fit(motion, depth * float(np.exp(change[SCALE])), radius, deviation, float(errors.mean()))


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
