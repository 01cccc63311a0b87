"""Plots that results alone give. Each module lists its own as `PLOTS = {"file-stem": function}`.

A function takes the results by benchmark and gives a figure. `benchmarks.pages` calls it under `STYLE`.
"""

import numpy as np
from matplotlib import cycler
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which colour-blind readers can tell apart, with grey for yellow. The first is for our default."""
WIDTH = 8.0
"""Inches: about the width of the page's text."""
STYLE = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 4,
}


def panels(rows: int = 1, columns: int = 1, *, height: float = 2.6, **shared: bool) -> tuple[Figure, np.ndarray]:
    """A figure as wide as the page, and its axes in reading order. `height` is that of a row, in inches."""
    figure = Figure(figsize=(WIDTH, rows * height))
    return figure, figure.subplots(rows, columns, squeeze=False, **shared).ravel()
