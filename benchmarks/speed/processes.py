"""Timing a command in a process of its own, from before Python starts until it has exited."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.cache import COMMAND, LAUNCHER
from benchmarks.results import Figures
from benchmarks.speed.timing import Machine, Work, operations, row
from whatwhere.commands.reach import NOT_REACHED
from whatwhere.commands.train import LEARNING_FAILED
from whatwhere.errors import WhatwhereError

OUT = "out"  # A command runs in an empty folder, so this name is free.
FINISHED = (0, LEARNING_FAILED, NOT_REACHED)
SERVING, COMPILED = "http://127.0.0.1", "[cache] data saved"
DEAF_LAUNCHER = f"import signal; signal.signal(signal.SIGINT, lambda *_: None){LAUNCHER}"
BARE_STARTS = 3


class Run(NamedTuple):
    """How one process went."""

    seconds: float
    cpu_seconds: float
    gigabytes: float
    written_bytes: int
    compiled: bool


@dataclass(frozen=True)
class Job:
    """A command's words, and what it cannot avoid."""

    words: Sequence[object]
    reading: Work | None = None
    network: Work | None = None
    """It takes at least the operations of this..."""
    times: int = 1
    """...so many times."""


@dataclass(frozen=True)
class Command:
    """One command on one input."""

    name: str
    input: str
    prepare: Callable[[], Job]
    quick: bool = False
    """It is also part of a quick run."""
    repeats: int = 1
    """Its time is the median of so many runs."""
    first_ever: bool = False
    """numba has compiled nothing yet."""

    def time(self, machine: Machine) -> Figures:
        """Run it. Unless it is the first ever, a run that had to compile is made again."""
        job = self.prepare()
        words = [*COMMAND, *self.name.split(), *map(str, job.words)]
        runs = [run(words, first_ever=self.first_ever) for _ in range(self.repeats)]
        runs = sorted(run(words) if each.compiled and not self.first_ever else each for each in runs)
        middle, counted = runs[len(runs) // 2], job.times * operations(job.network) if job.network else 0
        floor = bare_start(with_torch=self.name != "--help") + machine.floor(counted, job.reading, middle.written_bytes)
        return row(self.name, self.input, middle.seconds, floor, middle.gigabytes, cpu_seconds=middle.cpu_seconds)


@cache
def bare_start(*, with_torch: bool) -> float:
    """Seconds for a process that only starts, and exits without tidying up."""
    program = f"import os{', torch' * with_torch}; os._exit(0)"
    return statistics.median(run([sys.executable, "-c", program]).seconds for _ in range(BARE_STARTS))


def run(words: Sequence[str], *, first_ever: bool = False) -> Run:
    """A server is timed until it prints its address, and then interrupted."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as kernels:
        # An installed package has its bytecode.
        settings = {"PYTHONDONTWRITEBYTECODE": "", "NUMBA_DEBUG_CACHE": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        settings |= {"NUMBA_CACHE_DIR": kernels} if first_ever else {}
        serves = "view" in words
        before, started, ready, said = os.times(), time.perf_counter(), None, ""
        with subprocess.Popen(
            [sys.executable, "-c", DEAF_LAUNCHER, *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=os.environ | settings,
            text=True,
            start_new_session=serves,
        ) as process:
            for line in process.stderr:
                said += line
                if serves and line.startswith(SERVING):
                    ready = time.perf_counter()
                    os.killpg(process.pid, signal.SIGINT)
            peak = process.stdout.read()
        taken, after = (ready or time.perf_counter()) - started, os.times()
        if process.returncode not in FINISHED:
            raise WhatwhereError(f"{' '.join(words)} ended with status {process.returncode}: {said[-500:]}")
        return Run(
            seconds=taken,
            cpu_seconds=after.children_user + after.children_system - before.children_user - before.children_system,
            gigabytes=int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9,
            written_bytes=sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()),
            compiled=COMPILED in said,
        )
