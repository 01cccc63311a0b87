"""Built-in shapes: +Z up, centred on their bounding box, whose longest side is 1. Texture coordinates are lengths."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.render.scene import Mesh

Triangles = Float[np.ndarray, "f 3 3"]
Point = Sequence[float] | Float[np.ndarray, "3"]
Outline = Sequence[tuple[float, float]]

ROUND_SIDES = 24
CREASE = math.radians(40)  # Faces that meet at a sharper angle keep their edge; others are shaded as one surface.


def _sheet(grid: Float[np.ndarray, "rows columns 3"]) -> Triangles:
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.concatenate([np.stack(corners, axis=2).reshape(-1, 3, 3) for corners in ((a, b, c), (a, c, d))])


def _lathe(profile: Outline, sides: int = ROUND_SIDES) -> Triangles:
    """Turn a line of (radius, height) about the vertical."""
    angles = 2 * np.pi * (np.arange(sides + 1) % sides + 0.5) / sides
    return _sheet(np.array([[(r * math.cos(a), r * math.sin(a), z) for r, z in profile] for a in angles]))


def _prism(outline: Outline, front: float, back: float) -> Triangles:
    """Extrude an outline of (x, z) along y. The whole outline must be in sight of its first point."""
    ends = np.array([[(x, y, z) for x, z in [*outline, outline[0]]] for y in (front, back)])
    fan = np.array([(0, corner, corner + 1) for corner in range(1, len(outline) - 1)])
    return np.concatenate([_sheet(ends), ends[0][fan], ends[1][fan[:, ::-1]]])


def _block(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float]) -> Triangles:
    return _prism([(x[0], z[0]), (x[1], z[0]), (x[1], z[1]), (x[0], z[1])], *y)


def _arc(radius: float, start: float, stop: float, steps: int, x: float = 0.0, z: float = 0.0) -> Outline:
    return [(x + radius * math.cos(a), z + radius * math.sin(a)) for a in np.linspace(start, stop, steps + 1)]


def _arch() -> Triangles:
    half: Outline = [(0.5, 0.9), (0.0, 0.9), *_arc(0.26, math.pi / 2, 0, 5, z=0.36), (0.26, 0.36), (0.5, 0.36)]
    right = np.concatenate([_prism(half, -0.22, 0.22), _block((0.26, 0.5), (-0.22, 0.22), (0, 0.36))])
    return np.concatenate([right, right * (-1, -1, 1)])


def _table() -> Triangles:
    legs = [_block(x, y, (0, 0.55)) for x in ((0, 0.17), (0.83, 1)) for y in ((0, 0.17), (0.58, 0.75))]
    return np.concatenate([_block((0, 1), (0, 0.75), (0.55, 0.75)), *legs])


def _standing(ring: Triangles) -> Triangles:
    return ring[..., [0, 2, 1]] * (1, -1, 1)


def _cup() -> Triangles:
    bowl = _lathe([(0, 0), (0.28, 0), (0.38, 0.8), (0.32, 0.8), (0.23, 0.08), (0, 0.08)])
    ring = _standing(_lathe(_arc(0.055, 0, 2 * math.pi, 6, x=0.22), sides=12))
    return np.concatenate([bowl, ring[ring[..., 0].mean(axis=1) > -0.05] + (0.35, 0, 0.42)])


_BUILDERS: dict[str, Callable[[], Triangles]] = {
    "box": lambda: _block((0, 1), (0, 0.7), (0, 0.75)),
    "sphere": lambda: _lathe(_arc(0.5, -math.pi / 2, math.pi / 2, 12)),
    "cylinder": lambda: _lathe([(0, 0), (0.33, 0), (0.33, 1), (0, 1)]),
    "cone": lambda: _lathe([(0, 0), (0.45, 0), (0, 1)]),
    "pyramid": lambda: _lathe([(0, 0), (0.7, 0), (0, 0.9)], sides=4),
    "wedge": lambda: _prism([(0, 0), (1, 0), (0, 0.8)], 0, 0.7),
    "torus": lambda: _standing(_lathe(_arc(0.16, 0, 2 * math.pi, 10, x=0.34), sides=20)),
    "ell": lambda: _prism([(0, 0), (0.9, 0), (0.9, 0.38), (0.38, 0.38), (0.38, 1), (0, 1)], 0, 0.5),
    "arch": _arch,
    "table": _table,
    "cup": _cup,
}
SHAPES = tuple(_BUILDERS)


@cache
def shape(name: str) -> Mesh:
    """One of `SHAPES`."""
    if name not in SHAPES:
        raise WhatwhereError(f"There is no shape {name!r}. The shapes are {', '.join(SHAPES)}.")
    triangles = _BUILDERS[name]().round(12)  # Corners that differ by rounding would leave pinholes.
    low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    return _mesh((triangles - (low + high) / 2) / (high - low).max())


def rectangle(corner: Point, right: Point, down: Point) -> Mesh:
    """A flat rectangle from its top-left corner and its two sides."""
    shares = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    sides = np.array([right, down])
    return Mesh(corner + shares @ sides, np.array([(0, 1, 2), (0, 2, 3)]), uv=shares * np.linalg.norm(sides, axis=1))


def _mesh(triangles: Triangles) -> Mesh:
    """Give each corner a creased normal, and texture coordinates from the box side that its face is nearest to."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    solid = areas > 1e-9
    triangles, normals = triangles[solid], normals[solid] / areas[solid, None]
    corners = triangles.reshape(-1, 3)
    corner_normals = normals.repeat(3, axis=0)
    _, places = np.unique(corners.round(6), axis=0, return_inverse=True)
    smooth = (places.reshape(-1, 1) == places.reshape(1, -1)) & (corner_normals @ corner_normals.T > math.cos(CREASE))
    means = smooth @ corner_normals
    uv_axes = np.array([(1, 2), (0, 2), (0, 1)])[np.abs(corner_normals).round(6).argmax(axis=1)]
    uv = np.take_along_axis(corners, uv_axes, axis=1) * (1, -1)
    faces = np.arange(len(corners)).reshape(-1, 3)
    return Mesh(corners, faces, uv=uv, normals=means / np.linalg.norm(means, axis=1, keepdims=True))
