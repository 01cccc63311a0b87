"""Colours the samples that a mesh won in the z-buffer.

Colour and shadow are read at every sample. What varies slowly (the light's angle, the mip level, which shadow maps
are near) is found once for each triangle in each pixel.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from numba import njit

from whatwhere.geometry.kernels import inner, kernel
from whatwhere.render.raster import Intrinsics, Vector, Window, blend, cross, dot, row, times
from whatwhere.render.shadows import ShadowMaps

SAMPLES = 3  # Per pixel and axis. It is odd, so that one sample lies at the pixel's centre.
SHADOW_LIFT = 1.0  # Shadow-map texels by which a point is lifted off its surface, which must not shade itself.


class Surface(NamedTuple):
    """One instance in the camera's frame. Values that the mesh lacks are empty arrays."""

    points: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"]
    first_id: int
    normals: Float[np.ndarray, "n 3"]
    colours: Float[np.ndarray, "n 3"]
    tint: Vector
    uv: Float[np.ndarray, "n 2"]  # In texels of the finest level.
    texels: UInt8[np.ndarray, "t 3"]
    texture_size: int


@inner
def _unit(a: Vector) -> Vector:
    return times(a, 1 / math.sqrt(dot(a, a) + 1e-30))


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _bilinear(texels: UInt8[np.ndarray, "t 3"], start: int, side: int, u: float, v: float) -> Vector:
    """Read the mip level that begins at `start`, at a position in its own texels."""
    left, top = math.floor(u - 0.5), math.floor(v - 0.5)
    s, t = u - 0.5 - left, v - 0.5 - top
    x0, x1 = left & (side - 1), (left + 1) & (side - 1)
    y0, y1 = start + (top & (side - 1)) * side, start + ((top + 1) & (side - 1)) * side
    a, b, c, d = (np.uint64(y0 + x0), np.uint64(y0 + x1), np.uint64(y1 + x0), np.uint64(y1 + x1))
    wa, wb, wc, wd = (1 - s) * (1 - t), s * (1 - t), (1 - s) * t, s * t
    return (
        wa * texels[a, 0] + wb * texels[b, 0] + wc * texels[c, 0] + wd * texels[d, 0],
        wa * texels[a, 1] + wb * texels[b, 1] + wc * texels[c, 1] + wd * texels[d, 1],
        wa * texels[a, 2] + wb * texels[b, 2] + wc * texels[c, 2] + wd * texels[d, 2],
    )


@inner
def _mip_level(size: int, footprint_squared: float) -> tuple[int, int]:
    """The start and side of the coarsest level whose texels are no longer than a sample's footprint."""
    start, side = 0, size
    while footprint_squared >= 4 and side > 1:
        start, side, footprint_squared = (start + side * side, side // 2, footprint_squared / 4)
    return start, side


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _in_view(T_view_camera: Float[np.ndarray, "views 4 4"], view: int, point: Vector) -> Vector:
    T, (x, y, z) = T_view_camera, point
    return (
        T[view, 0, 0] * x + T[view, 0, 1] * y + T[view, 0, 2] * z + T[view, 0, 3],
        T[view, 1, 0] * x + T[view, 1, 1] * y + T[view, 1, 2] * z + T[view, 1, 3],
        T[view, 2, 0] * x + T[view, 2, 1] * y + T[view, 2, 2] * z + T[view, 2, 3],
    )


@kernel
def shade(
    surface: Surface,
    window: Window,
    intrinsics: Intrinsics,
    nearness: Float[np.ndarray, "samples_h samples_w"],
    triangles: Int[np.ndarray, "samples_h samples_w"],
    light: Vector,
    ambient: float,
    diffuse: float,
    shadows: ShadowMaps,
    image: Float[np.ndarray, "h w 4"],
) -> None:
    """Add the surface's share of each pixel's colour and coverage to `image`."""
    points, faces, first_id, normals, colours, tint, uv, texels, texture_size = surface
    T_view_camera, focals, shadow_nearness = shadows
    fx, fy, cx, cy = intrinsics
    step_x, step_y = 1 / fx, 1 / fy
    map_size = shadow_nearness.shape[1]
    near_views, lifts = np.empty(len(focals), np.int64), np.empty(len(focals))
    zero = (0.0, 0.0, 0.0)
    # Dotted with a ray, each of these planes gives a value over z: three corner weights, 1, u and v.
    plane_a = plane_b = plane_c = plane_one = plane_u = plane_v = facing = zero
    loaded, i, j, k = -1, 0, 0, 0
    start, side, shrink, direct, near_count = 0, 1, 1.0, 0.0, 0
    for pixel_y in range(window[1] // SAMPLES, (window[3] + SAMPLES - 1) // SAMPLES):
        for pixel_x in range(window[0] // SAMPLES, (window[2] + SAMPLES - 1) // SAMPLES):
            prepared, covered, red, green, blue = -1, 0, 0.0, 0.0, 0.0
            for y in range(pixel_y * SAMPLES, (pixel_y + 1) * SAMPLES):
                for x in range(pixel_x * SAMPLES, (pixel_x + 1) * SAMPLES):
                    face = triangles[np.uint64(y), np.uint64(x)] - first_id
                    if face < 0 or face >= len(faces):
                        continue
                    z = 1 / nearness[np.uint64(y), np.uint64(x)]
                    point = ((x + 0.5 - cx) * step_x * z, (y + 0.5 - cy) * step_y * z, float(z))

                    if face != loaded:
                        loaded, i, j, k = face, faces[face, 0], faces[face, 1], faces[face, 2]
                        a, b, c = row(points, i), row(points, j), row(points, k)
                        scale = 1 / dot(a, cross(b, c))
                        plane_a, plane_b = times(cross(b, c), scale), times(cross(c, a), scale)
                        plane_c = times(cross(a, b), scale)
                        plane_one = blend((1.0, 1.0, 1.0), plane_a, plane_b, plane_c)
                        facing = times(_unit(plane_one), -1.0)  # The normal on the side that the camera sees.
                        if len(uv):
                            plane_u = blend((uv[i, 0], uv[j, 0], uv[k, 0]), plane_a, plane_b, plane_c)
                            plane_v = blend((uv[i, 1], uv[j, 1], uv[k, 1]), plane_a, plane_b, plane_c)
                    u, v = dot(plane_u, point), dot(plane_v, point)

                    if face != prepared:
                        prepared = face
                        normal = facing
                        if len(normals):
                            weights = dot(plane_a, point), dot(plane_b, point), dot(plane_c, point)
                            normal = _unit(blend(weights, row(normals, i), row(normals, j), row(normals, k)))
                            normal = times(normal, math.copysign(1.0, dot(normal, facing)))
                        to_light = _unit((light[0] - point[0], light[1] - point[1], light[2] - point[2]))
                        direct = diffuse * max(dot(normal, to_light), 0.0)
                        if len(uv):
                            along_x = (plane_u[0] - u * plane_one[0]) ** 2 + (plane_v[0] - v * plane_one[0]) ** 2
                            along_y = (plane_u[1] - u * plane_one[1]) ** 2 + (plane_v[1] - v * plane_one[1]) ** 2
                            footprint_squared = z * z * max(along_x * step_x**2, along_y * step_y**2)
                            start, side = _mip_level(texture_size, footprint_squared)
                            shrink = side / texture_size
                        # The pixel's other samples lie within about `reach` of this one, on the same triangle.
                        reach = 2 * SAMPLES * max(step_x, step_y) * z * dot(point, point) ** 0.5
                        reach *= abs(dot(plane_one, facing))
                        near_count = 0
                        for view in range(len(focals) if direct > 0 else 0):
                            seen = _in_view(T_view_camera, view, point)
                            if max(abs(seen[0]), abs(seen[1])) - reach < seen[2] * map_size / 2 / focals[view]:
                                near_views[near_count] = view
                                lifts[near_count] = SHADOW_LIFT * abs(seen[2]) / focals[view]
                                near_count += 1

                    brightness = ambient + direct
                    for slot in range(near_count):
                        view = near_views[slot]
                        seen = _in_view(T_view_camera, view, blend((1.0, lifts[slot], 0.0), point, facing, zero))
                        if seen[2] > 0:
                            map_x = focals[view] * seen[0] / seen[2] + map_size / 2
                            map_y = focals[view] * seen[1] / seen[2] + map_size / 2
                            inside = 0 <= map_x < map_size and 0 <= map_y < map_size
                            if inside and shadow_nearness[view, int(map_y), int(map_x)] * seen[2] > 1:
                                brightness = ambient
                    albedo = tint
                    if len(colours):
                        weights = dot(plane_a, point), dot(plane_b, point), dot(plane_c, point)
                        paint = blend(weights, row(colours, i), row(colours, j), row(colours, k))
                        albedo = tint[0] * paint[0], tint[1] * paint[1], tint[2] * paint[2]
                    texel = _bilinear(texels, start, side, u * shrink, v * shrink) if len(uv) else (255.0, 255.0, 255.0)
                    red += brightness * albedo[0] * texel[0]
                    green += brightness * albedo[1] * texel[1]
                    blue += brightness * albedo[2] * texel[2]
                    covered += 1
            if covered:
                image[pixel_y, pixel_x, 0] += red / (255 * SAMPLES**2)
                image[pixel_y, pixel_x, 1] += green / (255 * SAMPLES**2)
                image[pixel_y, pixel_x, 2] += blue / (255 * SAMPLES**2)
                image[pixel_y, pixel_x, 3] += covered / SAMPLES**2
