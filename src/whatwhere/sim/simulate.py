"""Write a simulated world as a data set of clips."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.progress import track

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.writer import write_clip
from whatwhere.sim.materials import built_in_finishes, tile_finishes
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import WORLDS, RoomSettings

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
    if clips < 1:
        raise WhatwhereError(f"The number of clips must be at least 1, but is {clips}.")
    if world == "dim-rooms" and textures is None:
        raise WhatwhereError("dim-rooms takes its patterns from a folder of images. Name one with --textures.")
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise WhatwhereError(f"{out} exists and is not an empty folder. Choose another, or remove it.")
    chosen = settings or WORLDS[world]
    patterns = (
        built_in_finishes(chosen.patterns) if textures is None else tile_finishes(Path(textures), chosen.patterns)
    )

    def write(index: int) -> None:
        write_clip(out / f"clip_{index:05d}", *room_clip(chosen, seed, index, patterns))

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
    try:
        written = pool.map(write, range(clips))
        for _ in track(written, f"Simulating {world}", total=clips, console=Console(stderr=True), disable=quiet):
            pass
    finally:
        pool.shutdown(cancel_futures=True)  # After Ctrl-C or an error, finish only the clips that were begun.
