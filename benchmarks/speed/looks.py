"""Recognition's targets: teaching, and a look with planning, beside DINOv2-small."""

import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice

from benchmarks import dino, ycb14, ycb77
from benchmarks.columns import log, ycb_columns, ycb_mesh, ycb_path
from benchmarks.episodes import Look, looks, median, seeds
from benchmarks.results import Figures, Options, target
from whatwhere import Agent, Library, Limits
from whatwhere.sim.single import YCB14, YCB77, SingleObjectWorld, SingleSettings

TIMED_TEACHING = ("003_cracker_box", "025_mug", "035_power_drill")
WARM_UP_EPISODES, EPISODES, MOST_EPISODES = 3, 80, 800
LEAST_PLANS = 20
DINO_CALLS = 30


def look_speed(options: Options) -> Figures:
    """Nine objects as in `ycb14` and 77 as in `ycb77`."""
    teaching = {name: _teach_seconds(name) for name in TIMED_TEACHING[: 1 if options.quick else None]}
    few = _looks(ycb14.KNOWN, ycb14.KNOWN + ycb14.UNKNOWN, YCB14, options)
    names = ycb14.KNOWN if options.quick else ycb77.names()
    many = _looks(names, names, YCB77, options)
    return {
        "teach_seconds": teaching,
        "look_9": few,
        "look_77": many,
        "dino_view_ms": _dino_milliseconds() if not options.quick and dino.available() else None,
        "targets": {
            "teach_seconds": target(max(teaching.values()), "<=", 60),
            "look_9_ms": target(few["with_planning_ms"], "<=", 30),
            "look_77_ms": target(many["with_planning_ms"], "<=", 100),
        },
    }


def _teach_seconds(name: str) -> float:
    """From the mesh file to the saved column, and never from the cache."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        Library(folder).teach(ycb_path(name), name)
        return time.perf_counter() - started


def _looks(known: Sequence[str], shown: Sequence[str], settings: SingleSettings, options: Options) -> Figures:
    """Medians. A look that leaves the agent sure needs no plan, so those that had one are timed apart."""
    library, taken = ycb_columns(known).library, list[Look]()
    least, most = (EPISODES // 4, EPISODES) if options.quick else (EPISODES, MOST_EPISODES)
    for index, name in enumerate(islice(cycle(shown), most)):
        world_seed, agent_seed = seeds("speed", name, options.seed, index)
        world = SingleObjectWorld(ycb_mesh(name), settings, world_seed)
        episode = list(
            looks(Agent(library, limits=Limits(distance=world.distances), seed=agent_seed), world, ycb77.LOOKS)
        )
        taken += episode if index >= WARM_UP_EPISODES else []
        if index >= least and sum(look.planned for look in taken) >= LEAST_PLANS:
            break
    planned, unplanned = ([1000 * look.seconds for look in taken if look.planned == plan] for plan in (True, False))
    log(f"Timed {len(taken)} looks with {len(known)} objects.")
    return {
        "objects": len(known),
        "frame": f"{settings.width}x{settings.height}",
        "with_planning_ms": median(planned),
        "without_planning_ms": median(unplanned),
        "looks": len(taken),
        "plans": len(planned),
    }


def _dino_milliseconds() -> float | None:
    """Features of one view, before any matching."""
    image, times = SingleObjectWorld(ycb_mesh(TIMED_TEACHING[0])).look().image, []
    for _ in range(DINO_CALLS):
        started = time.perf_counter()
        dino.features([image])
        times.append(1000 * (time.perf_counter() - started))
    return median(times)
