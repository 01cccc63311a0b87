"""`workspace`: one agent on a whole table, from images and camera poses alone."""

import json
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cache import CACHE, source_hash
from benchmarks.columns import Columns, digest, log, ycb_columns
from benchmarks.episodes import listed, mean, median, resumed, seeds
from benchmarks.results import Figures, Options, target
from benchmarks.tables import KNOWN, UNKNOWN, inventory, pushed_segmenter, some, table
from whatwhere import Explorer, Library, Limits, Segmenter
from whatwhere.drafts import write_durably
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.sim.workspace import TableWorld

SCENES, UNKNOWN_SCENES, EMPTY_SCENES, TIMED_SCENES = 100, 50, 10, 8
LOOKS, UNKNOWN_LOOKS = 12, 30
STEP, MOST_STEPS, ARRIVAL_METRES, ARRIVAL_TURN = 0.05, 350, 0.075, 0.5


@dataclass(frozen=True)
class Bench:
    """Columns and a segmenter, and the scenes to try them on."""

    columns: Columns
    segmenter: Segmenter
    options: Options

    @classmethod
    def of(cls, model: Path, options: Options) -> "Bench":
        columns = ycb_columns(KNOWN)
        protocol = [Path(__file__).with_name(f"{name}.py").read_text() for name in ("workspace", "tables")]
        key = digest(columns.key, model.name, source_hash("whatwhere.workspace.explorer"), protocol, options)
        return cls(replace(columns, key=key), Segmenter.load(model), options)

    def count(self, full: int) -> int:
        return max(full // 10, 2) if self.options.quick else full

    def episodes(self, title: str, run: Callable[..., Figures], names: Sequence[str]) -> list[Figures]:
        cases = [(name, self.options.seed, index) for index, name in enumerate(names)]
        return resumed(f"workspace-{title}", self.columns, cases, partial(run, self))

    def explorer(self, world: TableWorld, seed: int, max_step: float | None = None, **options: object) -> Explorer:
        limits = Limits(allowed=world.within_reach, max_step=max_step)
        return Explorer(self.columns.library, self.segmenter, limits, seed=seed, **options)


def workspace(options: Options) -> Figures:
    """Reaching, inventory, unknown objects, and learning from an empty library."""
    model, training = pushed_segmenter(options)
    bench = Bench.of(model, options)
    scenes = ["scene"] * bench.count(SCENES)
    strangers = [UNKNOWN[index % len(UNKNOWN)] for index in range(max(bench.count(UNKNOWN_SCENES), len(UNKNOWN)))]
    stock = {path: _stock(bench.episodes(path, partial(_take_stock, path=path), scenes)) for path in PATHS}
    reaches = bench.episodes("reach", _reach, scenes)
    before = bench.episodes("unknown", _meet, strangers)
    figures = {
        "reach_success": mean([each["success"] for each in reaches]),
        "inventory_f1": stock["chosen"]["f1"],
        "reach_steps": median([each["steps"] for each in reaches]),
        "reach_collisions": sum(each["collisions"] for each in reaches),
        "reach_failures": listed([each for each in reaches if not each["success"]], lambda each: each["outcome"]),
        "inventory": stock,
        "flagged": _named(before, dict.fromkeys(UNKNOWN)),
        "learning": {},
    }
    for policy in ("free-energy",) if options.quick else ("free-energy", "random"):
        wiser, lessons = _learned(bench, policy)
        after = wiser.episodes("unknown", _meet, strangers)
        figures["learning"][policy] = lessons | {"recognised": _named(after, lessons["names"])}
        if policy == "free-energy":
            again = _stock(wiser.episodes("chosen", partial(_take_stock, path="chosen"), scenes))
            figures["known_points_lost"] = 100 * (stock["chosen"]["recall"] - again["recall"])
    figures["empty_library"] = empty = _from_nothing(bench)
    targets = training.targets() | {
        "reach_success": target(figures["reach_success"], ">=", 0.9),
        "inventory_f1": target(figures["inventory_f1"], ">=", 0.9),
        "position_mm": target(stock["chosen"]["median_mm"], "<=", 15),
        "flagged": target(figures["flagged"]["all"], ">=", 0.9),
        "recognised": target(figures["learning"]["free-energy"]["recognised"]["all"], ">=", 0.9),
        "known_points_lost": target(figures["known_points_lost"], "<", 1),
        "columns": target(len(empty["columns"]), "<=", 6),
        "mixed_columns": target(sum(len(each) > 1 for each in empty["columns"].values()), "<=", 0),
    }
    return figures | {"training": asdict(training), "targets": targets}


def workspace_speed(options: Options) -> Figures:
    """A look and the choice of the next, with all five known objects on the table."""
    bench, seconds = Bench.of(pushed_segmenter(options)[0], options), []
    for index in range(1 + bench.count(TIMED_SCENES)):
        scene, seed = seeds("workspace-speed", "scene", options.seed, index)
        explorer = bench.explorer(world := table(KNOWN, scene), seed)
        for _ in range(LOOKS):
            seen, started = world.look(), time.perf_counter()
            explorer.observe(seen.image, seen.camera, seen.T_world_camera)
            view = explorer.next_view()
            seconds += [time.perf_counter() - started] * (index > 0)  # The first scene loads compiled code.
            if view is None:
                break
            world.move_to(view)
    figures = {"steps": len(seconds), "median_ms": 1000 * median(seconds), "longest_ms": 1000 * max(seconds)}
    return figures | {"targets": {"mean_ms": target(1000 * mean(seconds), "<=", 200)}}


PATHS: dict[str, Callable[[TableWorld], list[np.ndarray]] | None] = {
    "chosen": None,
    "random": lambda world: [world.T_world_camera, *(world.random_view() for _ in range(LOOKS - 1))],
    "circling": lambda world: world.circling(LOOKS),
}


def _take_stock(bench: Bench, name: str, seed: int, index: int, *, path: str) -> Figures:
    scene, own = seeds("workspace", name, seed, index)
    explorer = bench.explorer(world := table(names := some(KNOWN, scene), scene), own)
    if (views := PATHS[path]) is None:
        looks = len(explorer.run(world, LOOKS).steps)
    else:
        looks = LOOKS
        for view in views(world):
            world.move_to(view)
            seen = world.look()
            explorer.observe(seen.image, seen.camera, seen.T_world_camera)
    return inventory(explorer.map, world, names) | {"looks": looks, "collisions": world.collisions}


def _stock(records: Sequence[Figures]) -> Figures:
    """Every entry counts, so one that is called unknown is a false one."""
    right = [entry["mm"] for each in records for name, entry in each["found"].items() if entry["name"] == name]
    true, entries = (sum(len(each[key]) for each in records) for key in ("objects", "entries"))
    return {
        "f1": 2 * len(right) / (true + entries),
        "precision": len(right) / max(entries, 1),
        "recall": len(right) / true,
        "median_mm": median(right),
        "looks": mean([each["looks"] for each in records]),
        "collisions": sum(each["collisions"] for each in records),
    }


def _reach(bench: Bench, name: str, seed: int, index: int) -> Figures:
    scene, own = seeds("workspace-reach", name, seed, index)
    explorer = bench.explorer(world := table(some(KNOWN, scene), scene), own, STEP)
    image, goal = world.goal(0, np.random.default_rng([*scene, 2]))
    explorer.set_goal(image)
    run = explorer.run(world, MOST_STEPS + 1)
    turn, metres = turn_between(goal, world.T_world_camera), np.linalg.norm((goal - world.T_world_camera)[:3, 3])
    return {
        "success": bool(run.status == "arrived" and metres <= ARRIVAL_METRES and turn <= ARRIVAL_TURN),
        "outcome": f"{run.status}, {metres:.3f} m and {turn:.2f} rad off. {run.reason}".strip(),
        "steps": len(run.steps) - 1,
        "collisions": world.collisions,
    }


def _meet(bench: Bench, name: str, seed: int, index: int) -> Figures:
    """One of the unknown objects among up to four known ones."""
    scene, own = seeds("workspace-unknown", name, seed, index)
    explorer = bench.explorer(world := table(names := [name, *some(KNOWN, scene, (0, 4))], scene), own)
    return inventory(explorer.run(world, UNKNOWN_LOOKS).map, world, names)


def _named(records: Sequence[Figures], names: dict[str, str | None]) -> Figures:
    """The share of each object's scenes with an entry of the expected name within 5 cm."""
    hits: dict[str, list[bool]] = {name: [] for name in UNKNOWN}
    for each in records:
        entry, name = each["found"].get(each["object"]), each["object"]
        hits[name].append(entry is not None and name in names and entry["name"] == names[name])
    spare = sum(len(each["entries"]) - len(each["found"]) for each in records)
    return {name: mean(own) for name, own in hits.items()} | {
        "all": mean(np.concatenate([*hits.values()])),
        "spare": spare,
    }


def _learned(bench: Bench, policy: str) -> tuple[Bench, Figures]:
    """The library after it has met each unknown object once, beside two known ones."""
    scenes = [seeds("workspace-learn", name, bench.options.seed, 0) for name in UNKNOWN]
    tables = [
        ([name, *some(KNOWN, scene, (2, 2))], scene, own) for name, (scene, own) in zip(UNKNOWN, scenes, strict=True)
    ]
    wiser, runs = _visited(bench, policy, tables, bench.columns.library.folder)
    names = {name: run["learned"][0] for name, run in zip(UNKNOWN, runs, strict=True) if run["learned"]}
    return wiser, {"names": names, "looks": [run["looks"] for run in runs], "reasons": [run["reason"] for run in runs]}


def _from_nothing(bench: Bench) -> Figures:
    """Ten tables of the objects that the segmenter has never seen. Which objects does each column's name go to?"""
    scenes = [seeds("workspace-empty", "scene", bench.options.seed, at) for at in range(bench.count(EMPTY_SCENES))]
    wiser, runs = _visited(bench, "free-energy", [(some(UNKNOWN, scene), scene, own) for scene, own in scenes], None)
    entries = [(entry["name"], name) for run in runs for name, entry in run["found"].items()]
    return {
        "columns": {c: sorted({name for given, name in entries if given == c}) for c in wiser.columns.library.names},
        "named_share": sum(given is not None for given, _ in entries) / sum(len(run["objects"]) for run in runs),
        "looks": [run["looks"] for run in runs],
    }


def _visited(
    bench: Bench, policy: str, tables: Sequence[tuple[list[str], tuple[int, ...], int]], start: Path | None
) -> tuple[Bench, list[Figures]]:
    """Explore some tables in turn, learning into a copy of the library `start`."""
    key = digest(bench.columns.key, policy, tables)
    folder = CACHE / "columns" / f"learned-{key}"
    wiser = replace(bench, columns=replace(bench.columns, library=Library(folder / "library"), key=key))
    if not (record := folder / "runs.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        if start is not None:
            shutil.copytree(start, folder / "library")
        runs = []
        for names, scene, own in tables:
            run = wiser.explorer(world := table(names, scene), own, learn=True, policy=policy).run(world)
            told = {"learned": run.learned, "looks": len(run.steps), "reason": run.reason}
            runs.append(inventory(run.map, world, names) | told)
            log(f"Explored {', '.join(names)}: {told}")
        write_durably(record, json.dumps(runs).encode())
    return wiser, json.loads(record.read_text())
