"""Views of things that are not the object, made without any other taught object's data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from whatwhere.geometry.viewpoints import look_at
from whatwhere.recognition.paper.network import Images
from whatwhere.recognition.paper.views import CAMERA, SIZE, Orbit, Picture, as_bytes
from whatwhere.render.objects import OBJECTS, built_in_object
from whatwhere.render.patterns import PATTERNS, pattern
from whatwhere.render.renderer import UNLIT, render
from whatwhere.render.scene import Instance, Light, Material, Mesh, bounds
from whatwhere.render.shapes import SHAPES, shape
from whatwhere.render.texture import Texture

KINDS = {"shape": 0.7, "built-in": 0.09, "repainted": 0.1, "deformed": 0.1, "nothing": 0.01}
VIEWS_PER_SHAPE = 3
OWN_COLOURS = 0.4  # The chance that paint is one of the object's own colours, so that colour alone is not enough.
FINISHES = {"plain": 0.3, "pattern": 0.4, "collage": 0.3}
COLLAGE_PATCHES = 4
SHAPE_RADII = (0.1, 0.7)  # Over the distance from the camera.
STRETCH = 0.5  # The deviation of the log of a shape's sides.
DEFORMATION = 0.3  # The deviation of a warp, over the object's radius in the image.
LEAST_RECOLOURING = 0.35  # The change of a view over its own norm. Less might be another light on the same object.


def negative_views(
    pictures: UInt8[np.ndarray, "n 64 64 3"], parts: Sequence[Instance], rng: np.random.Generator
) -> Iterator[Picture]:
    """Endless views of painted shapes, built-in objects, and the object's `pictures` repainted or deformed."""
    painter = _Painter(pictures, rng)
    others = [other for other in map(built_in_object, OBJECTS) if not _same_shape(other, parts)]
    while True:
        kind, picture = _choice(KINDS, rng), pictures[rng.integers(len(pictures))]
        if kind == "nothing":
            yield np.zeros_like(picture)
        elif kind == "repainted":
            yield painter.pattern(own=0) * picture.any(axis=-1, keepdims=True)
        elif kind == "deformed":
            yield _deformed(picture, rng)
        elif kind == "built-in":
            yield _view(others[rng.integers(len(others))], rng)
        else:
            pieces = [_piece(painter, rng) for _ in range(rng.choice([1, 1, 2, 3]))]
            yield from (_view(pieces, rng) for _ in range(VIEWS_PER_SHAPE))


def colour_mixes(count: int, generator: torch.Generator) -> Float[Tensor, "count 3 3"]:
    """Random linear maps of colour, which keep black: shuffled channels, partly greyed, each with its own gain."""
    draws = torch.rand((count, 3, 3), generator=generator, device=generator.device)
    shuffles = torch.eye(3, device=generator.device)[draws[:, 0].argsort()]
    greyed = draws[:, 1, :1, None].square()
    return (shuffles * (1 - greyed) + greyed / 3) * (0.3 + 1.2 * draws[:, 2, :, None])


def recoloured(images: Images, mixes: Float[Tensor, "n 3 3"]) -> tuple[Images, Bool[Tensor, "n"]]:
    """The images in other colours, and whether each has changed enough to show another object."""
    before = images.permute(0, 2, 3, 1).flatten(1, 2)
    after = (before @ mixes.mT).clamp(max=1)
    changed = (after - before).norm(dim=(1, 2)) > LEAST_RECOLOURING * before.norm(dim=(1, 2))
    return after.unflatten(1, (SIZE, SIZE)).permute(0, 3, 1, 2), changed


class _Painter:
    """Colours and patterns, some from the object's own palette."""

    def __init__(self, pictures: UInt8[np.ndarray, "n 64 64 3"], rng: np.random.Generator) -> None:
        pixels = pictures[:100].reshape(-1, 3)
        self._palette, self._rng = pixels[pixels.any(axis=1)] / 255, rng
        self._close_ups = sorted(pictures[:500], key=np.count_nonzero)[-50:]
        greys = [cv2.resize(pattern(name, rng), (SIZE, SIZE)).mean(axis=-1) for name in PATTERNS]
        self._fields = [(grey - grey.min()) / np.ptp(grey) for grey in greys]

    def colour(self, own: float) -> Float[np.ndarray, "3"]:
        if len(self._palette) and self._rng.random() < own:
            return self._palette[self._rng.integers(len(self._palette))]
        colour = self._rng.random(3)
        return colour + (colour.mean() - colour) * self._rng.random() ** 2

    def pattern(self, own: float) -> Picture:
        field = self._fields[self._rng.integers(len(self._fields))]
        colours = np.array([self.colour(own) for _ in range(3)])
        return as_bytes(np.stack([np.interp(field, [0, 0.5, 1], channel) for channel in colours.T], axis=-1))

    def collage(self) -> Picture:
        """Patches of the object's own surface, which is less regular than any pattern."""
        canvas = np.tile(as_bytes(self.colour(own=1)), (SIZE, SIZE, 1))
        for _ in range(COLLAGE_PATCHES):
            patch = np.rot90(self._close_ups[self._rng.integers(len(self._close_ups))], int(self._rng.integers(4)))
            patch = np.roll(patch, tuple(self._rng.integers(SIZE, size=2)), axis=(0, 1))
            inside = cv2.erode(patch.any(axis=-1).astype(np.uint8), np.ones((3, 3), np.uint8))
            canvas = np.where(inside[..., None], patch, canvas)
        return canvas

    def material(self) -> Material:
        finish, own = _choice(FINISHES, self._rng), float(self._rng.random() < OWN_COLOURS)
        if finish == "plain":
            red, green, blue = self.colour(own)
            return Material((red, green, blue))
        texture = Texture.from_image(self.pattern(own) if finish == "pattern" else self.collage())
        return Material((1, 1, 1), texture, self._rng.uniform(0.1, 0.9), (self._rng.random(), self._rng.random()))


def _choice(chances: dict[str, float], rng: np.random.Generator) -> str:
    return str(rng.choice(list(chances), p=list(chances.values())))


def _piece(painter: _Painter, rng: np.random.Generator) -> Instance:
    """A stretched shape, a little off centre. Simple solids come first in `SHAPES`, and are the likeliest."""
    mesh, sides = shape(SHAPES[int(rng.random() ** 2 * len(SHAPES))]), np.exp(rng.normal(0, STRETCH, 3))
    if rng.random() < 0.5:
        sides[1] = sides[0]
    T_world_mesh = np.eye(4) if rng.random() < 0.6 else look_at(np.zeros(3), rng.normal(size=3))
    T_world_mesh[:3, 3] = rng.normal(0, 0.25, 3)
    return Instance(Mesh(mesh.vertices * sides, mesh.faces, mesh.uv), T_world_mesh, painter.material())


def _view(parts: Sequence[Instance], rng: np.random.Generator) -> Picture:
    """Centred and upright, as the object's own views are. Half are lit, since scans have their shading painted on."""
    low, high = bounds(parts)
    centre, radius = (low + high) / 2, np.linalg.norm(high - low) / 2
    distance = radius / np.exp(rng.uniform(*np.log(SHAPE_RADII)))
    T_world_camera = Orbit(centre, np.array([0.0, 0.0, 1.0]), distance, distance).camera(rng)
    x, y, z = T_world_camera[:3, 3] + rng.normal(0, distance, 3)
    light = UNLIT if rng.random() < 0.5 else Light((x, y, z))
    return as_bytes(render([replace(part, casts_shadow=False) for part in parts], CAMERA, T_world_camera, light).colour)


def _deformed(picture: Picture, rng: np.random.Generator) -> Picture:
    radius = np.sqrt(picture.any(axis=-1).sum() / np.pi)
    knots = int(np.clip(SIZE / max(radius, 1) * 1.5, 4, 16))
    shifts = cv2.resize(
        rng.normal(0, DEFORMATION * radius, (knots, knots, 2)), (SIZE, SIZE), None, 0, 0, cv2.INTER_CUBIC
    )
    x, y = (np.indices((SIZE, SIZE))[::-1] + shifts.transpose(2, 0, 1)).astype(np.float32)
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR)


def _same_shape(built_in: Sequence[Instance], parts: Sequence[Instance]) -> bool:
    """Whether the object may be this built-in one, perhaps read back from a file."""
    return bool(parts) and np.allclose(np.ptp(bounds(built_in), axis=0), np.ptp(bounds(parts), axis=0), rtol=1e-3)
