"""`column-ablations`: the `fast` recipe with one part switched off at a time, on the same starts."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.ccn import likeness
from benchmarks.columns import Columns, digest, taught, ycb_columns, ycb_mesh, ycb_names
from benchmarks.episodes import Case, accuracy, answer, looks, mean, median, resumed, seeds
from benchmarks.results import Figures, Options
from benchmarks.ycb14 import KNOWN, LOOKS, STARTS, UNKNOWN
from whatwhere import Agent, Limits
from whatwhere.evaluation.poses import rotation_error
from whatwhere.recognition.fast import fitting, planning, scanning, sightings
from whatwhere.recognition.fast.hypotheses import Hypothesis
from whatwhere.recognition.planner import Policy
from whatwhere.render.objects import TWINS, built_in_object
from whatwhere.render.scene import Instance
from whatwhere.sim.single import YCB14, YCB77, SingleObjectWorld, SingleSettings

FAMILIES = ("screwdriver", "clamp", "marbles", "cups", "toy_airplane", "lego_duplo")
UNTAUGHT_STRIDE = 3
SIZES = {"mug": 1.0, "large-mug": 1.25}
FAMILY_STARTS, TWIN_STARTS, SIZE_STARTS, QUICK_SHARE = 5, 40, 20, 0.2
TUNING_SEEDS = 100  # Added to the seed, for the episodes that set a threshold.


@dataclass(frozen=True)
class Suite:
    """Objects to name, of which the columns know some."""

    title: str
    columns: Columns
    objects: Sequence[str]
    settings: SingleSettings
    starts: int

    def cases(self, seed: int) -> list[Case]:
        """Every start of every object."""
        return [(name, seed, index) for name in self.objects for index in range(self.starts)]

    def world(self, name: str, seed: int, index: int) -> tuple[SingleObjectWorld, int]:
        """One episode's world, and its agent's seed."""
        world_seed, agent_seed = seeds(self.title, name, seed, index)
        return SingleObjectWorld(_parts(name), self.settings, world_seed), agent_seed

    def records(self, variant: str, cases: Sequence[Case], run: Callable[..., Figures]) -> list[Figures]:
        """`run(self, *case)` for each case, with the answer that is expected."""
        code = digest([Path(file).read_text() for file in (__file__, likeness.__file__)])
        records = resumed(f"ablation-{self.title}-{variant}-{code}", self.columns, cases, partial(run, self))
        known = self.columns.teach_seconds
        return [record | {"expected": record["object"] if record["object"] in known else None} for record in records]


@dataclass(frozen=True)
class Ablation:
    """How to switch a part off. The recipe has no switches, so its functions are replaced for the while."""

    replaced: Callable[[], AbstractContextManager[object]] = nullcontext
    policy: Policy = "free-energy"
    after_first_look: bool = False
    """The part acts only then, so an episode that the whole recipe ends after one look need not be run again."""


def _parts(name: str) -> Sequence[Instance]:
    if name in SIZES:
        scales = np.ones((4, 4))
        scales[:3, 3] = SIZES[name]
        return [
            replace(
                part,
                mesh=replace(part.mesh, vertices=part.mesh.vertices * SIZES[name]),
                T_world_mesh=part.T_world_mesh * scales,
            )
            for part in built_in_object("mug")
        ]
    return built_in_object(name) if name in TWINS else ycb_mesh(name)


def _unfitted(surface, T_camera_surface, pixels, stage: fitting.Stage) -> fitting.Fit:
    return fitting.fit(surface, T_camera_surface, pixels, stage._replace(steps=0))


def _looks_unjoined(own: Hypothesis, other: Hypothesis) -> float:
    return sum(sighting.nats_behind(other.sightings[look]) for look, sighting in own.sightings.items())


def _nothing_telling(_: planning.Foresight, views: np.ndarray, *__: np.ndarray) -> np.ndarray:
    return np.zeros(len(views))


ABLATIONS = {
    "pose_fitting": Ablation(partial(patch.object, sightings, "fit", _unfitted)),
    "plain_ground": Ablation(partial(patch.object, scanning, "figure_on_plain_ground", lambda _: None)),
    "choosing_views": Ablation(policy="random", after_first_look=True),
    "imagining_rivals": Ablation(
        partial(patch.object, planning.Foresight, "_telling", _nothing_telling), after_first_look=True
    ),
    "camera_motion": Ablation(partial(patch.object, Hypothesis, "nats_behind", _looks_unjoined), after_first_look=True),
}


def column_ablations(options: Options) -> Figures:
    """Every ablation on every suite."""
    return {"looks": LOOKS, "suites": {suite.title: _compared(suite, options.seed) for suite in suites(options.quick)}}


def suites(quick: bool) -> list[Suite]:
    """The first draw of `ycb14`; YCB's lookalikes, a third of them untaught; two boxes; one mug in two sizes."""
    alike = [name for name in ycb_names() if name.endswith(FAMILIES)]
    known = [name for number, name in enumerate(alike, 1) if number % UNTAUGHT_STRIDE]
    twins, sizes = (
        taught("built-in", {name: partial(_parts, name) for name in pair}, "mesh") for pair in (TWINS, SIZES)
    )
    share = QUICK_SHARE if quick else 1
    return [
        Suite("ycb14", ycb_columns(KNOWN), KNOWN + UNKNOWN, YCB14, round(share * STARTS)),
        Suite("families", ycb_columns(known), alike, YCB77, round(share * FAMILY_STARTS)),
        Suite("twins", twins, TWINS, YCB77, round(share * TWIN_STARTS)),
        Suite("sizes", sizes, tuple(SIZES), YCB77, round(share * SIZE_STARTS)),
    ]


def episode(suite: Suite, name: str, seed: int, index: int, ablation: Ablation) -> Figures:
    """The agent's answers, and the raw error of its first pose if that look named the object."""
    world, agent_seed = suite.world(name, seed, index)
    start = world.T_object_camera
    with ablation.replaced():
        agent = Agent(suite.columns.library, Limits(distance=world.distances), seed=agent_seed, policy=ablation.policy)
        beliefs = [look.belief for look in looks(agent, world, LOOKS)]
    degrees = math.degrees(rotation_error(beliefs[0].T_object_camera, start)) if beliefs[0].name == name else None
    return {"answers": [belief.name for belief in beliefs], "degrees": degrees}


def likeness_episode(suite: Suite, name: str, seed: int, index: int) -> Figures:
    """With no fitted hypotheses there is nothing to plan with or to be sure of, so it takes every look, at random."""
    world, templates = suite.world(name, seed, index)[0], suite.columns.library.ensemble().index
    views = [world.T_world_camera, *(world.random_view() for _ in range(LOOKS - 1))]
    nearest = [likeness.nearest_templates(templates, world.render(T)) for T in views]
    scores = [{proposal.name: proposal.likeness for proposal in look.values()} for look in nearest]
    leaders, degrees = [likeness.leader(scores[: count + 1]) for count in range(LOOKS)], None
    if leaders[0][0] == name:
        degrees = math.degrees(rotation_error(np.linalg.inv(nearest[0][name].T_camera_surface), world.T_object_camera))
    return {"leaders": leaders, "degrees": degrees}


def ablated(suite: Suite, part: str, whole: Sequence[Figures]) -> list[Figures]:
    """The episodes of the whole recipe again, without one of `ABLATIONS`."""
    ablation = ABLATIONS[part]
    cases = [(record["object"], record["seed"], record["index"]) for record in whole]
    changed = [c for c, r in zip(cases, whole, strict=True) if len(r["answers"]) > 1 or not ablation.after_first_look]
    new = dict(zip(changed, suite.records(part, changed, partial(episode, ablation=ablation)), strict=True))
    return [new.get(case, record) for case, record in zip(cases, whole, strict=True)]


def summary(records: Sequence[Figures], whole: Sequence[Figures]) -> Figures:
    """`lost` counts the episodes that only the whole recipe ends right, and `won` those that only this one does."""
    mine, theirs = (np.array([answer(r, LOOKS) == r["expected"] for r in each]) for each in (records, whole))
    return {
        "static_accuracy": accuracy(records, 1),
        "embodied_accuracy": accuracy(records, LOOKS),
        "mean_looks": mean([len(record["answers"]) for record in records]),
        "median_degrees": median([record["degrees"] for record in records if record["degrees"] is not None]),
        "lost": int((theirs & ~mine).sum()),
        "won": int((mine & ~theirs).sum()),
    }


def _compared(suite: Suite, seed: int) -> Figures:
    whole = suite.records("whole", suite.cases(seed), partial(episode, ablation=Ablation()))
    tuning, test = (suite.records("likeness", suite.cases(s), likeness_episode) for s in (seed + TUNING_SEEDS, seed))
    thresholds = [likeness.best_threshold(tuning, count + 1) for count in range(LOOKS)]
    variants = {"prediction_error": [likeness.answered(record, thresholds) for record in test]}
    variants |= {part: ablated(suite, part, whole) for part in ABLATIONS}
    return {
        "objects": len(suite.objects),
        "known": len(suite.columns.teach_seconds),
        "episodes": len(whole),
        "likeness_thresholds": thresholds,
        "whole": summary(whole, whole),
        "without": {part: summary(records, whole) for part, records in variants.items()},
    }
