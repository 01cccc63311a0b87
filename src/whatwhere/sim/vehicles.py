"""Built-in vehicles, in metres. They face +X, and the origin is on the road under their middle."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.render.scene import Colour, Mesh, joined
from whatwhere.render.shapes import shape

Span = tuple[float, float]

PAINTS: dict[str, Colour] = {
    "white": (0.92, 0.92, 0.9),
    "silver": (0.68, 0.7, 0.73),
    "graphite": (0.3, 0.31, 0.34),
    "black": (0.1, 0.1, 0.12),
    "red": (0.78, 0.13, 0.12),
    "maroon": (0.42, 0.1, 0.16),
    "orange": (0.93, 0.48, 0.12),
    "yellow": (0.93, 0.8, 0.18),
    "green": (0.16, 0.5, 0.28),
    "teal": (0.15, 0.6, 0.66),
    "blue": (0.14, 0.26, 0.68),
    "sand": (0.75, 0.66, 0.5),
}
GLASS, TYRE, HUB, CARGO = (0.16, 0.22, 0.28), (0.07, 0.07, 0.07), (0.72, 0.72, 0.74), (0.84, 0.83, 0.78)
HEAD_LAMP, TAIL_LAMP = (1.0, 0.97, 0.8), (0.9, 0.1, 0.08)
PROUD = 0.02  # How far trim stands out from the body.
ROOF, PILLAR, TYRE_WIDTH = 0.1, 0.14, 0.26
PANE = 1.3  # About the length of a side window.


@dataclass(frozen=True)
class Build:
    """The measures of one kind of vehicle. Spans are along x."""

    length: float
    width: float
    wheel: float
    """The radius."""
    waist: float
    """The height at which the windows start."""
    height: float
    cabin: Span
    roof: Span
    load: tuple[Span, float] | None = None
    """A box behind the cabin, and its height."""
    painted_load: bool = True


BUILDS = {
    "saloon": Build(4.6, 1.8, 0.33, 0.92, 1.45, (-1.6, 1.1), (-1.0, 0.4)),
    "hatchback": Build(3.8, 1.7, 0.3, 0.9, 1.5, (-1.85, 1.0), (-1.5, 0.3)),
    "coupe": Build(4.3, 1.85, 0.33, 0.8, 1.25, (-1.8, 0.7), (-0.7, 0.0)),
    "pickup": Build(5.1, 1.9, 0.42, 1.15, 1.85, (-0.6, 1.3), (-0.5, 0.8)),
    "van": Build(5.0, 1.95, 0.35, 1.2, 2.1, (0.4, 1.9), (0.4, 1.3), ((-2.5, 0.4), 2.1)),
    "lorry": Build(6.0, 2.2, 0.48, 1.45, 2.4, (1.5, 3.0), (1.5, 2.75), ((-3.0, 1.3), 2.9), painted_load=False),
    "bus": Build(7.0, 2.3, 0.46, 1.4, 2.6, (-3.5, 3.5), (-3.45, 3.3)),
}


@cache
def vehicle(kind: str, paint: str) -> Mesh:
    """One of `BUILDS` in one of `PAINTS`, as one mesh with vertex colours."""
    if kind not in BUILDS or paint not in PAINTS:
        raise WhatwhereError(
            f"There is no {paint} {kind}. The kinds are {', '.join(BUILDS)}, and the paints {', '.join(PAINTS)}."
        )
    build, colour = BUILDS[kind], PAINTS[paint]
    end, side, floor, eaves = build.length / 2, build.width / 2, 0.7 * build.wheel, build.height - ROOF
    across, inner = (-side, side), (-side + PILLAR, side - PILLAR)
    pieces = [
        _block((-end, end), across, (floor, build.waist), colour),
        _block(build.cabin, inner, (build.waist, eaves), GLASS, top=build.roof),
        _block(build.roof, inner, (eaves, build.height), colour),
        _block((-end - PROUD, end + PROUD), inner, (floor, floor + 0.18), TYRE),
    ]
    pillars = round((build.cabin[1] - build.cabin[0]) / PANE) + 1
    feet, heads = (np.linspace(a - PROUD, b + PROUD - PILLAR, pillars) for a, b in (build.cabin, build.roof))
    for sign in (-1, 1):
        edge = (sign * (inner[1] - PILLAR), sign * (inner[1] + PROUD))
        for foot, head in zip(feet, heads, strict=True):
            pieces.append(_block((foot, foot + PILLAR), edge, (build.waist, eaves), colour, top=(head, head + PILLAR)))
        lamps, height = (sign * (side - 0.45), sign * (side + PROUD)), (build.waist - 0.3, build.waist - 0.1)
        pieces.append(_block((end - 0.15, end + PROUD), lamps, height, HEAD_LAMP))
        pieces.append(_block((-end - PROUD, 0.15 - end), lamps, height, TAIL_LAMP))
        for x in (-0.62 * end, 0.62 * end):
            centre = (x, sign * (side + PROUD - TYRE_WIDTH / 2), build.wheel)
            pieces.append(_disc(centre, build.wheel, TYRE_WIDTH, TYRE))
            pieces.append(_disc(centre, 0.55 * build.wheel, TYRE_WIDTH + PROUD, HUB))
    if build.load is not None:
        pieces.append(
            _block(build.load[0], across, (build.waist, build.load[1]), colour if build.painted_load else CARGO)
        )
    return joined(pieces)


def _block(x: Span, y: Span, z: Span, colour: Colour, top: Span | None = None) -> Mesh:
    """A box, whose top may span another stretch of x."""
    box = shape("box")
    along, across, up = (box.vertices > 0).T.astype(int)
    vertices = np.stack([np.array([x, top or x])[up, along], np.array(y)[across], np.array(z)[up]], axis=1)
    return Mesh(vertices, box.faces, colours=np.broadcast_to(colour, vertices.shape))


def _disc(centre: tuple[float, float, float], radius: float, width: float, colour: Colour) -> Mesh:
    cylinder = shape("cylinder")
    lying = (cylinder.vertices / np.ptp(cylinder.vertices, axis=0))[:, [0, 2, 1]]
    vertices = lying * (2 * radius, width, 2 * radius) + centre
    return Mesh(vertices, cylinder.faces, colours=np.broadcast_to(colour, vertices.shape))
