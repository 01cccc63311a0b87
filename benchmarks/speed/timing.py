"""Clocks, peak memory, and what the machine can do at best."""

import ctypes
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.columns import log
from benchmarks.results import Figures
from whatwhere.training.devices import mixed_precision

Work = Callable[[], object]

ENOUGH_SECONDS, MOST_REPEATS = 0.3, 200
MATRIX_SIDE = 1024
WRITTEN_BYTES = 2**25
MEMORY = Path("/proc/self")


@dataclass(frozen=True)
class Machine:
    """Rates measured in this run, which turn a job's size into its floor."""

    operations_per_second: float
    """In large matrix products on all cores, in bfloat16 where the processor has it."""
    written_bytes_per_second: float

    @classmethod
    def measure(cls) -> "Machine":
        with mixed_precision("cpu"):
            matrix = torch.ones(MATRIX_SIDE, MATRIX_SIDE) @ torch.eye(MATRIX_SIDE)
            product = min(repeated(lambda: matrix @ matrix))
        with tempfile.TemporaryDirectory() as folder:
            writing = min(repeated(partial(Path(folder, "file").write_bytes, b"x" * WRITTEN_BYTES)))
        return cls(2 * MATRIX_SIDE**3 / product, WRITTEN_BYTES / writing)

    def floor(self, operations: float, reading: Work | None, written_bytes: int = 0) -> float:
        """Seconds for so many operations, for `reading` alone, and for writing so many bytes."""
        least = min(repeated(reading)) if reading else 0
        return least + operations / self.operations_per_second + written_bytes / self.written_bytes_per_second


def seconds(work: Work) -> float:
    """By the wall clock."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def repeated(work: Work) -> list[float]:
    """The seconds of one call, or of many if they are short."""
    times: list[float] = []
    while sum(times) < ENOUGH_SECONDS and len(times) < MOST_REPEATS:
        times.append(seconds(work))
    return times


def interleaved(
    sides: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any], turn: int
) -> dict[str, list[float]]:
    """Each side's seconds for each input. They take `turn` inputs by turns, so that all meet the same machine.

    The first turn warms them up and does not count.
    """
    times: dict[str, list[float]] = {name: [] for name in sides}
    for first in range(0, len(inputs), turn):
        for name, side in sides.items():
            times[name] += [seconds(partial(side, each)) for each in inputs[first : first + turn]]
    return {name: each[turn:] for name, each in times.items()}


def median_milliseconds(times: Mapping[str, Sequence[float]]) -> Figures:
    """Of each side."""
    return {f"{name}_ms": 1000 * statistics.median(each) for name, each in times.items()}


def operations(work: Work) -> int:
    """Multiplications and additions in torch's matrix products and convolutions. Other work is not counted."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def memory_watch() -> Callable[[], float | None]:
    """A function that says by how many gigabytes this process has been larger since now. It needs Linux."""

    def peak() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", (MEMORY / "status").read_text())[0]) * 1024 / 1e9

    try:
        ctypes.CDLL(None).malloc_trim(0)  # Or else memory that was freed earlier would be used again, unseen.
        (MEMORY / "clear_refs").write_text("5")  # The peak starts again from the present size.
    except (AttributeError, OSError, TypeError):
        return lambda: None
    before = peak()
    return lambda: max(peak() - before, 0)


def row(name: str, given: str, taken: float, floor: float, gigabytes: float | None, **more: float) -> Figures:
    """One line of a table, to four digits."""
    log(f"{name} ({given}): {taken:.4g} s, {taken / floor:.1f} times its floor.")
    numbers = {"seconds": taken, "floor_seconds": floor, "gigabytes": gigabytes} | more
    return {"name": name, "input": given} | {key: each and float(f"{each:.4g}") for key, each in numbers.items()}
