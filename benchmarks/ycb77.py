"""`ycb77`: 77 known objects at any rotation, with noise; and whether chosen views beat random ones."""

import json
import math
import time
from functools import cache, partial
from typing import get_args

import numpy as np

from benchmarks.cache import CACHE, source_hash
from benchmarks.columns import taught, ycb_columns, ycb_mesh, ycb_names
from benchmarks.episodes import accuracy, answer, listed, looks, mean, median, resumed, seeds
from benchmarks.results import Figures, Options, target
from whatwhere import Agent, Library, Limits
from whatwhere.drafts import write_durably
from whatwhere.evaluation.poses import rotation_error
from whatwhere.evaluation.symmetries import Symmetries, find_symmetries
from whatwhere.recognition.planner import Policy
from whatwhere.render.objects import TWINS, built_in_object
from whatwhere.sim.single import YCB77, SingleObjectWorld, SingleSettings

LEFT_OUT = ("001_chips_can", "022_windex_bottle")
EPISODES, TWIN_EPISODES, LOOKS = 10, 50, 5
QUICK_STRIDE = 6
MISSED_DEGREES = 30  # Beyond this a pose is listed among the failures.


def names(quick: bool = False) -> list[str]:
    """The 77, or every sixth."""
    return [name for name in ycb_names() if name not in LEFT_OUT][:: QUICK_STRIDE if quick else 1]


def ycb77(options: Options) -> Figures:
    """Rotation errors are over the episodes that end with the right name, since a wrong object has no right pose."""
    objects = names(options.quick)
    columns = ycb_columns(objects)
    episode(columns.library, objects[0], options.seed, EPISODES)  # Loading and compiling are not an episode's work.
    cases = [(name, options.seed, index) for name in objects for index in range(3 if options.quick else EPISODES)]
    records = resumed("ycb77", columns, cases, partial(episode, columns.library))
    chosen = [record for record in records if not record["sure_at_first"]]
    cases = [(record["object"], record["seed"], record["index"]) for record in chosen]
    random = resumed("ycb77-random", columns, cases, partial(episode, columns.library, policy="random"))

    posed = [record for record in records if record["degrees"] is not None]
    extra, extra_random = (mean([len(record["answers"]) - 1 for record in group]) for group in (chosen, random))
    figures = {
        "accuracy": accuracy(records, LOOKS),
        "symmetric_degrees": mean([record["symmetric_degrees"] for record in posed]),
        "episode_seconds": mean([record["seconds"] for record in records]),
        "extra_looks_saved": 1 - extra / extra_random if extra is not None and extra_random else None,
    }
    return figures | {
        "objects": len(objects),
        "episodes": len(records),
        "accuracy_by_looks": [accuracy(records, count) for count in range(1, LOOKS + 1)],
        "mean_looks": mean([len(record["answers"]) for record in records]),
        "raw_degrees": mean([record["degrees"] for record in posed]),
        "median_raw_degrees": median([record["degrees"] for record in posed]),
        "median_symmetric_degrees": median([record["symmetric_degrees"] for record in posed]),
        "agent_seconds": mean([record["agent_seconds"] for record in records]),
        "longest_episode_seconds": max(record["seconds"] for record in records),
        "training_minutes": sum(columns.teach_seconds.values()) / 60,
        "unsure_at_first": {
            "episodes": len(chosen),
            "free_energy": {"extra_looks": extra, "accuracy": accuracy(chosen, LOOKS)},
            "random": {"extra_looks": extra_random, "accuracy": accuracy(random, LOOKS)},
        },
        "twins": twins(options),
        "symmetries": {name: kind for name in objects if (kind := str(symmetries(name))) != "none"},
        "failures": listed([record for record in records if answer(record, LOOKS) != record["expected"]]),
        "pose_failures": listed(
            [record for record in posed if record["symmetric_degrees"] > MISSED_DEGREES],
            lambda record: f"{record['symmetric_degrees']:.0f} degrees after {len(record['answers'])} looks",
        ),
        "targets": {
            "accuracy": target(figures["accuracy"], ">=", 0.985),
            "symmetric_degrees": target(figures["symmetric_degrees"], "<=", 10),
            "episode_seconds": target(figures["episode_seconds"], "<=", 1),
            "extra_looks_saved": target(figures["extra_looks_saved"], ">=", 1 / 3),
        },
    }


def episode(
    library: Library,
    name: str,
    seed: int,
    index: int = 0,
    policy: Policy = "free-energy",
    settings: SingleSettings = YCB77,
) -> Figures:
    """Name and pose one object. Both policies get the same first look. `seconds` includes rendering."""
    world_seed, agent_seed = seeds("ycb77", name, seed, index)
    world = SingleObjectWorld(built_in_object(name) if name in TWINS else ycb_mesh(name), settings, world_seed)
    started = time.perf_counter()
    agent = Agent(library, limits=Limits(distance=world.distances), seed=agent_seed, policy=policy)
    taken = list(looks(agent, world, LOOKS))
    seconds, belief = time.perf_counter() - started, taken[-1].belief
    raw = symmetric = None
    if belief.name == name and belief.T_object_camera is not None:
        raw, symmetric = (
            math.degrees(rotation_error(belief.T_object_camera, world.T_object_camera, allowed))
            for allowed in (None, None if name in TWINS else symmetries(name))
        )
    return {
        "expected": name,
        "answers": [look.belief.name for look in taken],
        "confidences": [float(look.belief.confidence) for look in taken],
        "sure_at_first": bool(taken[0].belief.sure),
        "degrees": raw,
        "symmetric_degrees": symmetric,
        "seconds": seconds,
        "agent_seconds": sum(look.seconds for look in taken),
    }


def twins(options: Options) -> Figures:
    """The choice of views again, on two built-in boxes that only one side tells apart. It has no target."""
    library = taught("built-in", {name: partial(built_in_object, name) for name in TWINS}, "mesh").library
    episodes = {
        policy: [
            episode(library, name, options.seed, index, policy)
            for name in TWINS
            for index in range(5 if options.quick else TWIN_EPISODES)
        ]
        for policy in get_args(Policy)
    }
    unsure = {
        policy: [record for record in records if not record["sure_at_first"]] for policy, records in episodes.items()
    }
    return {
        policy: {
            "episodes": len(records),
            "extra_looks": mean([len(r["answers"]) - 1 for r in records]),
            "accuracy": accuracy(records, LOOKS),
        }
        for policy, records in unsure.items()
    }


@cache
def symmetries(name: str) -> Symmetries:
    """Of a YCB object, kept between runs."""
    finder = source_hash("whatwhere.evaluation.symmetries", "whatwhere.render.mesh_files")
    path = CACHE / "symmetries" / finder / f"{name}.json"
    if not path.exists():
        found = find_symmetries(ycb_mesh(name))
        text = json.dumps([found.turns, found.axis, found.spherical], default=np.ndarray.tolist)
        write_durably(path, text.encode())
    turns, axis, spherical = json.loads(path.read_text())
    return Symmetries(np.array(turns), None if axis is None else np.array(axis), spherical)
