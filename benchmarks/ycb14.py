"""`ycb14` and `ycb14-paper`: the paper's nine known and five unknown objects, named and reached."""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.columns import Columns, Starmap, ycb_columns, ycb_mesh
from benchmarks.episodes import accuracy, answer, calibration_error, listed, looks, mean, median, resumed, seeds
from benchmarks.results import Figures, Options, target
from whatwhere import Agent, Library, Limits
from whatwhere.evaluation.poses import rotation_error
from whatwhere.recognition.belief import Pose
from whatwhere.sim.single import YCB14, SingleObjectWorld

KNOWN = (
    *("001_chips_can", "002_master_chef_can", "003_cracker_box", "005_tomato_soup_can", "006_mustard_bottle"),
    *("008_pudding_box", "011_banana", "012_strawberry", "025_mug"),
)
UNKNOWN = ("007_tuna_fish_can", "017_orange", "032_knife", "035_power_drill", "038_padlock")
STARTS, DRAWS, GOALS = 20, 5, 20
LOOKS, MOST_LOOKS, MOVES = 3, 5, 3
MISSED_DEGREES, MISSED_MM = 5, 30  # Beyond these a goal is listed among the failures.
PAPER_SECONDS, QUICK_PAPER_SECONDS = 180.0, 15.0  # Of training, for each object.
PUBLISHED = {
    "static_accuracy": 0.925,
    "embodied_accuracy": 0.98,
    "reach_degrees": 4.7,
    "reach_mm": 1.4,
    "reach_mm_read_as_square_metres": 38,
}


class Course(NamedTuple):
    """Where the camera went, from the start on, and where it should have."""

    world: SingleObjectWorld
    poses: list[Pose]
    T_world_goal: Pose
    status: str

    def errors(self) -> Figures:
        """At the start and after each move."""
        return {
            "degrees": [math.degrees(rotation_error(T, self.T_world_goal)) for T in self.poses],
            "mm": [1000 * float(np.linalg.norm(T[:3, 3] - self.T_world_goal[:3, 3])) for T in self.poses],
        }


class Episodes(NamedTuple):
    """The records of the whole protocol."""

    named: list[Figures]
    by_draw: list[list[Figures]]
    """The same, in sets that each have their own starts of every object."""
    reached: list[Figures]


def ycb14(options: Options) -> Figures:
    """The default recipe."""
    figures = _figures(ycb_columns(KNOWN), options)
    return figures | {
        "targets": {
            "static_accuracy": target(figures["static_accuracy"], ">=", 0.98),
            "embodied_accuracy": target(figures["embodied_accuracy"], ">=", 0.995),
            "reach_degrees": target(figures["reach_degrees"], "<=", 2),
            "reach_mm": target(figures["reach_mm"], "<=", 12),
        }
    }


def ycb14_paper(options: Options) -> Figures:
    """The published recipe on the same episodes. It has no targets."""
    return _figures(paper_columns(options), options) | {"published": PUBLISHED}


def paper_columns(options: Options) -> Columns:
    """The nine, taught one after another."""
    return ycb_columns(KNOWN, "paper", QUICK_PAPER_SECONDS if options.quick else PAPER_SECONDS)


def episode(library: Library, name: str, seed: int, index: int = 0) -> Figures:
    """Name one object from a random start."""
    world_seed, agent_seed = seeds("ycb14", name, seed, index)
    world = SingleObjectWorld(ycb_mesh(name), YCB14, world_seed)
    agent = Agent(library, limits=Limits(distance=world.distances), seed=agent_seed)
    beliefs = [look.belief for look in looks(agent, world, MOST_LOOKS)]
    return {
        "expected": name if name in KNOWN else None,
        "answers": [belief.name for belief in beliefs],
        "confidences": [float(belief.confidence) for belief in beliefs],
    }


def reach(library: Library, name: str, seed: int, index: int = 0) -> Course:
    """Go from a random start to where a goal image was taken."""
    world_seed, agent_seed = seeds("ycb14-reach", name, seed, index)
    world = SingleObjectWorld(ycb_mesh(name), YCB14, world_seed)
    T_world_goal = world.random_view()
    agent = Agent(library, limits=Limits(distance=world.distances), seed=agent_seed)
    agent.set_goal(world.render(T_world_goal).image, world.camera)
    poses = [world.T_world_camera for _ in looks(agent, world, MOVES + 1)]
    return Course(world, poses, T_world_goal, agent.status)


def reach_episode(library: Library, name: str, seed: int, index: int = 0) -> Figures:
    """The record of one `reach`."""
    course = reach(library, name, seed, index)
    return course.errors() | {"status": course.status}


def all_episodes(columns: Columns, options: Options, starmap: Starmap = itertools.starmap) -> Episodes:
    """Run those that have not been run."""
    starts, draws, goals = (4, 1, 3) if options.quick else (STARTS, DRAWS, GOALS)
    cases = [(name, options.seed, index) for name in KNOWN + UNKNOWN for index in range(starts * draws)]
    named = resumed("ycb14", columns, cases, partial(episode, columns.library), starmap)
    cases = [(name, options.seed, index) for name in KNOWN for index in range(goals)]
    reached = resumed("ycb14-reach", columns, cases, partial(reach_episode, columns.library), starmap)
    by_draw = [[record for record in named if record["index"] // starts == draw] for draw in range(draws)]
    return Episodes(named, by_draw, reached)


def _figures(columns: Columns, options: Options) -> Figures:
    named, by_draw, reached = all_episodes(columns, options)

    def scores(names: tuple[str, ...]) -> Figures:
        mine, ends = ([record for record in records if record["object"] in names] for records in (named, reached))
        return {
            "static_accuracy": accuracy(mine, 1),
            "embodied_accuracy": accuracy(mine, LOOKS),
            "reach_degrees": mean([record["degrees"][-1] for record in ends]),
            "reach_mm": mean([record["mm"][-1] for record in ends]),
        }

    return scores(KNOWN + UNKNOWN) | {
        "episodes": len(named),
        "accuracy_by_looks": [accuracy(named, count) for count in range(1, MOST_LOOKS + 1)],
        "static_accuracy_by_draw": [accuracy(records, 1) for records in by_draw],
        "embodied_accuracy_by_draw": [accuracy(records, LOOKS) for records in by_draw],
        "mean_looks": mean([min(len(record["answers"]), LOOKS) for record in named]),
        "calibration_error": calibration_error(named),
        "goals": len(reached),
        "median_reach_degrees": median([record["degrees"][-1] for record in reached]),
        "median_reach_mm": median([record["mm"][-1] for record in reached]),
        "reach_degrees_by_moves": [mean([r["degrees"][: n + 1][-1] for r in reached]) for n in range(MOVES + 1)],
        "reach_mm_by_moves": [mean([r["mm"][: n + 1][-1] for r in reached]) for n in range(MOVES + 1)],
        "training_minutes": sum(columns.teach_seconds.values()) / 60,
        "known": scores(KNOWN),
        "unknown": scores(UNKNOWN),
        "objects": {name: scores((name,)) for name in KNOWN + UNKNOWN},
        "failures": listed([r for r in named if {answer(r, 1), answer(r, LOOKS)} != {r["expected"]}]),
        "reach_failures": listed(
            [r for r in reached if r["degrees"][-1] > MISSED_DEGREES or r["mm"][-1] > MISSED_MM],
            lambda r: f"{r['degrees'][-1]:.1f} degrees, {r['mm'][-1]:.0f} mm, {len(r['mm']) - 1} moves, {r['status']}",
        ),
    }
