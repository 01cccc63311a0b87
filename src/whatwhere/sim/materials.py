"""The materials of the room worlds. They are the same for every seed, so training and test scenes share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.images import read_image, resize_image
from whatwhere.render.patterns import PATTERNS, pattern, random_colour
from whatwhere.render.scene import Material
from whatwhere.render.texture import Texture

MATERIAL_SEED = 0
PLAIN_COUNT = 5
LARGEST_TILE = 512  # pixels
TILE_SUFFIXES = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Finish:
    """A named material, whose pattern spans one unit of texture coordinates."""

    name: str
    material: Material

    @property
    def contrast(self) -> float:
        """The deviation of the pattern's brightness, in grey levels."""
        texture = self.material.texture
        return 0.0 if texture is None else float(texture.texels[: texture.size**2].mean(axis=1).std())

    def laid(self, metres: float, rng: np.random.Generator) -> Material:
        """The material with its pattern spanning `metres`, at a random offset."""
        return replace(self.material, uv_scale=self.material.uv_scale / metres, uv_offset=(rng.random(), rng.random()))


def pick(finishes: Sequence[Finish], rng: np.random.Generator) -> Finish:
    """Any one of them."""
    return finishes[int(rng.integers(len(finishes)))]


@cache
def plain_finishes() -> tuple[Finish, ...]:
    """Single colours, of the kind that the built-in patterns are made of."""
    rng = np.random.default_rng(MATERIAL_SEED)
    return tuple(Finish(f"plain-{index}", Material(random_colour(rng))) for index in range(PLAIN_COUNT))


@cache
def built_in_finishes(count: int) -> tuple[Finish, ...]:
    """Each kind of procedural pattern in turn, in new colours each time round."""
    finishes = []
    for index in range(count):
        variant, kind = divmod(index, len(PATTERNS))
        image = pattern(PATTERNS[kind], np.random.default_rng([MATERIAL_SEED, index + 1]))
        finishes.append(Finish(f"{PATTERNS[kind]}-{variant}", Material(texture=Texture.from_image(image))))
    return tuple(finishes)


def tile_finishes(folder: Path, count: int) -> tuple[Finish, ...]:
    """A fixed choice of `count` images from a folder and its subfolders, or all of them if there are fewer."""
    if not folder.is_dir():
        raise WhatwhereError(f"There is no folder of textures at {folder}.")
    names = sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.suffix.lower() in TILE_SUFFIXES and not path.name.startswith(".")
    )
    if not names:
        raise WhatwhereError(f"{folder} holds no textures ({', '.join(TILE_SUFFIXES)}).")
    chosen = np.random.default_rng(MATERIAL_SEED).permutation(len(names))[:count]
    return tuple(Finish(names[index], _tile(folder / names[index])) for index in chosen)


def _tile(path: Path) -> Material:
    image = read_image(path)
    if max(image.shape[:2]) > LARGEST_TILE:
        image = resize_image(image, LARGEST_TILE, LARGEST_TILE)
    # A tile need not wrap. Mirroring it leaves no seams, which would be free landmarks on a flat wall.
    mirrored = np.pad(image, ((0, image.shape[0]), (0, image.shape[1]), (0, 0)), mode="symmetric")
    return Material(texture=Texture.from_image(mirrored), uv_scale=0.5)
