"""Gauss-Newton descent on a rigid body's motion and depth, straight from colours."""

import numpy as np
from jaxtyping import Float
from numba import njit

from whatwhere.geometry.sweep import SUBPIXELS

# The unknowns: velocity over depth (3), turn (3), log depth, its two slopes across the body, and its bulge.
UNKNOWNS = 10
SCALE = 6
OUTLIER = 0.5  # Share of a pixel's tolerance at which its weight halves.
EVIDENCE = 1.5  # Weight of a sample against the priors. Neighbouring samples share their errors, so it is low.


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def body_poses(
    pivot: np.ndarray, velocity: np.ndarray, turn: np.ndarray, steps: np.ndarray
) -> Float[np.ndarray, "m 4 4"]:
    """`T_moved_still` after each step of time, for a body that travels and turns steadily about its pivot."""
    poses = np.zeros((len(steps), 4, 4))
    rate = np.sqrt((turn * turn).sum()) + 1e-12
    x, y, z = axis = turn / rate
    cross = ((0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0))
    for n in range(len(steps)):
        sin, cos = np.sin(rate * steps[n]), np.cos(rate * steps[n])
        for i in range(3):
            poses[n, i, 3] = pivot[i] + velocity[i] * steps[n]
            for j in range(3):
                poses[n, i, j] = cos * (i == j) + sin * cross[i][j] + (1 - cos) * axis[i] * axis[j]
                poses[n, i, 3] -= poses[n, i, j] * pivot[j]
        poses[n, 3, 3] = 1
    return poses


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _apply(matrix: np.ndarray, x: float, y: float, z: float, w: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3] * w,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3] * w,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3] * w,
    )


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy", inline="always")
def _compare(frame: np.ndarray, u: float, v: float, colour: np.ndarray) -> tuple[float, ...]:
    """At (u, v): the squared colour difference, its gradient (2) and the image's structure tensor (3)."""
    column, row, gap = int(u * SUBPIXELS), int(v * SUBPIXELS), SUBPIXELS // 2
    du, dv = u - (column + 0.5) / SUBPIXELS, v - (row + 0.5) / SUBPIXELS
    centre, left, right = int(frame[row, column]), int(frame[row, column - gap]), int(frame[row, column + gap])
    above, below = int(frame[row - gap, column]), int(frame[row + gap, column])
    squared = eu = ev = uu = uv = vv = 0.0
    for channel in range(3):
        shift = 8 * channel
        gu = float((right >> shift & 255) - (left >> shift & 255))
        gv = float((below >> shift & 255) - (above >> shift & 255))
        error = (centre >> shift & 255) + gu * du + gv * dv - colour[channel]
        squared, eu, ev = squared + error * error, eu + error * gu, ev + error * gv
        uu, uv, vv = uu + gu * gu, uv + gu * gv, vv + gv * gv
    return squared / 3, eu / 3, ev / 3, uu / 3, uv / 3, vv / 3


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def normal_equations(
    others: np.ndarray,
    steps: np.ndarray,
    cameras: Float[np.ndarray, "m 3 4"],
    colours: Float[np.ndarray, "n 3"],
    tolerance: Float[np.ndarray, " n"],
    points: Float[np.ndarray, "n 3"],
    relief: Float[np.ndarray, "n 3"],
    motion: Float[np.ndarray, "3 3"],
) -> tuple[np.ndarray, np.ndarray]:
    """The robust least-squares Hessian and gradient over the unknowns. `motion` holds pivot, velocity and turn."""
    pivot, velocity = motion[0], motion[1]
    # Two rows a sample, and the same times its weighted structure tensor. One product then sums them all.
    jacobians = np.empty((2 * len(others) * len(points), UNKNOWNS))
    weighted = np.empty_like(jacobians)
    gradient, row = np.zeros(UNKNOWNS), 0
    poses = body_poses(pivot, velocity, motion[2], steps)
    height, width = others.shape[1] / SUBPIXELS, others.shape[2] / SUBPIXELS
    for m in range(len(others)):
        time, camera, pose, frame = steps[m], cameras[m], poses[m], others[m]
        if time == 0:
            continue
        for n in range(len(points)):
            x, y, z = _apply(pose, points[n, 0], points[n, 1], points[n, 2], 1.0)
            u, v, depth = _apply(camera, x, y, z, 1.0)
            u, v = u / depth, v / depth
            if not (depth > 0 and 0.5 < u < width - 0.51 and 0.5 < v < height - 0.51):
                continue
            squared, eu, ev, uu, uv, vv = _compare(frame, u, v, colours[n])
            weight = EVIDENCE / (squared + (OUTLIER * tolerance[n]) ** 2)
            ax, ay, az = (
                x - pivot[0] - velocity[0] * time,
                y - pivot[1] - velocity[1] * time,
                z - pivot[2] - velocity[2] * time,
            )
            for axis in range(2):
                at = v if axis else u
                dx = (camera[axis, 0] - at * camera[2, 0]) / depth
                dy = (camera[axis, 1] - at * camera[2, 1]) / depth
                dz = (camera[axis, 2] - at * camera[2, 2]) / depth
                travel = time * pivot[2]
                jacobians[row + axis, 0], jacobians[row + axis, 1], jacobians[row + axis, 2] = (
                    dx * travel,
                    dy * travel,
                    dz * travel,
                )
                jacobians[row + axis, 3] = time * (ay * dz - az * dy)
                jacobians[row + axis, 4] = time * (az * dx - ax * dz)
                jacobians[row + axis, 5] = time * (ax * dy - ay * dx)
                jacobians[row + axis, SCALE] = dx * x + dy * y + dz * z
                along = dx * (x - pose[0, 3]) + dy * (y - pose[1, 3]) + dz * (z - pose[2, 3])
                for term in range(3):
                    jacobians[row + axis, SCALE + 1 + term] = along * relief[n, term]
            for i in range(UNKNOWNS):
                ju, jv = weight * jacobians[row, i], weight * jacobians[row + 1, i]
                gradient[i] += ju * eu + jv * ev
                weighted[row, i], weighted[row + 1, i] = ju * uu + jv * uv, ju * uv + jv * vv
            row += 2
    return weighted[:row].T @ jacobians[:row], gradient


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def descend(
    others: np.ndarray,
    schedule: Float[np.ndarray, "iterations m"],
    cameras: np.ndarray,
    colours: np.ndarray,
    tolerance: np.ndarray,
    points: np.ndarray,
    relief: np.ndarray,
    motion: np.ndarray,
    start: Float[np.ndarray, " unknowns"],
    spread: Float[np.ndarray, " unknowns"],
) -> tuple[np.ndarray, float]:
    """Improve `points` and `motion` in place, using in each iteration the frames whose step is not 0.

    The unknowns lie `start` from the means of Gaussian priors. Returns their change and the deviation of log depth.
    """
    change, deviation = np.zeros(UNKNOWNS), spread[SCALE]
    for steps in schedule:
        hessian, gradient = normal_equations(others, steps, cameras, colours, tolerance, points, relief, motion)
        covariance = np.linalg.inv(hessian + np.diag(1 / spread**2))
        update = -(covariance * (gradient + (start + change) / spread**2)).sum(axis=1)
        update /= max(1.0, np.abs(update / spread).max())
        change += update
        deviation = np.sqrt(abs(covariance[SCALE, SCALE]))
        motion[1] += update[:3] * motion[0, 2]
        motion[2] += update[3:SCALE]
        motion[:2] *= np.exp(update[SCALE])
        for n in range(len(points)):
            bend = relief[n, 0] * update[7] + relief[n, 1] * update[8] + relief[n, 2] * update[9]
            factor = np.exp(update[SCALE] + bend)
            for axis in range(3):
                points[n, axis] *= factor
    return change, deviation
