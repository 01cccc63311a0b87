"""The z-buffer: which triangle each sample's ray meets first, and how far away.

Triangles are tested in homogeneous coordinates. The ray r = (x, y, 1) passes through the triangle (a, b, c) when
r.(b x c), r.(c x a) and r.(a x b) all have the sign of det(a, b, c), and their sum over that determinant is 1 / z.
So a triangle that crosses the camera's plane needs no cutting, and neighbours compute their shared edge to the
same bit, which leaves no cracks.
"""

import math

import numpy as np
from jaxtyping import Float, Int
from numba import njit

Vector = tuple[float, float, float]
Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy, in samples
Window = tuple[int, int, int, int]  # left, top, right, bottom; the last two are exclusive


@njit(nogil=True, cache=True, inline="always")
def row(array: Float[np.ndarray, "n 3"], index: int) -> Vector:
    """One row as a tuple, which stays in registers."""
    return array[index, 0], array[index, 1], array[index, 2]


@njit(nogil=True, cache=True)
def dot(a: Vector, b: Vector) -> float:
    """The scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(nogil=True, cache=True)
def cross(a: Vector, b: Vector) -> Vector:
    """The vector product."""
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


@njit(nogil=True, cache=True)
def times(a: Vector, factor: float) -> Vector:
    """A vector times a number."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@njit(nogil=True, cache=True)
def blend(weights: Vector, a: Vector, b: Vector, c: Vector) -> Vector:
    """The weighted sum of three vectors."""
    return (dot(weights, (a[0], b[0], c[0])), dot(weights, (a[1], b[1], c[1])), dot(weights, (a[2], b[2], c[2])))


@njit(nogil=True, cache=True)
def transformed(points: Float[np.ndarray, "n 3"], T: Float[np.ndarray, "4 4"]) -> Float[np.ndarray, "n 3"]:
    """Points under a rigid transform. BLAS would start threads of its own for this."""
    result = np.empty_like(points)
    for index in range(len(points)):
        for axis in range(3):
            result[index, axis] = dot(row(T, axis), row(points, index)) + T[axis, 3]
    return result


@njit(nogil=True, cache=True, error_model="numpy")
def _span(a: float, b: float, c: float, count: int) -> tuple[int, int]:
    """The samples whose centres lie among three image coordinates, allowing for rounding."""
    low, high = min(a, b, c) - 0.5 - 1e-6, max(a, b, c) - 0.5 + 1e-6
    return math.ceil(min(max(low, 0.0), count)), math.floor(max(min(high, count - 1.0), -1.0)) + 1


@njit(nogil=True, cache=True, error_model="numpy")
def rasterise(
    points: Float[np.ndarray, "n 3"],
    faces: Int[np.ndarray, "f 3"],
    intrinsics: Intrinsics,
    near: float,
    first_id: int,
    nearness: Float[np.ndarray, "h w"],
    triangles: Int[np.ndarray, "h w"],
) -> Window:
    """Draw triangles, given in the camera's frame, and return a window that holds all that was drawn.

    `nearness` is 1 / z, 0 where nothing is drawn. `triangles` gets `first_id` plus the index of the face.
    """
    fx, fy, cx, cy = intrinsics
    height, width = nearness.shape
    rays_x = (np.arange(width) + 0.5 - cx) / fx
    limit = 1 / near
    window = (width, height, 0, 0)
    for face in range(len(faces)):
        a, b, c = (row(points, faces[face, 0]), row(points, faces[face, 1]), row(points, faces[face, 2]))
        if max(a[2], b[2], c[2]) < near:
            continue
        left, top, right, bottom = 0, 0, width, height
        if min(a[2], b[2], c[2]) >= near:
            left, right = _span(fx * a[0] / a[2] + cx, fx * b[0] / b[2] + cx, fx * c[0] / c[2] + cx, width)
            top, bottom = _span(fy * a[1] / a[2] + cy, fy * b[1] / b[2] + cy, fy * c[1] / c[2] + cy, height)
        if left >= right or top >= bottom:
            continue
        determinant = dot(a, cross(b, c))
        if determinant == 0:
            continue
        sign = math.copysign(1.0, determinant)
        edges = (times(cross(b, c), sign), times(cross(c, a), sign), times(cross(a, b), sign))
        slopes = edges[0][0], edges[1][0], edges[2][0]
        scale = sign / determinant
        for y in range(top, bottom):
            ray = 0.0, (y + 0.5 - cy) / fy, 1.0
            offsets = dot(edges[0], ray), dot(edges[1], ray), dot(edges[2], ray)
            # Narrow the row to where the edges cross it. The exact test follows.
            low, high = float(left), float(right)
            for edge in range(3):
                crossing = cx - fx * offsets[edge] / slopes[edge]
                if slopes[edge] > 0:
                    low = max(low, crossing - 1)
                elif slopes[edge] < 0:
                    high = min(high, crossing + 1)
                elif offsets[edge] < 0:
                    high = -1.0
            if low >= high:
                continue
            start, stop = int(low), int(high)
            window = (min(window[0], start), min(window[1], y), max(window[2], stop), max(window[3], y + 1))
            # Unsigned indices and no branches let this loop be vectorised.
            for x in range(np.uint64(start), np.uint64(stop)):
                e0 = slopes[0] * rays_x[x] + offsets[0]
                e1 = slopes[1] * rays_x[x] + offsets[1]
                e2 = slopes[2] * rays_x[x] + offsets[2]
                value = np.float32((e0 + e1 + e2) * scale)
                hit = (e0 >= 0) & (e1 >= 0) & (e2 >= 0) & (value > nearness[y, x]) & (value <= limit)
                nearness[y, x] = value if hit else nearness[y, x]
                triangles[y, x] = first_id + face if hit else triangles[y, x]
    return window
