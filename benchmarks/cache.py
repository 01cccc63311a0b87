"""Recordings and models, kept under .cache/ by their settings and a hash of the source that made them."""

import ast
import hashlib
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import whatwhere
from benchmarks.results import ROOT, Figures, data_folder, target
from whatwhere.commands.train import LEARNING_FAILED
from whatwhere.discovery.run_folder import CHECKPOINT_FOLDER
from whatwhere.errors import WhatwhereError
from whatwhere.sim.simulate import simulate

CACHE = ROOT / ".cache"
SOURCE = Path(whatwhere.__file__).parents[1]
COMMAND = (sys.executable, "-m", "whatwhere")
MOST_GIGABYTES = 4
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""

World = Literal["rooms", "dim-rooms"]


@dataclass(frozen=True)
class Training:
    """How one `whatwhere train` went."""

    budget_minutes: float
    minutes: float | None
    """By the wall clock, for the whole command; None if it was interrupted and resumed."""
    peak_gigabytes: float
    healthy: bool

    def targets(self) -> Figures:
        """The limits on time and memory."""
        return {
            "training_minutes": target(self.minutes, "<=", self.budget_minutes),
            "training_gigabytes": target(self.peak_gigabytes, "<", MOST_GIGABYTES),
        }


def source_hash(*modules: str) -> str:
    """A hash of these modules and all of this project that they import. Comments and layout do not count."""
    trees: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        path = (SOURCE if module.startswith("whatwhere.") else ROOT).joinpath(*module.split(".")).with_suffix(".py")
        if module in trees or not path.is_file():
            continue
        tree = ast.parse(path.read_bytes())
        trees[module] = ast.dump(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module:
                waiting += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(repr(sorted(trees.items())).encode()).hexdigest()[:10]


def learner_hash(recipe: str) -> str:
    """A hash of all that a discovery recipe learns with."""
    return source_hash(f"whatwhere.discovery.{recipe}.learner", "whatwhere.discovery.survey", "whatwhere.training.loop")


def cached_recording(name: str, write: Callable[[Path], None]) -> Path:
    """The recording of this name, which `write` makes if there is none yet."""
    folder = CACHE / "recordings" / name
    if not folder.exists():
        draft = folder.with_name(f"{name}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.parent.mkdir(parents=True, exist_ok=True)
        write(draft)
        draft.rename(folder)
    return folder


def simulated(world: World, clips: int, seed: int) -> Path:
    """Clips of a built-in world."""
    textures = data_folder("textures") if world == "dim-rooms" else None
    name = f"{world}-{clips}-seed{seed}-{source_hash('whatwhere.sim.rooms')}"
    return cached_recording(name, lambda out: simulate(world, out, clips=clips, seed=seed, textures=textures))


def measured(*arguments: str, allowed: tuple[int, ...] = (0,)) -> tuple[int, float]:
    """The exit status and the peak memory, in gigabytes, of a `whatwhere` command in its own process."""
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *COMMAND, *arguments], stdout=subprocess.PIPE, check=False)
    if done.returncode not in allowed:
        raise WhatwhereError(f"whatwhere {arguments[0]} ended with status {done.returncode}.")
    return done.returncode, int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9


def trained(
    recording: Path, *, minutes: float, seed: int = 0, recipe: str = "fast", still_camera: bool = False, **sizes: float
) -> tuple[Path, Training]:
    """A model from `whatwhere train`, run as its own process so that its time and memory can be measured."""
    size = "".join(f"-{name}{value:g}" for name, value in sizes.items())
    folder = CACHE / "models" / f"{recording.name}-{recipe}{size}-{minutes:g}min-seed{seed}-{learner_hash(recipe)}"
    record = folder / "training.json"
    if not record.exists():
        resumed = (folder / CHECKPOINT_FOLDER).exists()
        options = [f"--out={folder}", f"--recipe={recipe}", f"--minutes={minutes}", f"--seed={seed}", "--overwrite"]
        options += [f"--{name}={value}" for name, value in sizes.items()]
        options += ["--still-camera"] * still_camera
        started = time.monotonic()
        status, peak_gigabytes = measured("train", str(recording), *options, allowed=(0, LEARNING_FAILED))
        taken = None if resumed else (time.monotonic() - started) / 60
        record.write_text(json.dumps(asdict(Training(minutes, taken, peak_gigabytes, status == 0))))
    return folder, Training(**json.loads(record.read_text()))
