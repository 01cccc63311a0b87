"""Minimise the prediction error over the pose: draw, light, compare, and take a Gauss-Newton step.

A pixel's error has a part along its predicted colour, which shadows and highlights also cause, and a part across it,
which they hardly do. Each has its own spread, measured anew at every step, and both have heavy tails.
"""

import math

import numpy as np
from jaxtyping import Float32, Float64
from numba import njit

from whatwhere.geometry.kernels import inner, kernel, solve
from whatwhere.recognition.fast.lighting import MASK, SEEN, SPREAD, relit
from whatwhere.recognition.fast.splatting import COVERAGE, DEPTH, NORMAL, Intrinsics, Paint, Shape, f32, splat
from whatwhere.render.raster import Vector, cross, dot

TAIL = 4.0  # Degrees of freedom of the errors' Student distribution.
LEAST_VARIANCE = 0.006**2
FINAL_SLACK = 0.25  # Pixels by which a right pose may still misplace an edge.
SLACK_DECAY = 0.55
STEP_TURN, STEP_SHIFT = 0.25, 0.25  # The prior of one step, in radians and in radii.
STRIDE = 1.25  # Differences over two pixels understate how far there is to go.
SETTLED = 0.04  # Pixels.


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def split_error(predicted: np.ndarray, patch: np.ndarray, y: int, x: int) -> tuple:
    """A pixel's error; the unit vector of its predicted colour; and the error's square along and across that."""
    red, green, blue = predicted[y, x, 0], predicted[y, x, 1], predicted[y, x, 2]
    error = patch[y, x, SEEN] - red, patch[y, x, SEEN + 1] - green, patch[y, x, SEEN + 2] - blue
    red, green, blue = red + f32(0.02), green + f32(0.02), blue + f32(0.02)
    scale = f32(1) / math.sqrt(red * red + green * green + blue * blue)
    hue = red * scale, green * scale, blue * scale
    along = dot(error, hue) ** 2
    return error, hue, along, max(dot(error, error) - along, f32(0))


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def slopes(image: np.ndarray, y: int, x: int) -> tuple:
    """The colour's derivatives along x and y, at a pixel off the border."""
    h = f32(0.5)
    return (
        (
            h * (image[y, x + 1, 0] - image[y, x - 1, 0]),
            h * (image[y, x + 1, 1] - image[y, x - 1, 1]),
            h * (image[y, x + 1, 2] - image[y, x - 1, 2]),
        ),
        (
            h * (image[y + 1, x, 0] - image[y - 1, x, 0]),
            h * (image[y + 1, x, 1] - image[y - 1, x, 1]),
            h * (image[y + 1, x, 2] - image[y - 1, x, 2]),
        ),
    )


@kernel
def error_variances(drawing: np.ndarray, predicted: np.ndarray, patch: np.ndarray) -> tuple[float, float]:
    """Along the colour and for each direction across it. A mean of sizes, unlike one of squares, resists outliers."""
    total, along_sum, across_sum = f32(1e-6), f32(0), f32(0)
    for y in range(len(patch)):
        for x in range(patch.shape[1]):
            if drawing[y, x, COVERAGE] > 0.2:
                weight = drawing[y, x, COVERAGE] ** 4
                along, across = split_error(predicted, patch, y, x)[2:]
                total += weight
                along_sum += weight * math.sqrt(along)
                across_sum += weight * math.sqrt(across / 2)
    return (along_sum / total) ** 2 + LEAST_VARIANCE, (across_sum / total) ** 2 + LEAST_VARIANCE


@inner
def _normal_equations(
    drawing: Float32[np.ndarray, "h w 8"],
    patch: Float32[np.ndarray, "h w 8"],
    centre: Vector,
    intrinsics: Intrinsics,
    slack: float,
    mask_variance: float,
) -> tuple[Float64[np.ndarray, "6 6"], Float64[np.ndarray, "6"]]:
    """For a turn about the object's centre and a shift, both in the camera's frame."""
    predicted, light, _ = relit(drawing, patch)
    along_variance, across_variance = error_variances(drawing, predicted, patch)
    fx, fy, cx, cy = intrinsics
    matrix, vector, jacobian = np.zeros((6, 6)), np.zeros(6), np.zeros((3, 6))
    for y in range(1, len(patch) - 1):
        for x in range(1, patch.shape[1] - 1):
            cover, z = drawing[y, x, COVERAGE], drawing[y, x, DEPTH]
            if cover == 0:
                z = max(drawing[y - 1, x, DEPTH], drawing[y + 1, x, DEPTH])
                z = max(z, drawing[y, x - 1, DEPTH], drawing[y, x + 1, DEPTH])
                if z == 0:
                    continue
            error, hue, along, across = split_error(predicted, patch, y, x)
            right, down = slopes(predicted, y, x)
            shared = (1 - cover) * patch[y, x, SPREAD] + slack**2 * (dot(right, right) + dot(down, down)) / 3
            a, b = 1 / (shared + cover * along_variance), 1 / (shared + cover * across_variance)
            weight = (TAIL + 3) / (TAIL + a * along + b * across)
            a, b = weight * (a - b), weight * b
            # Three things change a pixel: flow to the right (r), flow down (d), and its shade as its normal turns (s).
            # A pair of letters is their weighted product, also with the error (e) and the hue (h).
            glow = cover * (predicted[y, x, 0] + predicted[y, x, 1] + predicted[y, x, 2]) * 0.6
            glow /= predicted[y, x, 3] + 1e-3
            rh, dh, eh = dot(right, hue), dot(down, hue), dot(error, hue)
            rr, rd, dd = (
                b * dot(right, right) + a * rh * rh,
                b * dot(right, down) + a * rh * dh,
                b * dot(down, down) + a * dh * dh,
            )
            rs, ds, ss = (a + b) * rh * glow, (a + b) * dh * glow, (a + b) * glow * glow
            re, de, se = b * dot(right, error) + a * rh * eh, b * dot(down, error) + a * dh * eh, (a + b) * eh * glow

            # The mask is a fourth channel, which coverage predicts.
            mx = 0.5 * (drawing[y, x + 1, COVERAGE] - drawing[y, x - 1, COVERAGE])
            my = 0.5 * (drawing[y + 1, x, COVERAGE] - drawing[y - 1, x, COVERAGE])
            trust, missing = 1 / (mask_variance + slack**2 * (mx * mx + my * my)), patch[y, x, MASK] - cover
            rr, rd, dd = rr + trust * mx * mx, rd + trust * mx * my, dd + trust * my * my
            re, de = re + trust * mx * missing, de + trust * my * missing

            u, v = (x + 0.5 - cx) / fx, (y + 0.5 - cy) / fy
            arm = u * z - centre[0], v * z - centre[1], z - centre[2]
            normal = float(drawing[y, x, NORMAL]), float(drawing[y, x, NORMAL + 1]), float(drawing[y, x, NORMAL + 2])
            by_u, by_v = (-fx / z, 0.0, fx * u / z), (0.0, -fy / z, fy * v / z)
            turn_u, turn_v = cross(arm, by_u), cross(arm, by_v)
            turn_shade = cross(normal, (float(light[1]), float(light[2]), float(light[3])))
            for k in range(3):
                jacobian[0, k], jacobian[1, k], jacobian[2, k] = turn_u[k], turn_v[k], turn_shade[k]
                jacobian[0, k + 3], jacobian[1, k + 3] = by_u[k], by_v[k]
            for i in range(6):
                p, q, s = jacobian[0, i], jacobian[1, i], jacobian[2, i]
                vector[i] += p * re + q * de + s * se
                p, q, s = p * rr + q * rd + s * rs, p * rd + q * dd + s * ds, p * rs + q * ds + s * ss
                for j in range(6):
                    matrix[i, j] += p * jacobian[0, j] + q * jacobian[1, j] + s * jacobian[2, j]
    return matrix, vector


@njit(nogil=True, cache=True, error_model="numpy")
def moved(T: Float64[np.ndarray, "4 4"], step: Float64[np.ndarray, "6"]) -> Float64[np.ndarray, "4 4"]:
    """An object's pose after a turn about its origin and a shift."""
    angle = math.sqrt(step[0] ** 2 + step[1] ** 2 + step[2] ** 2) + 1e-12
    axis, cosine, sine = (step[0] / angle, step[1] / angle, step[2] / angle), math.cos(angle), math.sin(angle)
    result = T.copy()
    for j in range(3):
        column = T[0, j], T[1, j], T[2, j]
        swung, kept = cross(axis, column), dot(axis, column) * (1 - cosine)
        for i in range(3):
            result[i, j] = column[i] * cosine + swung[i] * sine + axis[i] * kept
        result[j, 3] += step[j + 3]
    return result


@njit(nogil=True, cache=True, error_model="numpy")
def align(
    shape: Shape,
    paint: Paint,
    T_camera_surface: Float64[np.ndarray, "4 4"],
    radius: float,
    patch: Float32[np.ndarray, "h w 8"],
    intrinsics: Intrinsics,
    steps: int,
    slack: float,
    mask_variance: float,
) -> tuple[Float64[np.ndarray, "4 4"], Float64[np.ndarray, "6 6"], Float32[np.ndarray, "h w 8"]]:
    """The better pose, the information that the patch holds on it, and its drawing.

    `slack` is how many pixels the first pose may be off.
    """
    T, matrix, (height, width) = T_camera_surface.copy(), np.zeros((6, 6)), patch.shape[:2]
    drawing = splat(shape, paint, T, intrinsics, width, height)
    for _ in range(steps):
        matrix, vector = _normal_equations(
            drawing, patch, (T[0, 3], T[1, 3], T[2, 3]), intrinsics, slack, mask_variance
        )
        distance, damped = max(T[2, 3], radius), matrix.copy()
        for k in range(3):
            damped[k, k] += 1 / STEP_TURN**2
            damped[k + 3, k + 3] += 1 / (STEP_SHIFT * (distance if k == 2 else radius)) ** 2
        step = solve(damped, vector, 6)
        turn = STRIDE * math.hypot(math.hypot(step[0], step[1]), step[2])
        shift = STRIDE * (math.hypot(step[3], step[4]) + abs(step[5]) * radius / distance)
        for k in range(6):
            step[k] *= STRIDE * min(1.0, STEP_TURN / (max(turn, shift / radius) + 1e-12))
        T = moved(T, step)
        drawing = splat(shape, paint, T, intrinsics, width, height)
        if (turn * radius + shift) * intrinsics[0] / distance < SETTLED:
            break
        slack = max(slack * SLACK_DECAY, FINAL_SLACK)
    return T, matrix, drawing
