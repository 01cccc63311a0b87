"""What every benchmark takes and records."""

import operator
import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from whatwhere.errors import WhatwhereError
from whatwhere.training.devices import best_device

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
PICTURES = ROOT / "docs" / "figures"

Figures = dict[str, Any]


@dataclass(frozen=True)
class Options:
    """The command line's options."""

    seed: int
    quick: bool
    recorded: bool = False
    """The run's figures and pictures are the project's."""

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise WhatwhereError(f"The seed cannot be negative: {self.seed}.")

    @property
    def pictures(self) -> Path:
        """Where a run leaves its pictures."""
        folder = PICTURES if self.recorded else ROOT / ".cache" / "figures"
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def target(figure: float | None, relation: Literal["<", "<=", ">="], bound: float | None) -> Figures:
    """A figure beside its target. A figure that is undefined does not meet it."""
    holds = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}[relation]
    met = figure is not None and bound is not None and bool(holds(figure, bound))
    return {"figure": figure, "target": None if bound is None else f"{relation} {bound:.6g}", "met": met}


def data_folder(name: str) -> Path:
    """A data set under WHATWHERE_DATA."""
    root = os.environ.get("WHATWHERE_DATA")
    if root is None or not (Path(root) / name).is_dir():
        raise WhatwhereError(f"This benchmark needs data: set WHATWHERE_DATA to a folder that holds {name}/.")
    return Path(root).absolute() / name


def commit() -> str | None:
    """The checked-out commit, marked if the code differs from it; None outside a git checkout."""
    if not (ROOT / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    changes = git("status", "--porcelain", "--", "src", "benchmarks", ":!benchmarks/results")
    return git("rev-parse", "--short", "HEAD") + ("-dirty" if changes else "")


def hardware() -> Figures:
    """The processor, and how much of it torch uses."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    device = best_device()
    return {
        "cpu": names[0] if names else platform.machine(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "torch": torch.__version__,
    }
