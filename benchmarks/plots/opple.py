"""OPPLE's Figures 3, 4 and 6, from `baselines`, `gpu-baselines` and `opple`."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.pages import Results
from benchmarks.plots import COLOURS, panels

COLUMNS = 4
IOU_COLOURS = {"cmap": "viridis", "vmin": 0, "vmax": 1}
FEWEST_OBJECTS = 10  # The mean of a bin with fewer is not drawn.


def iou_histograms(benchmark: str, results: Results) -> Figure:
    """Figure 3A-C: the share of true objects at each IoU, for each method."""
    figure, by_method = _method_panels(results[benchmark]["methods"], height=1.9)
    for axes, method in by_method:
        counts = np.array(method["iou_histogram"])
        axes.stairs(counts / counts.sum(), np.linspace(0, 1, len(counts) + 1), fill=True)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set(xlim=(0, 1), xticks=(0, 0.5, 1))
    figure.supxlabel("IoU", size="medium")
    figure.supylabel("Share of true objects", size="medium")
    return figure


def iou_by_size_and_distance(benchmark: str, results: Results) -> Figure:
    """Figures 3G and 6: each method's mean IoU in bins of an object's area and distance."""
    bins = results[benchmark]["bins"]
    figure, by_method = _method_panels(results[benchmark]["methods"], height=2.1)
    for axes, method in by_method:
        means = np.array(method["iou_by_size_and_distance"], float)
        cells = axes.pcolormesh(np.where(np.array(bins["objects"]) < FEWEST_OBJECTS, np.nan, means), **IOU_COLOURS)
        axes.set_xticks(1 + np.arange(len(bins["metre_cuts"])), bins["metre_cuts"])
        axes.set_yticks(1 + np.arange(len(bins["pixel_cuts"])), bins["pixel_cuts"])
        axes.grid(False)
    figure.colorbar(cells, ax=figure.axes, label="Mean IoU", aspect=30)
    figure.supxlabel("Distance, m", size="medium")
    figure.supylabel("Visible area, pixels", size="medium")
    return figure


def neighbours(results: Results) -> Figure:
    """Figure 3D: how often the nearest code's object is alike, beside the same after shuffles."""
    figure, both = panels(1, 2, height=2.2, sharex=True, sharey=True)
    for axes, name in zip(both, ("shape", "texture"), strict=True):
        test = results["opple"]["codes"][name]
        edges = np.linspace(*test["shuffled_range"], len(test["shuffled_counts"]) + 1)
        axes.stairs(test["shuffled_counts"], edges, fill=True, color=COLOURS[-1], label="Shuffled")
        axes.axvline(test["same"], linewidth=2, label="Found")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlim=(0, 1), xlabel=f"Nearest neighbours of the same {name}")
    both[0].set_ylabel("Shuffles")
    figure.legend(*both[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def positions(results: Results) -> Figure:
    """Figure 3E-F: true against inferred bearing and distance, with the poorest masks drawn last."""
    sample = results["opple"]["positions"]
    order = np.argsort(sample["iou"])[::-1]
    figure, both = panels(1, 2, height=3.5)
    for axes, unit, label in zip(both, ("degrees", "metres"), ("bearing, degrees", "distance, m"), strict=True):
        true, found, iou = (np.array(sample[key])[order] for key in (f"true_{unit}", f"found_{unit}", "iou"))
        dots = axes.scatter(true, found, 12, iou, **IOU_COLOURS)
        _against_truth(axes, [*true, *found], label)
    figure.colorbar(dots, ax=both, label="IoU", aspect=30)
    return figure


def depths(results: Results) -> Figure:
    """Figure 4's scatter: true against inferred depth, off objects and on them."""
    figure, both = panels(1, 2, height=3.5)
    for axes, (part, sample) in zip(both, results["opple"]["depths"].items(), strict=True):
        axes.scatter(sample["true"], sample["found"], 10, alpha=0.6, linewidths=0)
        _against_truth(axes, [0, *sample["true"], *sample["found"]], "depth, m")
        axes.set_title(part.capitalize())
    return figure


def _method_panels(methods: Mapping[str, Any], height: float) -> tuple[Figure, list[tuple[Axes, Any]]]:
    figure, grid = panels(math.ceil(len(methods) / COLUMNS), COLUMNS, height=height, sharey=True)
    for axes, name in zip(grid, methods, strict=False):
        axes.set_title(name)
    for spare in grid[len(methods) :]:
        spare.remove()
    return figure, list(zip(grid, methods.values(), strict=False))


def _against_truth(axes: Axes, values: Sequence[float], label: str) -> None:
    ends = (min(values, default=0), max(values, default=1))
    axes.plot(ends, ends, color=COLOURS[-1], linewidth=0.8, zorder=0.9)
    axes.set(xlabel=f"True {label}", ylabel=f"Inferred {label}", aspect="equal")


PLOTS = {
    "baselines-iou": partial(iou_histograms, "baselines"),
    "baselines-size-and-distance": partial(iou_by_size_and_distance, "baselines"),
    "gpu-baselines-iou": partial(iou_histograms, "gpu-baselines"),
    "gpu-baselines-size-and-distance": partial(iou_by_size_and_distance, "gpu-baselines"),
    "opple-neighbours": neighbours,
    "opple-positions": positions,
    "opple-depth-scatter": depths,
}
