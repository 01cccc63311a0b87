"""An endless supply of made-up household things: containers, packets, tools, toys and fruit."""

import colorsys
import math
import string
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import UInt8
from scipy.spatial.transform import Rotation

from whatwhere.render.patterns import PATTERNS, pattern
from whatwhere.render.scene import Colour, Instance, Material, Mesh
from whatwhere.render.shapes import SHAPES, shape
from whatwhere.render.texture import Texture

Picture = UInt8[np.ndarray, "h w 3"]
SIDE = 128
SIDES = 32


def random_object(rng: np.random.Generator, tiles: Sequence[Picture] = ()) -> tuple[Instance, ...]:
    """One to six parts, centred on their box and inside the unit ball."""
    parts = _chain(rng, tiles) if rng.random() < 0.25 else _cluster(rng, tiles)
    points = np.concatenate([part.mesh.vertices for part in parts])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = np.linalg.norm(points - centre, axis=1).max()
    return tuple(replace(p, mesh=replace(p.mesh, vertices=(p.mesh.vertices - centre) / radius)) for p in parts)


def random_picture(rng: np.random.Generator, tiles: Sequence[Picture] = ()) -> Picture:
    """A printed label, a pattern, a tile or a mottled colour, `SIDE` pixels a side."""
    kind = rng.random()
    if kind < 0.48:
        picture = _label(rng)
    elif kind < 0.58:
        picture = pattern(PATTERNS[rng.integers(len(PATTERNS))], rng)
    elif kind < 0.68:
        field = cv2.resize(rng.normal(size=rng.integers(2, 9, 2)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        picture = (255 * np.where(field[..., None] > 0, _colour(rng), _colour(rng))).astype(np.uint8)
    elif kind < 0.82 and tiles:
        picture = tiles[int(rng.integers(len(tiles)))]
    else:
        cells = 2 ** rng.integers(1, 6)
        blots = rng.normal(size=(cells, cells, 1)) * rng.normal(0, 0.07, 3) + rng.normal(0, 0.03, (cells, cells, 1))
        picture = ((blots + _colour(rng)).clip(0, 1) * 255).astype(np.uint8)
    return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA if len(picture) > SIDE else cv2.INTER_CUBIC)


def _cluster(rng: np.random.Generator, tiles: Sequence[Picture]) -> list[Instance]:
    """A body, and perhaps parts stuck on."""
    body, finish = _part(rng), _material(rng, tiles)
    parts = [Instance(body, material=finish)]
    for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 2, 3, 5])):
        mesh = _part(rng)
        turn = Rotation.random(rng=rng) if rng.random() < 0.4 else Rotation.from_rotvec(np.pi / 2 * _axis(rng))
        vertices = turn.apply(mesh.vertices) * rng.uniform(0.2, 0.8) * body.radius / mesh.radius
        vertices += body.vertices[rng.integers(len(body.vertices))] * rng.uniform(0.8, 1.2)
        material = finish if rng.random() < 0.5 else _material(rng, tiles)
        parts.append(Instance(Mesh(vertices, mesh.faces, mesh.uv), material=material))
    return parts


def _chain(rng: np.random.Generator, tiles: Sequence[Picture]) -> list[Instance]:
    """Parts end to end, as in a tool, a pen or a bottle with its cap."""
    parts, end, width = [], np.zeros(3), np.exp(rng.uniform(-2.3, -0.3))
    for _ in range(rng.integers(2, 4)):
        mesh, length = _part(rng), rng.uniform(0.25, 1)
        low, sides = mesh.vertices.min(axis=0), np.ptp(mesh.vertices, axis=0)
        breadth = width * np.exp(rng.normal(0, 0.5))
        size = breadth, breadth * rng.choice([1, rng.uniform(0.1, 1)]), length
        turn = Rotation.from_rotvec((0, rng.normal(0, 0.6) * (rng.random() < 0.25), 0))
        vertices = end + turn.apply(((mesh.vertices - low) / sides - (0.5, 0.5, 0)) * size)
        parts.append(Instance(Mesh(vertices, mesh.faces, mesh.uv), material=_material(rng, tiles, plain=0.55)))
        end = end + turn.apply((0, 0, 0.9 * length))
    return parts


def _axis(rng: np.random.Generator) -> np.ndarray:
    return np.eye(3)[rng.integers(3)]


def _colour(rng: np.random.Generator) -> Colour:
    if rng.random() < 0.12:
        return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.3), rng.uniform(0.05, 0.25))
    saturation = rng.uniform(0, 0.2) if rng.random() < 0.3 else rng.uniform(0.3, 1)
    return colorsys.hsv_to_rgb(rng.random(), saturation, rng.uniform(0.08, 1) ** 0.7)


def _material(rng: np.random.Generator, tiles: Sequence[Picture], plain: float = 0.22) -> Material:
    if rng.random() < plain:
        return Material(_colour(rng))
    return Material(texture=Texture.from_image(random_picture(rng, tiles)), uv_offset=(rng.random(), 0.0))


def _label(rng: np.random.Generator) -> Picture:
    """Bands, blocks, blobs and lettering in a few inks."""
    side = 2 * SIDE
    inks = [tuple(255 * value for value in _colour(rng)) for _ in range(rng.integers(2, 7))]
    picture = np.full((side, side, 3), inks[0], np.uint8)
    for share in np.sort(np.exp(rng.uniform(-3.5, -1, rng.integers(2, 50))))[::-1]:
        ink, kind = inks[rng.integers(len(inks))], rng.random()
        x, y = map(int, rng.integers(side, size=2))
        width, height = (int(side * share * rng.uniform(0.3, 1)) + 1 for _ in range(2))
        if kind < 0.12:
            cv2.rectangle(picture, (0, y), (side, y + height), ink, -1)
        elif kind < 0.35:
            cv2.rectangle(picture, (x - width, y - height), (x + width, y + height), ink, -1)
        elif kind < 0.6:
            cv2.ellipse(picture, (x, y), (width, height), rng.uniform(0, 180), 0, 360, ink, -1)
        else:
            word = "".join(rng.choice(list(string.ascii_letters), rng.integers(2, 14)))
            cv2.putText(picture, word, (x - 3 * width, y), int(rng.integers(4)), height / 16, ink, 1 + height // 8)
    return picture


def _part(rng: np.random.Generator) -> Mesh:
    if rng.random() < 0.7:
        return _swept(rng)
    mesh = shape("box" if rng.random() < 0.55 else SHAPES[rng.integers(len(SHAPES))])
    assert mesh.uv is not None
    # Each face shows its own part of the picture, so that opposite sides differ.
    assert mesh.normals is not None
    sides = np.sign(mesh.normals.round(1)) @ rng.random((3, 2)) * (len(mesh.faces) < 20)
    return Mesh(mesh.vertices * np.exp(-rng.exponential(0.55, 3).clip(0, 2.5)), mesh.faces, mesh.uv * 0.7 + sides)


def _swept(rng: np.random.Generator) -> Mesh:
    """A rounded or square section, of varying radius, along a straight or bent line. It may be hollow."""
    heights, kind = np.linspace(-1, 1, 13), rng.random()
    if kind < 0.2:
        angles = np.linspace(0, math.pi, 13)
        heights, radii = -np.cos(angles), np.sin(angles) * (1 + rng.normal(0, 0.15) * np.cos(angles))
    elif kind < 0.5:
        radii = 1 + heights * rng.choice([0, rng.uniform(0, 0.5)])
    else:
        knots = np.sort(np.concatenate([[-1, 1], rng.uniform(-1, 1, rng.integers(1, 5))]))
        radii = np.interp(heights, knots, rng.uniform(0.15, 1, len(knots)))
    if kind >= 0.2 and rng.random() < 0.25:
        heights = np.concatenate([heights[:1], heights, heights[:0:-1] - 1e-3, heights[1:2]])
        radii = np.concatenate([[0], radii, 0.92 * radii[:0:-1], [0]])
    else:
        heights, radii = np.pad(heights, 1, mode="edge"), np.pad(radii, 1)
    radii = radii * np.exp(rng.normal(-0.1, 0.15) if kind < 0.2 else rng.uniform(-2.6, 1.2) * rng.choice([0.5, 1]))

    around, power = np.linspace(0, 2 * math.pi, SIDES + 1), rng.choice([2, 2, 2, 2, 3, 5, 20])
    section = np.stack([np.cos(around), np.sin(around)])
    section /= (np.abs(section) ** power).sum(axis=0) ** (1 / power)
    flatness, bend = rng.choice([1, 1, rng.uniform(0.12, 1)]), rng.choice([0, 0, 0, rng.uniform(0, 0.8)])
    x = radii[:, None] * section[0] + bend * (heights[:, None] ** 2 - 0.5) * (radii.max() < 0.5)
    grid = np.stack(np.broadcast_arrays(x, radii[:, None] * section[1] * flatness, heights[:, None]), axis=-1)

    along = np.concatenate([[0], np.hypot(np.diff(heights), np.diff(radii)).cumsum()])
    uv = np.stack(np.broadcast_arrays(around / (2 * math.pi), along[:, None] / along[-1]), axis=-1)
    index = np.arange(uv.size // 2).reshape(uv.shape[:2])
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in ((a, b, c), (a, c, d))])
    return Mesh(grid.reshape(-1, 3), faces, uv.reshape(-1, 2))
