"""An agent's episode as a strip: what it saw at each look, what it had imagined, and what it then believed."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.agent import Episode, Step
from whatwhere.recognition.belief import Belief
from whatwhere.report.pictures import Picture
from whatwhere.report.plots import FAINT, INK, LINE, figure_pixels
from whatwhere.report.words import short_name

MOST_LOOKS = 8
MOST_NAMES = 4
LONGEST_NAME = 18
SIDE, HEADER, MARGIN, BARS = 1.9, 0.34, 0.34, 1.05  # Inches.
BOX = "#ffca3a"


def episode_strip(episode: Episode, goal: Picture | None = None) -> Picture:
    """A column for each look, or for a few spread over a long episode, and a last one for the goal."""
    steps = episode.steps
    shown = np.linspace(0, len(steps) - 1, min(len(steps), MOST_LOOKS)).round().astype(int)
    names = _leading_names([steps[index].belief for index in shown])
    count = len(shown) + (goal is not None)
    aspect = np.clip(steps[0].imagined.shape[0] / steps[0].imagined.shape[1], 0.5, 1.5)
    heights = (SIDE * aspect, SIDE * aspect, BARS)
    width, height = MARGIN + SIDE * count, HEADER + sum(heights)
    figure = Figure(figsize=(width, height), dpi=110, facecolor="white")
    figure.subplots_adjust(MARGIN / width, 0.005, 0.997, 1 - HEADER / height, wspace=0.03, hspace=0.03)
    grid = figure.subplots(3, count, squeeze=False, height_ratios=heights)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for (seen, imagined, believed), index in zip(grid.T, shown, strict=False):
        step = steps[index]
        _show(seen, step.observation.image)
        _show(imagined, step.imagined)
        _bars(believed, step.belief, names)
        seen.set_title(_title(steps, index), fontsize=10, color=INK)
        if step.belief.name is not None and step.belief.box is not None:
            x, y, w, h = step.belief.box
            seen.add_patch(Rectangle((x, y), w, h, fill=False, color=BOX, linewidth=0.8))
    for axes, label in zip(grid[:, 0], ("Seen", "Imagined", "Belief"), strict=True):
        axes.set_ylabel(label, fontsize=10, color=INK)
    if goal is not None:
        _show(grid[0, -1], goal)
        grid[0, -1].set_title("Goal", fontsize=10, color=INK, fontweight="bold")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # Names are in any script.
        return figure_pixels(figure)


def _title(steps: Sequence[Step], index: int) -> str:
    if index == 0:
        return "Look 1"
    before, now = (np.asarray(steps[at].observation.T_world_camera) for at in (index - 1, index))
    return f"Look {index + 1}, turned {math.degrees(turn_between(before, now)):.0f}°"


def _show(axes: Axes, image: Picture) -> None:
    height, width = image.shape[:2]
    axes.imshow(image, extent=(0, width, height, 0))
    axes.set_autoscale_on(False)


def _leading_names(beliefs: Sequence[Belief]) -> list[str | None]:
    """The names that were ever likely, in the library's order, and unknown last."""
    names = [name for name in beliefs[-1].probabilities if name is not None]
    leading = sorted(names, key=lambda name: -max(belief.probabilities.get(name, 0.0) for belief in beliefs))
    return [*(name for name in names if name in leading[:MOST_NAMES]), None]


def _bars(axes: Axes, belief: Belief, names: Sequence[str | None]) -> None:
    for row, name in enumerate(names):
        probability = belief.probabilities.get(name, 0.0)
        colour = LINE if name == belief.name else FAINT
        axes.barh(row, probability, height=0.85, color=colour, alpha=0.4 if name == belief.name else 1.0)
        label = short_name(name, LONGEST_NAME)
        axes.text(0.02, row, label, fontsize=8.5, color=INK, va="center", parse_math=False)
        axes.text(0.98, row, f"{probability:.0%}", fontsize=8.5, color=INK, va="center", ha="right")
    axes.set(xlim=(0, 1), ylim=(max(len(names), MOST_NAMES) - 0.4, -0.6))
