"""`speed`: every command and call beside its floor, and the inner loops beside their rivals."""

from dataclasses import asdict
from functools import partial

from benchmarks.results import Figures, Options, target
from benchmarks.speed import calls, commands, races
from benchmarks.speed.inputs import CLIP_FRAMES, PETS_FRAMES, Inputs
from benchmarks.speed.journal import journal_path, resumed
from benchmarks.speed.looks import look_speed
from benchmarks.speed.processes import Command, bare_start
from benchmarks.speed.timing import Machine

PARTS = {
    "segmenter": races.segmenter,
    "splat": races.splatting,
    "mesh_views": races.mesh_views,
    "search": races.search,
    "recognition": lambda given: look_speed(given.options),
}


def speed(options: Options) -> Figures:
    """A quick run has only small inputs, and few commands. A run resumes one that did not finish."""
    given, journal = Inputs(options), journal_path(options)
    rates = resumed(journal, {"machine": lambda: asdict(Machine.measure())})["machine"]
    cases = {label: case for label, case in labelled(given).items() if case.quick or not options.quick}
    lines = {name: partial(part, given) for name, part in PARTS.items()}
    lines |= {"start": lambda: {"import_torch_seconds": bare_start(with_torch=True)}}
    lines |= {label: partial(case.time, Machine(**rates)) for label, case in cases.items()}
    done = resumed(journal, lines)
    targets = {name: goal for part in PARTS for name, goal in done[part].pop("targets").items()}
    figures = {
        "machine": rates | done["start"],
        **{name: done[name] for name in PARTS if done[name]},
        **{f"{kind}s": [done[label] for label in cases if label.startswith(kind)] for kind in ("call", "command")},
        "targets": targets | _targets(given, [done[label] for label in cases]),
    }
    journal.unlink()  # The next run measures afresh.
    return figures


def labelled(given: Inputs) -> dict[str, calls.Call | Command]:
    """The lines of both tables."""
    kinds = {"call": calls.calls(given), "command": commands.commands(given)}
    return {f"{kind} {case.name}: {case.input}": case for kind, listed in kinds.items() for case in listed}


def _targets(given: Inputs, rows: list[Figures]) -> Figures:
    def seconds(name: str, start: str = "") -> list[float]:
        return [row["seconds"] for row in rows if row["name"] == name and row["input"].startswith(start)]

    first, many = (seconds("segment", start)[0] for start in (commands.ONE_IMAGE, commands.many_rooms(given)))
    # The difference between two runs leaves out the start of Python and torch. On a busy machine it may be nonsense.
    per_image = 1000 * (many - first) / (given.clips * CLIP_FRAMES - 1) if many > first else None
    video = [PETS_FRAMES / each for each in seconds("segment", commands.PETS)]
    return {
        "help_seconds": target(seconds("--help")[0], "<=", 0.5),
        "first_mask_seconds": target(first, "<=", 4),
        "segment_command_ms": target(per_image, "<=", 6),
        "segment_video_frames_per_second": target(min(video, default=None), ">=", 30),
        "simulate_frames_per_second": target(calls.SIMULATED_CLIPS * CLIP_FRAMES / seconds("simulate")[0], ">=", 100),
    }
