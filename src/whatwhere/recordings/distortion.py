"""Lens models. Each takes a pinhole camera's point at z = 1 to where the lens puts it, in the same units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.polynomial.polynomial import polyval

Model = Literal["opencv", "fisheye", "thin_prism_fisheye", "rad_tan_fisheye", "fov", "division", "unified"]
Plane = tuple[np.ndarray, np.ndarray]

TINY = 1e-12  # Stands for a radius of 0, where each model's ratio has a limit.
NEWTON_STEPS = 20
NEWTON_DELTA = 1e-6


@dataclass(frozen=True)
class Distortion:
    """A model and its coefficients. Trailing ones that are 0 may be left out."""

    model: Model = "opencv"
    coefficients: tuple[float, ...] = ()

    def __bool__(self) -> bool:
        return "fisheye" in self.model or any(self.coefficients)

    def apply(self, x: np.ndarray, y: np.ndarray) -> Plane:
        """Where the lens puts these points."""
        with np.errstate(all="ignore"):
            return _MODELS[self.model](x, y, *self.coefficients)

    def undo(self, x: np.ndarray, y: np.ndarray) -> Plane:
        """The points that the lens puts here, by Newton's method. NaN where there is none."""
        u, v = x, y
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                here = np.array(self.apply(u, v))
                miss_x, miss_y = here[0] - x, here[1] - y
                if (found := np.hypot(miss_x, miss_y) < NEWTON_DELTA).all():
                    break
                a, c = (self.apply(u + NEWTON_DELTA, v) - here) / NEWTON_DELTA
                b, d = (self.apply(u, v + NEWTON_DELTA) - here) / NEWTON_DELTA
                determinant = a * d - b * c
                u, v = u - (d * miss_x - b * miss_y) / determinant, v - (a * miss_y - c * miss_x) / determinant
            found &= u * x + v * y >= 0  # Far out, a polynomial folds back through the centre.
        return np.where(found, u, np.nan), np.where(found, v, np.nan)


def _opencv(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Plane:
    k1, k2, p1, p2, k3, k4, k5, k6 = (*coefficients, *[0.0] * 8)[:8]
    r2 = x * x + y * y
    radial = polyval(r2, (1, k1, k2, k3)) / polyval(r2, (1, k4, k5, k6))
    dx, dy = _tangential(x, y, p1, p2)
    return x * radial + dx, y * radial + dy


def _fisheye(x: np.ndarray, y: np.ndarray, *radial: float) -> Plane:
    radius = np.maximum(np.hypot(x, y), TINY)
    angle = np.arctan(radius)
    scale = angle * polyval(angle**2, (1, *radial)) / radius
    return x * scale, y * scale


def _thin_prism_fisheye(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Plane:
    k1, k2, p1, p2, k3, k4, sx, sy = coefficients
    x, y = _fisheye(x, y)
    r2 = x * x + y * y
    radial = polyval(r2, (1, k1, k2, k3, k4))
    dx, dy = _tangential(x, y, p1, p2)
    return x * radial + dx + sx * r2, y * radial + dy + sy * r2


def _rad_tan_fisheye(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Plane:
    *radial, p0, p1, s0, s1, s2, s3 = coefficients
    x, y = _fisheye(x, y, *radial)
    r2 = x * x + y * y
    dx, dy = _tangential(x, y, p1, p0)
    return x + dx + polyval(r2, (0, s0, s1)), y + dy + polyval(r2, (0, s2, s3))


def _fov(x: np.ndarray, y: np.ndarray, omega: float) -> Plane:
    radius = np.maximum(np.hypot(x, y), TINY)
    scale = np.arctan(2 * radius * np.tan(omega / 2)) / (radius * omega)
    return x * scale, y * scale


def _division(x: np.ndarray, y: np.ndarray, k: float) -> Plane:
    scale = 2 / (1 + np.sqrt(1 - 4 * k * (x * x + y * y)))
    return x * scale, y * scale


def _unified(x: np.ndarray, y: np.ndarray, alpha: float, beta: float) -> Plane:
    scale = 1 / (alpha * np.sqrt(beta * (x * x + y * y) + 1) + 1 - alpha)
    return x * scale, y * scale


def _tangential(x: np.ndarray, y: np.ndarray, p1: float, p2: float) -> Plane:
    return 2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y


_MODELS: dict[Model, Callable[..., Plane]] = {
    "opencv": _opencv,
    "fisheye": _fisheye,
    "thin_prism_fisheye": _thin_prism_fisheye,
    "rad_tan_fisheye": _rad_tan_fisheye,
    "fov": _fov,
    "division": _division,
    "unified": _unified,
}
