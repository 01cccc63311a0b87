"""Episodes of an agent: running one, resuming many, and summing them up."""

import itertools
import json
import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.cache import CACHE, SOURCE, source_hash
from benchmarks.columns import Columns, Starmap, digest, log
from benchmarks.results import Figures
from whatwhere import Agent
from whatwhere.recognition.belief import Belief
from whatwhere.recordings.observation import MovingCamera

Case = tuple[str, int, int]  # The object, the benchmark's seed, and which of that object's episodes.

LOG_SECONDS = 10
MOST_FAILURES = 100


@dataclass(frozen=True)
class Look:
    """One observation's outcome."""

    belief: Belief
    seconds: float
    """The agent's own, for the look and for choosing the next view."""
    planned: bool
    """Whether it chose one."""


def seeds(purpose: str, name: str, seed: int, index: int) -> tuple[tuple[int, ...], int]:
    """One episode's seed for the world, and an unrelated one for the agent."""
    world = (zlib.crc32(purpose.encode()), zlib.crc32(name.encode()), seed, index)
    return world, int(digest(world), 16) % 2**31


def looks(agent: Agent, camera: MovingCamera, most: int) -> Iterator[Look]:
    """Look and move until the agent stops or has had `most` looks. Each is yielded before the camera moves on."""
    for count in range(1, most + 1):
        seen, started = camera.look(), time.perf_counter()
        belief = agent.observe(seen.image, seen.camera, seen.T_world_camera)
        view = agent.next_view()
        yield Look(belief, time.perf_counter() - started, view is not None)
        if view is None or count == most:
            return
        camera.move_to(view)


def resumed(
    title: str,
    columns: Columns,
    cases: Sequence[Case],
    run: Callable[..., Figures],
    starmap: Starmap = itertools.starmap,
) -> list[Figures]:
    """`run(*case)` for each case, except those that the same columns and code have run before."""
    journal = CACHE / "episodes" / f"{title}-{digest(columns.key, _code_hash(columns.recipe))}.jsonl"
    journal.parent.mkdir(parents=True, exist_ok=True)
    text = journal.read_text() if journal.exists() else ""
    whole = text[: text.rfind("\n") + 1]  # A kill may have cut the last line short.
    done = {(r["object"], r["seed"], r["index"]): r for r in map(json.loads, whole.splitlines())}
    waiting, logged = [case for case in cases if case not in done], -math.inf
    with journal.open("a") as file:
        file.truncate(len(whole))
        outcomes = zip(waiting, starmap(run, waiting), strict=True)
        for number, (case, outcome) in enumerate(outcomes, len(cases) - len(waiting) + 1):
            line = json.dumps(dict(zip(("object", "seed", "index"), case, strict=True)) | outcome)
            print(line, file=file, flush=True)
            done[case] = json.loads(line)
            if time.monotonic() - logged > LOG_SECONDS or number == len(cases):
                log(f"{title}: episode {number} of {len(cases)}, {case[0]}.")
                logged = time.monotonic()
    return [done[case] for case in cases]


def answer(record: Figures, within: int) -> str | None:
    """What the agent said after so many looks, or when it stopped before that."""
    return record["answers"][:within][-1]


def accuracy(records: Sequence[Figures], within: int) -> float | None:
    """The share of episodes whose answer is the one `expected`."""
    return mean([answer(record, within) == record["expected"] for record in records])


def calibration_error(records: Sequence[Figures]) -> float:
    """The mean gap between the first look's confidence and how often it is right, over ten bins of confidence."""
    confidences = np.array([record["confidences"][0] for record in records])
    gaps = confidences - [answer(record, 1) == record["expected"] for record in records]
    return float(np.abs(np.bincount((10 * confidences).astype(int).clip(max=9), gaps)).sum() / len(records))


def best_true_rate(curve: np.ndarray, false_rate: float) -> float:
    """The highest true rate on a ROC curve within this false one."""
    return float(curve[curve[:, 0] <= false_rate + 1e-9, 1].max())


def mean(values: Sequence[float]) -> float | None:
    """None if there are none."""
    return float(np.mean(values)) if len(values) else None


def median(values: Sequence[float]) -> float | None:
    """None if there are none."""
    return float(np.median(values)) if len(values) else None


def listed(records: Sequence[Figures], describe: Callable[[Figures], str] | None = None) -> list[str]:
    """A line for each episode, as `object #index: what happened`. By default that is its answers."""
    lines = [
        f"{r['object']} #{r['index']}: {describe(r) if describe else ' > '.join(a or 'unknown' for a in r['answers'])}"
        for r in records[:MOST_FAILURES]
    ]
    return lines + ([f"and {len(records) - MOST_FAILURES} more"] if len(records) > MOST_FAILURES else [])


@cache
def _code_hash(recipe: str) -> str:
    packages = ("recognition.agent", "recognition.library", f"recognition.{recipe}.inference")
    packages += ("sim.single", "sim.table", "evaluation.poses", "evaluation.detection")
    protocols = ("episodes", "ycb14", "ycb77", "eth80", "clutter")
    texts = [Path(__file__).with_name(f"{name}.py").read_text() for name in protocols]
    verifier = (
        (SOURCE / "whatwhere" / "weights" / "verifier" / "model.safetensors").read_bytes() if recipe == "fast" else b""
    )
    return digest(source_hash(*(f"whatwhere.{package}" for package in packages)), texts, verifier)
