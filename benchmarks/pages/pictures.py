"""Draw the plots of `benchmarks.plots`. Each file notes the results that it shows, so that a stale one can be told."""

import hashlib
import json
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import benchmarks.plots
from benchmarks.pages import Results

Plot = Callable[[Results], Figure]

SOURCES = "Results"
"""The PNG text field that holds a hash of each result that the plot read."""


class UnrecordedError(KeyError):
    """A plot needs a benchmark that has no result file."""


class _Watched(Mapping[str, Any]):
    """Results that remember which of them were asked for."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.asked.add(name)
        if name not in self.results:
            raise UnrecordedError(name)
        return self.results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)


def plots(only: str = "") -> dict[str, Plot]:
    """The `PLOTS` of the modules whose names hold `only`, by the stem of the file."""
    names = [module.name for module in pkgutil.iter_modules(benchmarks.plots.__path__) if only in module.name]
    modules = [import_module(f"benchmarks.plots.{name}") for name in names]
    return {stem: plot for module in modules for stem, plot in getattr(module, "PLOTS", {}).items()}


def draw(plot: Plot, results: Results, path: Path) -> None:
    """Write a plot in the shared style, as a PNG with a palette."""
    watched, drawn, notes = _Watched(results), BytesIO(), PngInfo()
    with matplotlib.style.context(benchmarks.plots.STYLE, after_reset=True):
        plot(watched).savefig(drawn, format="png")
    notes.add_text(SOURCES, json.dumps(_hashes(results, watched.asked)))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        path, pnginfo=notes, optimize=True
    )


def is_current(path: Path, results: Results) -> bool:
    """Whether `draw` made this file from the same results."""
    with Image.open(path) as image:
        hashes = json.loads(image.info.get(SOURCES, "{}"))
    return bool(hashes) and hashes == _hashes(results, hashes)


def _hashes(results: Results, names: Iterable[str]) -> dict[str, str]:
    return {name: hashlib.sha256(json.dumps(results.get(name)).encode()).hexdigest()[:16] for name in sorted(names)}
