"""`speed`: every command and call beside its floor, and the inner loops beside their rivals."""

from dataclasses import asdict

from benchmarks.results import Figures, Options, target
from benchmarks.speed import calls, commands, races
from benchmarks.speed.inputs import CLIP_FRAMES, PETS_FRAMES, Inputs
from benchmarks.speed.looks import look_speed
from benchmarks.speed.processes import bare_start
from benchmarks.speed.timing import Machine

PARTS = {
    "segmenter": races.segmenter,
    "splat": races.splatting,
    "mesh_views": races.mesh_views,
    "search": races.search,
    "recognition": lambda given: look_speed(given.options),
}


def speed(options: Options) -> Figures:
    """A quick run has only small inputs, and few commands."""
    given, machine = Inputs(options), Machine.measure()
    figures = {name: part(given) for name, part in PARTS.items()}
    targets = {name: goal for part in figures.values() for name, goal in part.pop("targets").items()}
    tables = {
        name: [case.time(machine) for case in cases if case.quick or not options.quick]
        for name, cases in (("calls", calls.calls(given)), ("commands", commands.commands(given)))
    }
    return {
        "machine": asdict(machine) | {"import_torch_seconds": bare_start(with_torch=True)},
        **{name: part for name, part in figures.items() if part},
        **tables,
        "targets": targets | _targets(given, tables["calls"] + tables["commands"]),
    }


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
