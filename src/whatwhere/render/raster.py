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

NARROW = 8  # In a box of no more samples across, testing them all is quicker than finding where the edges cross.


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
def _span(place: float, count: int) -> tuple[int, int]:
    """The first sample whose centre is not before an image coordinate and the first after it, allowing for rounding."""
    low, high = place - 0.5 - 1e-6, place - 0.5 + 1e-6
    return math.ceil(min(max(low, 0.0), count)), math.floor(max(min(high, count - 1.0), -1.0)) + 1


@njit(nogil=True, cache=True, error_model="numpy")
def _boxes(
    points: Float[np.ndarray, "n 3"],
    faces: Int[np.ndarray, "f 3"],
    intrinsics: Intrinsics,
    near: float,
    width: int,
    height: int,
) -> Int[np.ndarray, "kept 5"]:
    """Each face that may cover a sample, and the window round it. Most faces of a dense mesh fall between samples."""
    fx, fy, cx, cy = intrinsics
    corners = np.empty((len(points), 4), np.int32)
    for n in range(len(points)):
        x, y, z = row(points, n)
        corners[n, 0], corners[n, 2] = _span(fx * x / z + cx, width) if z >= near else (0, width)
        corners[n, 1], corners[n, 3] = _span(fy * y / z + cy, height) if z >= near else (0, height)
    boxes, kept = np.empty((len(faces), 5), np.int32), 0
    for face in range(len(faces)):
        i, j, k = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        left, top = min(corners[i, 0], corners[j, 0], corners[k, 0]), min(corners[i, 1], corners[j, 1], corners[k, 1])
        right = max(corners[i, 2], corners[j, 2], corners[k, 2])
        bottom = max(corners[i, 3], corners[j, 3], corners[k, 3])
        boxes[kept, 0], boxes[kept, 1], boxes[kept, 2], boxes[kept, 3], boxes[kept, 4] = face, left, top, right, bottom
        kept += (left < right) & (top < bottom)  # A branch here could not be predicted.
    return boxes[:kept]


@njit(nogil=True, cache=True, error_model="numpy", forceinline=True)
def _draw(
    x: int,
    y: int,
    rays_x: Float[np.ndarray, " w"],
    slopes: Vector,
    offsets: Vector,
    scale: float,
    limit: float,
    triangle: int,
    nearness: Float[np.ndarray, "h w"],
    triangles: Int[np.ndarray, "h w"],
) -> None:
    """Test one sample. Unsigned indices and no branches let a loop over it be vectorised."""
    e0 = slopes[0] * rays_x[x] + offsets[0]
    e1 = slopes[1] * rays_x[x] + offsets[1]
    e2 = slopes[2] * rays_x[x] + offsets[2]
    value = np.float32((e0 + e1 + e2) * scale)
    hit = (e0 >= 0) & (e1 >= 0) & (e2 >= 0) & (value > nearness[y, x]) & (value <= limit)
    # On the bits, because the compiler makes a branch of a choice between floats, and `value` may not be finite.
    old, new = np.float32(nearness[y, x]).view(np.int32), value.view(np.int32)
    nearness[y, x] = np.int32(old + (new - old) * hit).view(np.float32)
    triangles[y, x] += (triangle - triangles[y, x]) * hit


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
    rays_x, rays_y = (np.arange(width) + 0.5 - cx) / fx, (np.arange(height) + 0.5 - cy) / fy
    limit = 1 / near
    window = (width, height, 0, 0)
    boxes = _boxes(points, faces, intrinsics, near, width, height)
    for n in range(len(boxes)):
        face, left, top, right, bottom = boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3], boxes[n, 4]
        a, b, c = (row(points, faces[face, 0]), row(points, faces[face, 1]), row(points, faces[face, 2]))
        determinant = dot(a, cross(b, c))
        if determinant == 0 or max(a[2], b[2], c[2]) < near:
            continue
        sign = math.copysign(1.0, determinant)
        edges = (times(cross(b, c), sign), times(cross(c, a), sign), times(cross(a, b), sign))
        slopes = edges[0][0], edges[1][0], edges[2][0]
        scale = sign / determinant
        if right - left <= NARROW:
            window = (min(window[0], left), min(window[1], top), max(window[2], right), max(window[3], bottom))
            column, line = left, top
            for _ in range((right - left) * (bottom - top)):  # One loop has one end to mispredict.
                x, y = np.uint64(column), np.uint64(line)
                ray = 0.0, rays_y[y], 1.0
                offsets = dot(edges[0], ray), dot(edges[1], ray), dot(edges[2], ray)
                _draw(x, y, rays_x, slopes, offsets, scale, limit, first_id + face, nearness, triangles)  # type: ignore[arg-type]
                wraps = column + 1 == right
                column, line = column + 1 - wraps * (right - left), line + wraps
            continue
        for y in range(np.uint64(top), np.uint64(bottom)):  # type: ignore[assignment]
            ray = 0.0, rays_y[y], 1.0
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
            window = (min(window[0], start), min(window[1], top), max(window[2], stop), max(window[3], bottom))
            for x in range(np.uint64(start), np.uint64(stop)):  # type: ignore[assignment]
                _draw(x, y, rays_x, slopes, offsets, scale, limit, first_id + face, nearness, triangles)  # type: ignore[arg-type]
    return window
