"""Libraries for the recognition benchmarks. Each object is taught once, and kept under a hash of what taught it."""

import hashlib
import itertools
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from benchmarks.cache import CACHE, SOURCE, source_hash
from benchmarks.results import data_folder
from whatwhere import Library, Recording
from whatwhere.drafts import write_durably
from whatwhere.errors import WhatwhereError
from whatwhere.render.mesh_files import load_mesh
from whatwhere.render.scene import Instance

Recipe = Literal["fast", "paper"]
Source = Callable[[], Path | Recording | Sequence[Instance]]
Starmap = Callable[[Callable[..., Any], Sequence[tuple]], Iterable[Any]]
"""`itertools.starmap`, or one that shares the calls among processes."""

DEFAULT_SECONDS = 60.0
WEIGHTS = SOURCE / "whatwhere" / "weights" / "columns"


@dataclass(frozen=True)
class Columns:
    """A library of cached columns."""

    library: Library
    recipe: Recipe
    key: str
    """Changes if any column does."""
    teach_seconds: dict[str, float]
    """By the wall clock, when each was taught."""


def digest(*things: object) -> str:
    """A short hash of values that print the same in every run."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:10]


def log(message: str) -> None:
    """Progress goes to standard error."""
    print(message, file=sys.stderr, flush=True)


@cache  # The files may be edited during a run, but the code that runs stays the same.
def teacher_hash(recipe: Recipe, capture: Literal["mesh", "recording"]) -> str:
    """Of the code that turns a source into a column, and of the shipped networks that `fast` columns share."""
    modules = [f"whatwhere.recognition.{recipe}.column", f"whatwhere.recognition.capture.{capture}"]
    modules += ["whatwhere.render.mesh_files"] if capture == "mesh" else []
    weights = sorted(path for path in WEIGHTS.rglob("*") if path.is_file()) if recipe == "fast" else []
    return digest(source_hash(*modules), [hashlib.sha256(path.read_bytes()).hexdigest() for path in weights])


def taught(
    collection: str,
    sources: Mapping[str, Source],
    capture: Literal["mesh", "recording"],
    recipe: Recipe = "fast",
    seconds: float = DEFAULT_SECONDS,
    starmap: Starmap = itertools.starmap,
) -> Columns:
    """A library of exactly these objects. Benchmarks that name the same `collection` share its columns."""
    shelf = CACHE / "columns" / f"{collection}-{recipe}-{seconds:g}s-{teacher_hash(recipe, capture)}"
    teach = partial(_teach_once, shelf, recipe, seconds)
    times = dict(zip(sources, starmap(teach, list(sources.items())), strict=True))

    key = digest(shelf.name, sorted(sources))
    folder = shelf / f"choice-{key}"
    if not folder.exists():
        draft = folder.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        for name in sources:
            shutil.copytree(shelf / "library" / name, draft / name)
        draft.rename(folder)
    return Columns(Library(folder), recipe, key, times)


def _teach_once(shelf: Path, recipe: Recipe, seconds: float, name: str, source: Source) -> float:
    """The seconds that it took, now or before."""
    record = shelf / "seconds" / f"{name}.json"
    if not record.exists():
        given, started = source(), time.perf_counter()
        Library(shelf / "library").teach(given, name, recipe=recipe, seconds=seconds, overwrite=True)
        write_durably(record, json.dumps(round(time.perf_counter() - started, 2)).encode())
        log(f"Taught {name} in {record.read_text()} s.")
    return json.loads(record.read_text())


def ycb_names() -> list[str]:
    """Such as 025_mug."""
    return sorted(path.stem for path in data_folder("ycb").glob("*.glb"))


def ycb_path(name: str) -> Path:
    """The scan of one object."""
    if not (path := data_folder("ycb") / f"{name}.glb").exists():
        raise WhatwhereError(f"This benchmark needs {path}, which is missing.")
    return path


@cache
def ycb_mesh(name: str) -> tuple[Instance, ...]:
    """Loaded once."""
    return load_mesh(ycb_path(name))


def ycb_columns(
    names: Sequence[str],
    recipe: Recipe = "fast",
    seconds: float = DEFAULT_SECONDS,
    starmap: Starmap = itertools.starmap,
) -> Columns:
    """YCB objects, taught from their mesh files."""
    return taught("ycb", {name: partial(ycb_path, name) for name in names}, "mesh", recipe, seconds, starmap)
