"""`clutter`: objects taught from orbits without masks, then found in single frames on other tables."""

import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.cache import cached_recording, source_hash
from benchmarks.columns import Columns, digest, taught, ycb_mesh, ycb_names
from benchmarks.episodes import listed, mean, median, resumed, seeds
from benchmarks.results import Figures, Options, data_folder, target
from whatwhere import Library
from whatwhere.evaluation.detection import box_iou
from whatwhere.recordings.writer import write_clip
from whatwhere.render.scene import bounds
from whatwhere.sim.materials import Finish, tile_finishes
from whatwhere.sim.table import ClutteredFrame, cluttered_frame, draw_table, orbit

TAUGHT = ("003_cracker_box", "005_tomato_soup_can", "006_mustard_bottle", "025_mug", "035_power_drill")
NOTHING = "nothing"  # Stands for the object of a frame that shows no taught one.
FRAMES = 20  # For each taught object. Half as many again show none.
DISTRACTORS = 3
WIDEST_DISTRACTOR = 0.26  # Metres across its footprint, so that four objects fit in one view.
LEAST_IOU = 0.5
TILES, FLAT_DEVIATION = 1000, 10  # A tile whose luma deviates by less is no texture.


def clutter(options: Options) -> Figures:
    """The orbits are the same for every seed, which draws the test frames."""
    names, frames = (TAUGHT[:2], 6) if options.quick else (TAUGHT, FRAMES)
    columns = columns_of(names)
    episode(columns.library, names[0], options.seed, FRAMES)  # Loading and compiling are not a frame's work.
    cases = [(name, options.seed, index) for name in names for index in range(frames)]
    cases += [(NOTHING, options.seed, index) for index in range(len(cases) // 2)]
    records = resumed("clutter", columns, cases, partial(episode, columns.library))
    right, ms = mean([record["right"] for record in records]), [record["ms"] for record in records]
    return {
        "accuracy": right,
        "frame_ms": mean(ms),
        "median_frame_ms": median(ms),
        "longest_frame_ms": max(ms),
        "frames": len(records),
        "mean_iou": mean([r["iou"] for r in records if r["answer"] == r["object"]]),
        "objects": {name: mean([r["right"] for r in records if r["object"] == name]) for name in (*names, NOTHING)},
        "teach_seconds": columns.teach_seconds,
        "failures": listed(
            [record for record in records if not record["right"]],
            lambda r: f"{r['answer'] or 'unknown'}, IoU {r['iou']:.2f}, among {' '.join(r['distractors'])}",
        ),
        "targets": {"accuracy": target(right, ">=", 0.9), "frame_ms": target(mean(ms), "<=", 300)},
    }


def columns_of(names: tuple[str, ...] = TAUGHT) -> Columns:
    """Taught from their orbits."""
    return taught(f"clutter-{_world_hash()}", {name: partial(orbit_folder, name) for name in names}, "recording")


def orbit_folder(name: str) -> Path:
    """The recording that an object is taught from."""

    def write(out: Path) -> None:
        rng = np.random.default_rng(seeds("clutter-orbit", name, 0, 0)[0])
        write_clip(out, orbit(draw_table([ycb_mesh(name)], rng, finishes=textured_tiles()[0::2]), rng).clips[0].frames)

    return cached_recording(f"orbit-{name}-{_world_hash()}", write)


def frame_of(name: str, seed: int, index: int = 0) -> tuple[ClutteredFrame, list[str]]:
    """A test frame and the objects in it, of which the taught one, if any, comes first."""
    rng = np.random.default_rng(seeds("clutter", name, seed, index)[0])
    shown = [name] * (name != NOTHING) + rng.choice(_distractors(), DISTRACTORS, replace=False).tolist()
    return cluttered_frame(
        draw_table([ycb_mesh(each) for each in shown], rng, finishes=textured_tiles()[1::2]), rng
    ), shown


def episode(library: Library, name: str, seed: int, index: int = 0) -> Figures:
    """One frame, with its intrinsics but not its pose, which would tell where the table is."""
    frame, shown = frame_of(name, seed, index)
    started = time.perf_counter()
    belief = library.recognize(frame.observation.image, frame.observation.camera)
    ms = 1000 * (time.perf_counter() - started)
    iou = 0.0 if name == NOTHING or belief.box is None else box_iou(belief.box, frame.boxes[0])
    return {
        "answer": belief.name,
        "confidence": float(belief.confidence),
        "iou": iou,
        "right": belief.name is None if name == NOTHING else belief.name == name and iou >= LEAST_IOU,
        "distractors": shown[-DISTRACTORS:],
        "ms": ms,
    }


@cache
def _world_hash() -> str:
    return digest(source_hash("whatwhere.sim.table", "whatwhere.render.mesh_files"), TILES, FLAT_DEVIATION)


@cache
def _distractors() -> list[str]:
    others = [name for name in ycb_names() if name not in TAUGHT]
    return [name for name in others if np.hypot(*np.ptp(bounds(ycb_mesh(name)), axis=0)[:2]) <= WIDEST_DISTRACTOR]


@cache
def textured_tiles() -> list[Finish]:
    """The even ones are for teaching and the odd ones for testing."""

    def deviation(finish: Finish) -> float:
        texture = finish.material.texture
        return (texture.texels[: texture.size**2] @ np.array([0.299, 0.587, 0.114])).std()

    return [finish for finish in tile_finishes(data_folder("textures"), TILES) if deviation(finish) >= FLAT_DEVIATION]
