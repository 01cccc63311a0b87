"""`eth80`: real photographs of 40 objects, five alike in each class. `eth80-tune` never reads the test views."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks import dino
from benchmarks.columns import Columns, log, taught
from benchmarks.episodes import (
    accuracy,
    answer,
    best_true_rate,
    calibration_error,
    listed,
    looks,
    mean,
    median,
    resumed,
    seeds,
)
from benchmarks.results import Figures, Options, data_folder, target
from whatwhere import Agent, Library, Limits, Recording
from whatwhere.evaluation.detection import roc_area, roc_curve
from whatwhere.evaluation.poses import rotation_error, viewpoint_error
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Clip, Frame

CLASSES = ("apple", "car", "cow", "cup", "dog", "horse", "pear", "tomato")
QUICK_CLASSES = ("cow",)
LOOKS = 3
UNTAUGHT = "5"  # The last letter of the names that the ROC leaves untaught.
FALSE_RATES = (0.0, 0.01, 0.05, 0.1, 0.2, 0.5)
DINO_SIDES = (112, 224)
WRONG_DEGREES = 180.0  # The error of a view that gets the wrong name.


def split(frames: Sequence[Frame], tuning: bool = False) -> tuple[list[Frame], list[Frame]]:
    """Teaching and test views. For tuning, the teaching views are split again in the same way."""
    ordered = sorted(frames, key=lambda frame: frame.name)
    teaching = [frame for index, frame in enumerate(ordered) if index % 4 != 2]
    return split(teaching) if tuning else (teaching, ordered[2::4])


@cache
def views(name: str, tuning: bool = False) -> tuple[list[Frame], list[Frame]]:
    """One object's teaching and test views."""
    return split(Recording.open(data_folder("eth80") / name).clips[0].frames, tuning)


def columns_of(names: Sequence[str], tuning: bool = False) -> Columns:
    """Taught from the teaching views, with their masks."""
    sources = {name: partial(Recording, [Clip("", views(name, tuning)[0])]) for name in names}
    return taught("eth80-tune" if tuning else "eth80", sources, "recording")


class Photographs:
    """A camera that can stand only where a test view was taken, in a world that is turned and shifted at random."""

    def __init__(self, frames: Sequence[Frame], start: int, rng: np.random.Generator) -> None:
        T_world_recording = np.eye(4)
        T_world_recording[:3] = np.c_[Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.uniform(-1, 1, 3)]
        order = rng.permutation(len(frames))  # Or a view's place in the list would tell its angles.
        self._frames, self._at = [frames[index] for index in order], int(np.flatnonzero(order == start)[0])
        self.views = np.array([T_world_recording @ frame.T_world_camera for frame in self._frames])

    def look(self) -> Observation:
        """The photograph, without its mask."""
        return Observation(self._frames[self._at].load(), self._frames[self._at].camera, self.views[self._at])

    def move_to(self, T_world_camera: np.ndarray) -> None:
        """Go to the nearest view."""
        self._at = int(np.linalg.norm(self.views - T_world_camera, axis=(1, 2)).argmin())


def episode(library: Library, name: str, seed: int, index: int = 0, tuning: bool = False, most: int = LOOKS) -> Figures:
    """Start at the test view `index`. The errors and `known` are those of the first look."""
    world_seed, agent_seed = seeds("eth80", name, seed, index)
    frames = views(name, tuning)[1]
    camera = Photographs(frames, index, np.random.default_rng(world_seed))
    agent = Agent(library, limits=Limits(views=list(camera.views)), seed=agent_seed)
    beliefs = [look.belief for look in looks(agent, camera, most)]
    # A column keeps its recording's axes, so the rotations compare directly.
    found = beliefs[0].T_object_camera if beliefs[0].name == name else None
    return _errors(found, frames[index]) | {
        "expected": name if name in library.names else None,
        "answers": [belief.name for belief in beliefs],
        "confidences": [float(belief.confidence) for belief in beliefs],
        "known": math.fsum(p for known, p in beliefs[0].probabilities.items() if known is not None),
    }


def eth80(options: Options, tuning: bool = False) -> Figures:
    """Every test view starts an episode. The seed draws the world frames and the rival's later views."""
    title = "eth80-tune" if tuning else "eth80"
    names = [f"{kind}{number}" for kind in (QUICK_CLASSES if options.quick else CLASSES) for number in range(1, 6)]
    cases = [(name, options.seed, index) for name in names for index in range(len(views(name, tuning)[1]))]
    every, most = (columns_of(chosen, tuning) for chosen in (names, [n for n in names if not n.endswith(UNTAUGHT)]))
    records = resumed(title, every, cases, partial(episode, every.library, tuning=tuning))
    open_set = resumed(f"{title}-roc", most, cases, partial(episode, most.library, tuning=tuning, most=1))

    figures = _scores(records)
    sides = (DINO_SIDES[:1] if options.quick else DINO_SIDES) if dino.available() else ()
    return figures | {
        "episodes": len(records),
        "calibration_error": calibration_error(records),
        "mean_looks": mean([len(record["answers"]) for record in records]),
        "training_minutes": sum(every.teach_seconds.values()) / 60,
        "classes": {
            kind: _scores(mine) for kind in CLASSES if (mine := [r for r in records if r["object"][:-1] == kind])
        },
        "fifth_untaught": _roc(open_set) | {"accuracy": accuracy(open_set, 1)},
        "dino": {f"{side}px": rival(names, options.seed, tuning, side) for side in sides},
        "failures": listed([r for r in records if {answer(r, 1), answer(r, LOOKS)} != {r["expected"]}]),
        "targets": {
            "one_look_accuracy": target(figures["one_look_accuracy"], ">=", 0.975),
            "three_look_accuracy": target(figures["three_look_accuracy"], ">=", 0.995),
            "median_degrees": target(figures["median_degrees"], "<=", 12),
        },
    }


def rival(names: Sequence[str], seed: int, tuning: bool, side: int) -> Figures:
    """The nearest template by cosine. It cannot plan, so later looks are random, and it never answers "unknown"."""
    log(f"DINOv2 at {side} pixels.")
    templates, tests = (
        np.stack([dino.cached_features([frame.load() for frame in views(name, tuning)[half]], side) for name in names])
        for half in (0, 1)
    )
    rng, records = np.random.default_rng(seed), []
    is_taught = np.array([not name.endswith(UNTAUGHT) for name in names])
    for number, name in enumerate(names):
        cosines = np.einsum("vf,otf->vot", tests[number], templates)
        teaching, frames = views(name, tuning)
        for index, frame in enumerate(frames):
            seen = [index, *rng.permutation(np.delete(np.arange(len(frames)), index))[: LOOKS - 1]]
            answers = [names[best] for best in cosines[seen].max(axis=2).cumsum(axis=0).argmax(axis=1)]
            found = teaching[cosines[index, number].argmax()].T_world_camera if answers[0] == name else None
            known = float(cosines[index, is_taught].max())
            records.append(
                _errors(found, frame) | {"object": name, "expected": name, "answers": answers, "known": known}
            )
    return _scores(records) | {"fifth_untaught": _roc(records)}


def _errors(found: np.ndarray | None, frame: Frame) -> Figures:
    return {
        key: WRONG_DEGREES if found is None else math.degrees(error(found, frame.T_world_camera))
        for key, error in (("degrees", rotation_error), ("direction_degrees", viewpoint_error))
    }


def _scores(records: Sequence[Figures]) -> Figures:
    return {
        "one_look_accuracy": accuracy(records, 1),
        "three_look_accuracy": accuracy(records, LOOKS),
        "median_degrees": median([record["degrees"] for record in records]),
        "median_direction_degrees": median([record["direction_degrees"] for record in records]),
    }


def _roc(records: Sequence[Figures]) -> Figures:
    """Taught objects are the positives. The curve is given as the best true rate within each false one."""
    curve = roc_curve(
        *([r["known"] for r in records if r["object"].endswith(UNTAUGHT) == new] for new in (False, True))
    )
    return {
        "auc": roc_area(curve),
        "roc": {f"{rate:g}": best_true_rate(curve, rate) for rate in FALSE_RATES},
    }
