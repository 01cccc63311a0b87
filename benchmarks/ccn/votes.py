"""Each column alone, as a test of whether a view shows its object: the paper's Figure 2a."""

import itertools
from functools import cache, partial
from pathlib import Path

from benchmarks.ccn.scores import FALSE_RATES, column_roc
from benchmarks.columns import Columns, Starmap, digest, ycb_mesh
from benchmarks.episodes import resumed, seeds
from benchmarks.results import Figures, Options
from benchmarks.ycb14 import KNOWN, UNKNOWN
from whatwhere import Library
from whatwhere.recognition.belief import Inference
from whatwhere.recognition.recipes import Ensemble, recipe_module
from whatwhere.sim.single import YCB14, SingleObjectWorld

VIEWS, QUICK_VIEWS = 200, 10  # Of a column's own object, and as many of the five unknown ones together.


def alone(library: Library, name: str) -> Inference:
    """A new episode of one column, with no other to compete with."""
    entry = library.entry(name)
    return _ensemble(entry.recipe, name, entry.folder).begin()


def votes(library: Library, name: str, seed: int, index: int = 0) -> Figures:
    """One random view. A known object's own column judges it, and an unknown object's every column does."""
    seen = SingleObjectWorld(ycb_mesh(name), YCB14, seeds("ycb14-votes", name, seed, index)[0]).look()
    judges = [name] if name in KNOWN else KNOWN
    return {"votes": {judge: float(alone(library, judge).observe(seen).probabilities[judge]) for judge in judges}}


def roc(columns: Columns, options: Options, starmap: Starmap = itertools.starmap) -> Figures:
    """As in the paper's caption, the negatives are views of the objects that no column knows."""
    views = QUICK_VIEWS if options.quick else VIEWS
    counts = dict.fromkeys(KNOWN, views) | dict.fromkeys(UNKNOWN, views // len(UNKNOWN))
    cases = [(name, options.seed, index) for name, count in counts.items() for index in range(count)]
    title = f"votes-{digest(Path(__file__).read_text())}"
    records = resumed(title, columns, cases, partial(votes, columns.library), starmap)
    return {"views": views, "false_rates": FALSE_RATES, "columns": {name: column_roc(records, name) for name in KNOWN}}


@cache
def _ensemble(recipe: str, name: str, folder: Path) -> Ensemble:
    return recipe_module(recipe, "inference").Ensemble({name: recipe_module(recipe, "column").load(folder)})
