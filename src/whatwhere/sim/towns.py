"""Towns of straight, plain roads between blocks of buildings. The roads are z = 0, and lengths are metres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, product
from typing import Literal

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.render.patterns import random_colour
from whatwhere.render.scene import Instance, Material, Mesh, joined
from whatwhere.render.shapes import rectangle
from whatwhere.render.texture import Texture
from whatwhere.sim.materials import Finish, built_in_finishes, pick
from whatwhere.sim.surroundings import box_sides

Towns = Literal["train", "test"]

TOWNS: dict[Towns, range] = {"train": range(8), "test": range(8, 12)}
TOWN_STREAM = 2  # Keeps a town's random numbers apart from those of the seed with the same number.
PATTERNS = 90
TEST_EVERY = 3  # Every third pattern is kept for the test towns.
ROADS = 4  # Along each axis.
BLOCK, HALF_ROAD, PAVEMENT, KERB = (36.0, 60.0), (4.5, 5.5), (3.5, 5.0), 0.12
LOTS = (2, 4)  # The fewest and the most along a block's side.
SET_BACK, STOREYS, STOREY = (0.0, 2.0), (1, 7), (2.8, 3.6)
EMPTY_SHARE = 0.15  # Of the lots.
WALL_TINT, ROAD_GREY, PAVEMENT_PATTERN = (0.7, 1.0), (0.25, 0.55), (3.0, 7.0)
FACADE_STOREYS = 2  # A wall's pattern repeats after so many, and after as many windows.
HORIZON = 2000.0


@dataclass(frozen=True, eq=False)
class Town:
    """Its meshes are in the world's frame."""

    junctions: Float[np.ndarray, "n 2"]
    lots: Float[np.ndarray, "m 2 2"]
    """The lowest and the highest corner of each building, from above."""
    ground: tuple[Instance, ...]
    blocks: tuple[Instance, ...]
    patterns: frozenset[str]
    """The names of those that it wears."""

    def built_on(self, places: Float[np.ndarray, "*n 2"], margin: float = 0.0) -> bool:
        """Whether any place is within `margin` of a building."""
        inside = (places[..., None, :] > self.lots[:, 0] - margin) & (places[..., None, :] < self.lots[:, 1] + margin)
        return bool(inside.all(axis=-1).any())


def town(number: int, patterns: Sequence[Finish] | None = None) -> Town:
    """One of the towns in `TOWNS`, the same for every seed. Those for training and for tests share no pattern."""
    finishes = tuple(patterns or built_in_finishes(PATTERNS))
    if len(finishes) < 2:
        raise WhatwhereError("The street needs at least 2 textures, because its test towns get their own.")
    testing = number in TOWNS["test"]
    return _town(number, tuple(one for at, one in enumerate(finishes) if (at % TEST_EVERY == 0) == testing))


@lru_cache(maxsize=sum(map(len, TOWNS.values())))
def _town(number: int, finishes: tuple[Finish, ...]) -> Town:
    rng = np.random.default_rng([TOWN_STREAM, number, TOWN_STREAM])
    xs, ys = (np.cumsum(rng.uniform(*BLOCK, ROADS + 2)) for _ in range(2))
    half_road, pavement, tallest = rng.uniform(*HALF_ROAD), rng.uniform(*PAVEMENT), rng.integers(3, STOREYS[1] + 1)
    grey = rng.uniform(*ROAD_GREY) * rng.uniform(0.95, 1.05, 3)
    road = rectangle((-HORIZON, -HORIZON, 0), (2 * HORIZON, 0, 0), (0, 2 * HORIZON, 0))
    ground, blocks, lots, worn = (
        [Instance(road, material=Material(tuple(grey)), id=0, casts_shadow=False)],
        [],
        [],
        set(),
    )
    for x, y in product(pairwise(xs), pairwise(ys)):
        low, high = np.array([x[0], y[0]]) + half_road, np.array([x[1], y[1]]) - half_road
        paving, wall, storey = pick(finishes, rng), pick(finishes, rng), rng.uniform(*STOREY)
        worn |= {paving.name, wall.name}
        material = paving.laid(rng.uniform(*PAVEMENT_PATTERN), rng)
        ground.append(Instance(_box(low, high, KERB), material=material, id=0, casts_shadow=False))
        own = _lots(low + pavement, high - pavement, rng)
        buildings = [_box(lot[0], lot[1], storey * int(rng.integers(STOREYS[0], tallest + 1))) for lot in own]
        tinted = [
            replace(one, colours=np.tile(rng.uniform(*WALL_TINT, 3), (len(one.vertices), 1))) for one in buildings
        ]
        blocks.append(Instance(joined(tinted), material=_facade(wall, storey, rng), id=0))
        lots += own
    junctions = np.array(list(product(xs[1:-1], ys[1:-1])))
    return Town(junctions, np.array(lots), tuple(ground), tuple(blocks), frozenset(worn))


def _lots(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> list[Float[np.ndarray, "2 2"]]:
    """Where a block's buildings stand. It has at least one."""
    edges = [np.linspace(low[axis], high[axis], rng.integers(*LOTS, endpoint=True) + 1) for axis in range(2)]
    lots = [np.array(spans).T for spans in product(*map(pairwise, edges))]
    lots = [lot + rng.uniform(*SET_BACK, (2, 2)) * ((1,), (-1,)) for lot in lots]
    return [lot for lot in lots if rng.random() >= EMPTY_SHARE] or lots[:1]


def _box(low: np.ndarray, high: np.ndarray, height: float) -> Mesh:
    *walls, _, top = box_sides(np.append(low, 0), np.append(high, height))
    return joined([*walls, top])


def _facade(wall: Finish, storey: float, rng: np.random.Generator) -> Material:
    """The pattern with rows of windows."""
    texture = wall.material.texture
    if texture is None:
        return wall.material
    image = texture.texels[: texture.size**2].reshape(texture.size, texture.size, 3).copy()
    from_middle = np.abs((np.arange(texture.size) + 0.5) / texture.size * FACADE_STOREYS % 1 - 0.5)
    rows, columns = (from_middle < rng.uniform(0.15, 0.28) for _ in range(2))
    image[np.ix_(rows, columns)] = 255 * np.array(random_colour(rng, (0.12, 0.4)))
    return Material(texture=Texture.from_image(image), uv_scale=1 / (FACADE_STOREYS * storey))
