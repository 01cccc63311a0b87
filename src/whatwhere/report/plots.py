"""Plots: training curves, and the overview of what a model finds."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from whatwhere.report.pictures import Picture, depth_picture, id_colours, overlay
from whatwhere.report.scenes import Scene

INK, FAINT, PAPER, LINE = "#1f2430", "#c9ced6", "#f3f5f8", "#1976d2"
CURVE_COLUMNS = 4
MOST_CURVES = 24
ENLARGEMENT = 3  # Outlines are drawn on an enlarged image, so that they hide less of it.


def curves(history: Sequence[dict[str, float]]) -> Picture:
    """One small plot for each loss term and figure, against the minutes of training."""
    names = [name for name in dict.fromkeys(key for row in history for key in row) if name not in ("seconds", "step")]
    names = names[:MOST_CURVES]
    rows = max(1, math.ceil(len(names) / CURVE_COLUMNS))
    figure = Figure(figsize=(11.5, 1.9 * rows), dpi=100)
    figure.subplots_adjust(left=0.06, right=0.99, top=1 - 0.16 / rows, bottom=0.16 / rows, wspace=0.32, hspace=0.5)
    for number, name in enumerate(names):
        axes = figure.add_subplot(rows, CURVE_COLUMNS, number + 1)
        minutes, values = zip(*((row["seconds"] / 60, row[name]) for row in history if name in row), strict=True)
        axes.plot(minutes, values, color=LINE, linewidth=1.3, marker="." if len(values) == 1 else "")
        axes.set_title(name.replace("_", " "), fontsize=10, color=INK, y=1)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=8, color=FAINT)
        axes.spines[["top", "right"]].set_visible(False)
    return figure_pixels(figure)


def overview(scenes: Sequence[Scene]) -> Picture:
    """A row for each scene: the image, the objects, depth and positions found in it, and the predicted next frame."""
    titles = ("One image", "Objects", "Depth", "Positions from above", "Predicted next frame", "Actual next frame")
    side, header, footer = 2.0, 0.36, 0.34  # Inches.
    height = side * len(scenes) + header + footer
    figure = Figure(figsize=(side * len(titles), height), dpi=120, facecolor="white")
    figure.subplots_adjust(0.004, footer / height, 0.996, 1 - header / height, wspace=0.03, hspace=0.03)
    grid = figure.subplots(len(scenes), len(titles), squeeze=False)
    for row, scene in zip(grid, scenes, strict=True):
        large, masks = (
            cv2.resize(each, None, fx=ENLARGEMENT, fy=ENLARGEMENT, interpolation=cv2.INTER_NEAREST)
            for each in (scene.image, scene.found.masks)
        )
        muted = np.where(masks[..., None] > 0, large, 25 + cv2.cvtColor(large, cv2.COLOR_RGB2GRAY)[..., None] // 2)
        depth = depth_picture(scene.depth, scene.truth.depth)
        pictures = (scene.image, overlay(muted, masks), depth, None, scene.forecast.image, scene.following)
        for axes, picture in zip(row, pictures, strict=True):
            if picture is None:
                _from_above(axes, scene)
            else:
                axes.imshow(picture, interpolation="hanning")
            axes.set(xticks=[], yticks=[], frame_on=True)
            axes.spines[:].set_visible(False)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=11.5, color=INK, pad=7)
    keys = [
        Line2D([], [], linestyle="", marker="o", color="#8a93a3", label="found"),
        Line2D([], [], linestyle="", marker="o", markersize=9, color=INK, fillstyle="none", label="true"),
    ]
    grid[-1, 3].legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0.01), ncols=2, frameon=False)
    return figure_pixels(figure)


def _from_above(axes: Axes, scene: Scene) -> None:
    """Found positions as dots and true ones as rings, in the camera's field of view, with an arc every two metres."""
    points = [*scene.true_positions.values(), *(np.array(found.position) for found in scene.found.objects)]
    reach = 1.2 * max([1.0, *(max(point[2], 2 * abs(point[0])) for point in points)])
    camera = scene.camera
    left, right = -camera.cx / camera.fx, (camera.width - camera.cx) / camera.fx
    axes.set_facecolor("#e3e7ed")
    axes.fill([0, 2 * reach * left, 2 * reach * right], [0, 2 * reach, 2 * reach], color=PAPER, linewidth=0)
    angles = np.linspace(math.atan(left), math.atan(right), 40)
    for radius in range(2, math.ceil(reach), 2):
        axes.plot(radius * np.sin(angles), radius * np.cos(angles), color=FAINT, linewidth=0.7)
        x, z = radius * math.sin(angles[-1]), radius * math.cos(angles[-1])
        if x < 0.42 * reach:
            axes.text(x, z, f" {radius} m", fontsize=7, color="#6b7485", ha="left", va="top")
    axes.plot(0, 0, marker="^", markersize=8, color=INK)
    for x, _, z in scene.true_positions.values():
        axes.plot(x, z, marker="o", markersize=13, color=INK, fillstyle="none", markeredgewidth=1.2)
    for found in scene.found.objects:
        axes.plot(*np.array(found.position)[::2], marker="o", markersize=8, color=id_colours(found.id) / 255)
    axes.set(xlim=(-0.53 * reach, 0.53 * reach), ylim=(-0.06 * reach, reach), aspect="equal")


def figure_pixels(figure: Figure) -> Picture:
    """Draw a figure without a display."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
