"""Built-in objects of household size, in metres, with +Z up and the origin at the centre of the bounding box."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import unit
from whatwhere.render.patterns import pattern
from whatwhere.render.scene import Colour, Instance, Material, Mesh, bounds
from whatwhere.render.shapes import shape
from whatwhere.render.texture import Texture

Point = tuple[float, float, float]

TWINS = ("tea-box", "coffee-box")
"""Alike but for the label on the side that faces `LABEL_SIDE`."""
LABEL_SIDE = (1.0, 0.0, 0.0)

RED, ORANGE, YELLOW, GREEN = (0.8, 0.14, 0.12), (0.96, 0.45, 0.1), (0.95, 0.8, 0.2), (0.15, 0.6, 0.25)
TEAL, BLUE, PURPLE, PINK = (0.1, 0.55, 0.6), (0.15, 0.28, 0.75), (0.45, 0.2, 0.6), (0.95, 0.6, 0.7)
BROWN, TAN, SLATE, WHITE = (0.42, 0.25, 0.13), (0.8, 0.62, 0.4), (0.27, 0.3, 0.35), (0.93, 0.92, 0.88)


def _print(name: str, colours: Sequence[Colour], metres: float) -> Material:
    """A pattern that spans `metres`, with `colours` in place of its own from dark to light."""
    value = pattern(name, np.random.default_rng(0)).max(axis=-1)
    stops = np.linspace(value.min(), value.max(), len(colours))
    image = np.stack([np.interp(value, stops, channel) for channel in zip(*colours, strict=True)], axis=-1)
    return Material(texture=Texture.from_image((255 * image).round().astype(np.uint8)), uv_scale=1 / metres)


def _piece(name: str, size: Point, material: Material, centre: Point = (0.0, 0.0, 0.0)) -> Instance:
    """A shape stretched to `size`. Each face takes the texture along its nearest axis, and no two sides match."""
    mesh = shape(name)
    assert mesh.normals is not None
    stretch = size / np.ptp(mesh.vertices, axis=0)
    vertices = mesh.vertices * stretch + centre
    corners = vertices[mesh.faces]
    facing = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).repeat(3, axis=0)
    axis = np.abs(unit(facing)).round(6).argmax(axis=1)
    uv = np.take_along_axis(vertices, np.array([(1, 2), (0, 2), (0, 1)])[axis], axis=1)
    side = 2 * axis + (facing[np.arange(len(axis)), axis] > 0)
    uv += np.outer(side, (0.37, 0.21)) / material.uv_scale
    return Instance(Mesh(vertices, mesh.faces, uv, normals=unit(mesh.normals / stretch)), material=material)


def _box(label: Material) -> list[Instance]:
    """The label is sunk in a frame, which hides it from a grazing view."""
    card, rim = _print("cells", (BROWN, TAN, WHITE), 0.25), Material(SLATE)
    return [
        _piece("box", (0.11, 0.08, 0.09), card),
        _piece("box", (0.002, 0.06, 0.07), label, (0.055, 0, 0)),
        *(_piece("box", (0.012, 0.01, 0.07), rim, (0.061, y, 0)) for y in (-0.035, 0.035)),
        *(_piece("box", (0.012, 0.08, 0.01), rim, (0.061, 0, z)) for z in (-0.04, 0.04)),
    ]


def _cone() -> list[Instance]:
    """Banded by height, so that it looks the same after any turn about +Z."""
    bands = (255 * np.array([ORANGE, WHITE, ORANGE, ORANGE])).astype(np.uint8).repeat(64, axis=0)[:, None]
    cone = _piece("cone", (0.08, 0.08, 0.13), Material(texture=Texture.from_image(bands), uv_scale=1 / 0.13))
    cone = replace(cone, mesh=replace(cone.mesh, uv=cone.mesh.vertices[:, 1:] * (0, 1) + 0.05))
    return [cone, _piece("cylinder", (0.11, 0.11, 0.012), Material(SLATE), (0, 0, -0.07))]


_BUILDERS: dict[str, Callable[[], list[Instance]]] = {
    "tea-box": lambda: _box(_print("dots", (GREEN, YELLOW), 0.12)),
    "coffee-box": lambda: _box(_print("zigzag", (RED, WHITE), 0.12)),
    "mug": lambda: [_piece("cup", (0.12, 0.09, 0.095), _print("dots", (BLUE, WHITE), 0.16))],
    "can": lambda: [
        _piece("cylinder", (0.07, 0.07, 0.1), _print("blotches", (RED, YELLOW, RED), 0.2)),
        _piece("cylinder", (0.074, 0.074, 0.016), Material(WHITE), (0, 0, 0.056)),
    ],
    "ball": lambda: [_piece("sphere", (0.08, 0.08, 0.08), _print("cells", (PURPLE, PINK, WHITE), 0.2))],
    "house": lambda: [
        _piece("box", (0.1, 0.08, 0.06), _print("bricks", (RED, ORANGE, WHITE), 0.12)),
        _piece("pyramid", (0.12, 0.1, 0.05), Material(TEAL), (0, 0, 0.055)),
        _piece("box", (0.016, 0.016, 0.04), Material(YELLOW), (0.03, 0.015, 0.06)),
        _piece("box", (0.024, 0.004, 0.04), Material(BLUE), (-0.02, -0.04, -0.009)),
    ],
    "bookend": lambda: [_piece("ell", (0.1, 0.07, 0.14), _print("blotches", (SLATE, GREEN, YELLOW), 0.3))],
    "cone": _cone,
}
OBJECTS = tuple(_BUILDERS)


@cache
def built_in_object(name: str) -> tuple[Instance, ...]:
    """One of `OBJECTS`, as parts at the identity pose."""
    if name not in OBJECTS:
        raise WhatwhereError(f"There is no built-in object {name!r}. The objects are {', '.join(OBJECTS)}.")
    parts = _BUILDERS[name]()
    centre = bounds(parts).mean(axis=0)
    return tuple(replace(part, mesh=replace(part.mesh, vertices=part.mesh.vertices - centre)) for part in parts)
