"""What the `workspace` benchmark's episodes share: the objects, the tables and the segmenter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.cache import Training, cached_recording, source_hash, trained
from benchmarks.clutter import textured_tiles
from benchmarks.columns import ycb_mesh
from benchmarks.results import Figures, Options
from whatwhere.recordings.writer import write_clip
from whatwhere.sim.pushes import PushSettings, push_clip
from whatwhere.sim.workspace import TableWorld
from whatwhere.workspace.scene_map import SceneMap

KNOWN = ("002_master_chef_can", "003_cracker_box", "004_sugar_box", "005_tomato_soup_can", "006_mustard_bottle")
UNKNOWN = ("010_potted_meat_can", "011_banana", "021_bleach_cleanser", "025_mug", "035_power_drill")
NEAR = 0.05  # Metres.


def pushed_segmenter(options: Options) -> tuple[Path, Training]:
    """20 minutes on clips in which the known objects get pushed."""
    clips = 100 if options.quick else 1200

    def write(out: Path) -> None:
        objects = {name: ycb_mesh(name) for name in KNOWN}
        for index in range(clips):
            write_clip(out / f"clip_{index:05d}", push_clip(objects, PushSettings(), 0, index, textured_tiles())[0])

    recording = cached_recording(f"pushes-{clips}-{source_hash('whatwhere.sim.pushes')}", write)
    return trained(recording, minutes=1 if options.quick else 20)


def table(names: Sequence[str], seed: tuple[int, ...]) -> TableWorld:
    return TableWorld([ycb_mesh(name) for name in names], seed, finishes=textured_tiles())


def some(names: Sequence[str], seed: tuple[int, ...], counts: tuple[int, int] = (1, 5)) -> list[str]:
    """Different objects, from the fewest to the most of `counts`."""
    rng = np.random.default_rng([*seed, 1])
    return rng.choice(names, rng.integers(*counts, endpoint=True), replace=False).tolist()


def inventory(scene: SceneMap, world: TableWorld, names: Sequence[str]) -> Figures:
    """For each true object, the name and the error of the entry within 5 cm of it; and the entries near none."""
    gaps = np.linalg.norm(np.reshape([each.position for each in scene.objects], (-1, 1, 3)) - world.centres, axis=2)
    pairs = [pair for pair in zip(*linear_sum_assignment(gaps.clip(max=2 * NEAR)), strict=True) if gaps[pair] <= NEAR]
    found = {names[j]: {"name": scene.objects[i].name, "mm": 1000 * gaps[i, j]} for i, j in pairs}
    return {"objects": list(names), "found": found, "entries": [each.name for each in scene.objects]}
