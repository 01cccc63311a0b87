"""Write a simulated world as a data set of clips."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from rich.console import Console
from rich.progress import track

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.writer import write_clip
from whatwhere.render.objects import built_in_object
from whatwhere.sim.belt import BeltSettings, belt_clip
from whatwhere.sim.materials import Finish, built_in_finishes, tile_finishes
from whatwhere.sim.pushes import Objects, PushSettings, push_clip
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import WORLDS, RoomSettings
from whatwhere.sim.single import SingleSettings, single_clip
from whatwhere.sim.street import StreetSettings, street_clip
from whatwhere.sim.table import PATTERNS, draw_table, orbit

TILES = 100  # How many of a folder's images a world draws from, if its protocol does not say.
MOST_THREADS = 8  # Part of each frame's work holds the GIL, so more would only wait.


def simulate(
    world: Literal["rooms", "dim-rooms"],
    out: Path,
    *,
    clips: int,
    seed: int,
    textures: Path | None = None,
    settings: RoomSettings | None = None,
    quiet: bool = False,
) -> None:
    """Write `out/clip_00000`, ... with ground truth. A clip depends on the seed and its index, not on `clips`.

    The images under `textures` replace the built-in patterns, and `settings` replaces the world's own, `WORLDS[world]`.
    """
    if world not in WORLDS:
        raise WhatwhereError(f"There is no world {world!r}. The worlds are {', '.join(WORLDS)}.")
    if world == "dim-rooms" and textures is None:
        raise WhatwhereError("dim-rooms takes its patterns from a folder of images. Name one with --textures.")
    chosen = settings or WORLDS[world]
    patterns = (
        built_in_finishes(chosen.patterns) if textures is None else tile_finishes(Path(textures), chosen.patterns)
    )

    def write(folder: Path, index: int) -> None:
        write_clip(folder, *room_clip(chosen, seed, index, patterns))

    _write_clips(world, Path(out), clips, write, quiet)


def simulate_object(
    world: Literal["single", "table"],
    out: Path,
    name: str,
    *,
    clips: int = 1,
    seed: int = 0,
    textures: Path | None = None,
    quiet: bool = False,
) -> None:
    """Write clips to teach a built-in object from: all round it with masks, or an orbit on a table with none.

    The images under `textures` become the backdrop, or cover the table and the room.
    """
    if world not in ("single", "table"):
        raise WhatwhereError(f"There is no world {world!r} of one object. Those are single, table.")
    if seed < 0:
        raise WhatwhereError(f"The seed must not be negative, but is {seed}.")
    parts = built_in_object(name)
    finishes = None if textures is None else tile_finishes(Path(textures), PATTERNS)

    def write(folder: Path, index: int) -> None:
        if world == "single":
            settings = SingleSettings(diagonals=(1.5, 2.0), backdrop="tile" if textures else "black", textures=textures)
            write_clip(folder, *single_clip(parts, name, settings, (seed, index)))
        else:
            rng = np.random.default_rng((seed, index))
            write_clip(folder, orbit(draw_table([parts], rng, finishes=finishes), rng).clips[0].frames)

    _write_clips(world, Path(out), clips, write, quiet)


def simulate_belt(
    out: Path,
    *,
    clips: int,
    seed: int,
    textures: Path | None = None,
    settings: BeltSettings | None = None,
    quiet: bool = False,
) -> None:
    """Write clips of one conveyor belt, with ground truth. The images under `textures` replace the patterns."""
    clip = partial(belt_clip, settings or BeltSettings(), seed, patterns=_tiles(textures))
    _write_clips("belt", Path(out), clips, lambda folder, index: write_clip(folder, *clip(index)), quiet)


def simulate_pushes(
    objects: Objects,
    out: Path,
    *,
    clips: int,
    seed: int,
    textures: Path | None = None,
    settings: PushSettings | None = None,
    quiet: bool = False,
) -> None:
    """Write clips in which some of `objects` slide over a table, with ground truth, each on another table."""
    clip = partial(push_clip, objects, settings or PushSettings(), seed, patterns=_tiles(textures))
    _write_clips("pushes", Path(out), clips, lambda folder, index: write_clip(folder, *clip(index)), quiet)


def simulate_street(
    out: Path,
    *,
    clips: int,
    seed: int,
    textures: Path | None = None,
    settings: StreetSettings | None = None,
    quiet: bool = False,
) -> None:
    """Write clips of traffic in the towns that `settings.towns` names, with ground truth."""
    clip = partial(street_clip, settings or StreetSettings(), seed, patterns=_tiles(textures))
    _write_clips("street", Path(out), clips, lambda folder, index: write_clip(folder, *clip(index)), quiet)


def _tiles(textures: Path | None) -> Sequence[Finish] | None:
    return None if textures is None else tile_finishes(Path(textures), TILES)


def _write_clips(world: str, out: Path, clips: int, write: Callable[[Path, int], None], quiet: bool) -> None:
    if clips < 1:
        raise WhatwhereError(f"The number of clips must be at least 1, but is {clips}.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise WhatwhereError(f"{out} exists and is not an empty folder. Choose another, or remove it.")
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
    try:
        written = pool.map(lambda index: write(out / f"clip_{index:05d}", index), range(clips))
        for _ in track(written, f"Simulating {world}", total=clips, console=Console(stderr=True), disable=quiet):
            pass
    finally:
        pool.shutdown(cancel_futures=True)  # After Ctrl-C or an error, finish only the clips that were begun.
