"""The column's decoder: its surfels, seen from a pose, as a small anti-aliased image.

A surfel adds its projected area to the pixels under its footprint. Over a surface that faces the camera these sums
are each pixel's coverage, so silhouettes move smoothly with the pose and can be fitted to a fraction of a pixel.
"""

import math
from typing import Any

import numpy as np
from jaxtyping import Float32, Float64, Int64, UInt8

from whatwhere.geometry.kernels import inner, kernel

Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy
Paint = tuple[UInt8[np.ndarray, "palettes n 4"], Int64[np.ndarray, "k"], Float32[np.ndarray, "k"]]
Shape = tuple[Float32[np.ndarray, "3 n"], Float32[np.ndarray, "3 n"], float]  # Points, areas and their spacing.

COVERAGE, COLOUR, NORMAL, DEPTH = 0, 1, 4, 7  # Where each begins among a drawing's channels.
FOOTPRINT = 1.25  # In spacings. Overlap hides the unevenness of the surfels.
LAYER_PIXELS = 2.5  # A surfel this far behind a pixel's nearest one, in pixel widths, is on another surface.
f32: Any = np.float32  # In compiled code it is as good as a float.


@inner
def _projected(shape: Shape, T: Float64[np.ndarray, "4 4"], intrinsics: Intrinsics, width: int, height: int) -> tuple:
    """Every surfel's pixel position, depth and area in pixels; and the indices of those that show."""
    points, areas, spacing = shape
    fx, fy, cx, cy = f32(intrinsics[0]), f32(intrinsics[1]), f32(intrinsics[2]), f32(intrinsics[3])
    r00, r01, r02, tx = f32(T[0, 0]), f32(T[0, 1]), f32(T[0, 2]), f32(T[0, 3])
    r10, r11, r12, ty = f32(T[1, 0]), f32(T[1, 1]), f32(T[1, 2]), f32(T[1, 3])
    r20, r21, r22, tz = f32(T[2, 0]), f32(T[2, 1]), f32(T[2, 2]), f32(T[2, 3])
    eye_x, eye_y = -(r00 * tx + r10 * ty + r20 * tz), -(r01 * tx + r11 * ty + r21 * tz)
    eye_z = -(r02 * tx + r12 * ty + r22 * tz)
    count, near = points.shape[1], f32(4 * spacing)
    us, vs, zs, ws = np.empty(count, f32), np.empty(count, f32), np.empty(count, f32), np.empty(count, f32)
    for i in range(count):
        x, y, z = points[0, i], points[1, i], points[2, i]
        depth = r20 * x + r21 * y + r22 * z + tz
        nearness = f32(1) / max(depth, near)
        u = fx * (r00 * x + r01 * y + r02 * z + tx) * nearness + cx
        v = fy * (r10 * x + r11 * y + r12 * z + ty) * nearness + cy
        facing = areas[0, i] * (eye_x - x) + areas[1, i] * (eye_y - y) + areas[2, i] * (eye_z - z)
        inside = (depth > near) & (u > f32(-2)) & (u < f32(width + 2)) & (v > f32(-2)) & (v < f32(height + 2))
        us[i], vs[i], zs[i] = u, v, depth
        ws[i] = facing * fx * fy * nearness * nearness * nearness if inside else f32(0)
    shown, found = np.empty(count + 1, np.uint32), 0
    for i in range(count):
        shown[found] = i
        found += ws[i] > 0
    return us, vs, zs, ws, shown[:found]


@kernel
def splat(
    shape: Shape, paint: Paint, T: Float64[np.ndarray, "4 4"], intrinsics: Intrinsics, width: int, height: int
) -> Float32[np.ndarray, "h w 8"]:
    """Coverage; and, where it is not zero, the colour, the normal in the camera's frame, and depth.

    `T` is `T_camera_surfels`. The colour blends the chosen palettes by their weights and their own fourth channel.
    """
    areas, spacing = shape[1], shape[2]
    palettes, chosen, shares = paint
    us, vs, zs, ws, shown = _projected(shape, T, intrinsics, width, height)
    reach, behind = f32(0.5 * FOOTPRINT * spacing * intrinsics[0]), f32(1 + LAYER_PIXELS / intrinsics[0])
    nearest = np.full((height, width), np.inf, f32)
    for i in shown:
        half = f32(0.7) * reach / zs[i]
        for v in (vs[i] - half, vs[i] + half):
            for u in (us[i] - half, us[i] + half):
                at = np.uint32(min(max(v, f32(0)), f32(height - 1))), np.uint32(min(max(u, f32(0)), f32(width - 1)))
                nearest[at] = min(nearest[at], zs[i])

    layers = np.zeros((height, width, 2, 8), f32)
    for i in shown:
        red = green = blue = total = f32(0)
        for k in range(len(chosen)):
            palette = np.uint64(chosen[k])
            share = shares[k] * f32(palettes[palette, i, 3])
            red += share * f32(palettes[palette, i, 0])
            green += share * f32(palettes[palette, i, 1])
            blue += share * f32(palettes[palette, i, 2])
            total += share
        scale = f32(1) / (f32(255) * total + f32(1e-20))
        red, green, blue = red * scale, green * scale, blue * scale
        nx, ny, nz = areas[0, i], areas[1, i], areas[2, i]
        scale = f32(1) / math.sqrt(nx * nx + ny * ny + nz * nz)
        nx, ny, nz = nx * scale, ny * scale, nz * scale
        u, v, z = us[i], vs[i], zs[i]
        half = reach / z
        density, front = ws[i] / (f32(4) * half * half), (z - f32(2 * spacing)) / behind
        left, right = max(u - half, f32(0)), min(u + half, f32(width - 1e-3))
        top, bottom = max(v - half, f32(0)), min(v + half, f32(height - 1e-3))
        if left >= right or top >= bottom:
            continue
        for y in range(np.uint32(top), np.uint32(bottom) + np.uint32(1)):
            tall = density * (min(bottom, f32(y) + f32(1)) - max(top, f32(y)))
            for x in range(np.uint32(left), np.uint32(right) + np.uint32(1)):
                weight = tall * (min(right, f32(x) + f32(1)) - max(left, f32(x)))
                layer = np.uint32(front > nearest[y, x])
                layers[y, x, layer, 0] += weight
                layers[y, x, layer, 1] += weight * red
                layers[y, x, layer, 2] += weight * green
                layers[y, x, layer, 3] += weight * blue
                layers[y, x, layer, 4] += weight * nx
                layers[y, x, layer, 5] += weight * ny
                layers[y, x, layer, 6] += weight * nz
                layers[y, x, layer, 7] += weight * z
    return _composited(layers, T)


@inner
def _composited(layers: Float32[np.ndarray, "h w 2 8"], T: Float64[np.ndarray, "4 4"]) -> Float32[np.ndarray, "h w 8"]:
    """The near layer over the far one."""
    height, width = layers.shape[:2]
    image = np.zeros((height, width, 8), f32)
    for y in range(height):
        for x in range(width):
            near, far = layers[y, x, 0, 0], layers[y, x, 1, 0]
            if near + far < 1e-4:
                continue
            cover = min(near * f32(1.15), f32(1))
            shown = min(far, f32(1) - cover)
            a, b = cover / (near + f32(1e-12)) / (cover + shown), shown / (far + f32(1e-12)) / (cover + shown)
            for channel in range(1, 8):
                image[y, x, channel] = a * layers[y, x, 0, channel] + b * layers[y, x, 1, channel]
            nx, ny, nz = image[y, x, NORMAL], image[y, x, NORMAL + 1], image[y, x, NORMAL + 2]
            for axis in range(3):
                image[y, x, NORMAL + axis] = T[axis, 0] * nx + T[axis, 1] * ny + T[axis, 2] * nz
            # Among covered neighbours, a sum short of 1 is only the unevenness of the surfels.
            least = near + far
            for j, i in (
                (max(y - 1, 0), x),
                (min(y + 1, height - 1), x),
                (y, max(x - 1, 0)),
                (y, min(x + 1, width - 1)),
            ):
                least = min(least, layers[j, i, 0, 0] + layers[j, i, 1, 0])
            image[y, x, COVERAGE] = 1 if least > 0.55 else min(near + far, f32(1))
    return image
