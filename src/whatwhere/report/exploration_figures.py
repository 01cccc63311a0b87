"""Figures of an exploration: looks with named boxes, and the map from above."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox
from scipy.spatial import ConvexHull, QhullError

from whatwhere.geometry.viewpoints import unit
from whatwhere.report.exploration_shapes import Stage, box_edges, edges_in_image, spacing, spread
from whatwhere.report.pictures import Picture, id_colours
from whatwhere.report.plots import INK, LINE, PAPER, figure_pixels
from whatwhere.report.words import label
from whatwhere.workspace.scene_map import Cloud, Exploration, MappedObject, Step, posed, shrunk

DPI, HEIGHT, HEADER, FOOTER, GAP = 130, 4.9, 0.38, 0.36, 0.06  # Lengths are inches.
LOOK_PIXELS, LOOK_SHAPES = 800, (0.5, 2.0)  # The longest side that is drawn, and the limits of width over height.
SHEET_COLUMNS, SHEET_WIDTH = 4, 11.5
MOST_NUMBERS, MOST_DOTS, MOST_LABELS = 16, 40_000, 24
MUTING, PALING = 0.7, 0.6  # Of what lies outside the boxes in a look, and of the support in the map.
DOT_OVERLAP, LABEL_PALING = 1.35, 0.25
DOT_LIMITS, MARGIN, WEDGE = (0.003, 0.03), 0.08, 0.065  # Shares of the map's side.
UNITS = "pose units"
DASHES = (0, (2.5, 1.6))
PLACES = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)]  # Of a label, the best first.


def exploration_overview(exploration: Exploration, *, units: str = UNITS) -> Picture:
    """Up to four looks with what was believed after each, and beside them the last map from above.

    `units` is the ruler's word for the unit of the poses, such as "m".
    """
    steps = exploration.steps
    few = min(len(steps), 2)
    rows, columns = (2, 2) if len(steps) >= 4 else (few, 1) if _shape(steps[-1]) >= 1 else (1, few)
    high = (HEIGHT - (rows - 1) * GAP) / rows
    wide = high * _shape(steps[-1])
    left = GAP + columns * (wide + GAP)
    figure = _figure(left + HEIGHT + GAP, FOOTER + HEIGHT + HEADER)
    for cell, stretch in enumerate(np.array_split(np.arange(len(steps)), min(len(steps), rows * columns))):
        index = int(max(stretch, key=lambda at: sum(each.box is not None for each in steps[at].map.objects)))
        row, column = divmod(cell, columns)
        x, y = GAP + column * (wide + GAP), FOOTER + (rows - 1 - row) * (high + GAP)
        _draw_look(_panel(figure, x, y, wide, high), steps, index, 9)
    _draw_map(_panel(figure, left, FOOTER, HEIGHT, HEIGHT), steps, units)
    looks = f"{len(steps)} look" + "s" * (len(steps) > 1)
    for x, title in ((left / 2, "What the camera saw"), (left + HEIGHT / 2, f"The map from above, after {looks}")):
        place: dict[str, Any] = {"transform": figure.dpi_scale_trans, "ha": "center"}
        figure.text(x, FOOTER + HEIGHT + 0.11, title, fontsize=11.5, color=INK, **place)
    return figure_pixels(figure)


def map_picture(exploration: Exploration) -> Picture:
    """The last map from above."""
    figure = _figure(HEIGHT, FOOTER + HEIGHT)
    _draw_map(_panel(figure, 0, FOOTER, HEIGHT, HEIGHT), exploration.steps, UNITS)
    return figure_pixels(figure)


def looks_picture(exploration: Exploration, indices: Sequence[int]) -> Picture:
    """A sheet of these looks, each with what was believed after it."""
    wide, rows = SHEET_WIDTH / SHEET_COLUMNS, math.ceil(len(indices) / SHEET_COLUMNS)
    high = (wide - GAP) / _shape(exploration.steps[-1]) + GAP
    figure = _figure(wide * min(len(indices), SHEET_COLUMNS), high * rows)
    for cell, index in enumerate(indices):
        row, column = divmod(cell, SHEET_COLUMNS)
        axes = _panel(figure, column * wide, (rows - 1 - row) * high, wide - GAP, high - GAP)
        _draw_look(axes, exploration.steps, index, 8)
    return figure_pixels(figure)


def _figure(width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), dpi=DPI, facecolor="white")
    FigureCanvasAgg(figure)  # Measures the labels.
    return figure


def _panel(figure: Figure, x: float, y: float, width: float, height: float) -> Axes:
    wide, high = figure.get_size_inches()
    axes = figure.add_axes((x / wide, y / high, width / wide, height / high), xticks=[], yticks=[], facecolor=PAPER)
    axes.spines[:].set_visible(False)
    return axes


def _shape(step: Step) -> float:
    return float(np.clip(step.observation.image.shape[1] / step.observation.image.shape[0], *LOOK_SHAPES))


def _colour(mapped: MappedObject) -> tuple[float, float, float]:
    return (1.0, 1.0, 1.0) if mapped.name is None else tuple(id_colours(mapped.id) / 255)


def _draw_look(axes: Axes, steps: Sequence[Step], index: int, font_size: float) -> None:
    view, objects = shrunk(steps[index].observation, LOOK_PIXELS), steps[index].map.objects
    height, width = view.image.shape[:2]
    outlines, boxed = {}, np.zeros((height, width), np.uint8)
    for mapped in objects:
        edges, facing = edges_in_image(mapped, view)
        if not len(edges) or (edges.max(axis=(0, 1)) < 0).any() or (edges.min(axis=(0, 1)) > (width, height)).any():
            continue
        front = facing & (mapped.box is not None)
        style, colour = DASHES if mapped.name is None else "-", _colour(mapped)
        axes.add_collection(LineCollection(list(edges[~front]), colors=[colour], linewidths=0.7, alpha=0.55))
        axes.add_collection(LineCollection(list(edges[front]), colors=INK, linewidths=2.3, alpha=0.4))
        axes.add_collection(LineCollection(list(edges[front]), colors=[colour], linewidths=1.3, linestyles=[style]))
        outlines[mapped] = edges.reshape(-1, 2).clip(0, (width, height))
        cv2.fillConvexPoly(boxed, cv2.convexHull(outlines[mapped].astype(np.int32)), (1,))
    muted = (1 - MUTING) * view.image + MUTING * (40 + 0.6 * view.image.mean(axis=-1, keepdims=True))
    picture = np.where(boxed[..., None], view.image, muted.astype(np.uint8))
    axes.imshow(picture, extent=(0, width, height, 0), interpolation="hanning")
    axes.set(xlim=(0, width), ylim=(height, 0))
    tag = {"boxstyle": "round,pad=0.3", "facecolor": INK, "linewidth": 0, "alpha": 0.85}
    title = axes.annotate(f"Look {index + 1}", (0, 1), (7, -7), "axes fraction", "offset points", va="top", bbox=tag)
    title.set(color="white", fontsize=font_size)
    axes.apply_aspect()
    _draw_labels(axes, outlines, objects, font_size, [title.get_window_extent().padded(6)])


def _draw_map(axes: Axes, steps: Sequence[Step], units: str) -> None:
    scene, stage = steps[-1].map, Stage.of(steps)
    poses = np.array([posed(step.observation)[1] for step in steps])
    path = stage.points(poses[:, :3, 3])[:, :2]
    outlines = {each: _hull(stage.points(box_edges(each)).reshape(-1, 3)[:, :2]) for each in scene.objects}
    shown = np.concatenate([path, [(0, 0)], *outlines.values()])
    side = max(np.ptp(shown, axis=0).max(), 0.5) / (1 - 2 * MARGIN)
    left, bottom = (shown.min(axis=0) + shown.max(axis=0) - side) / 2
    axes.set(xlim=(left, left + side), ylim=(bottom, bottom + side), autoscale_on=False)
    grey = scene.cloud.colours.mean(axis=-1, keepdims=True)
    pale = 255 * PALING + (1 - PALING) * (scene.cloud.colours + grey) / 2
    _draw_cloud(axes, Cloud(scene.cloud.points, pale.astype(np.uint8)), stage, side)
    for mapped, outline in outlines.items():
        _draw_cloud(axes, mapped.cloud, stage, side)
        colour, style = (INK, DASHES) if mapped.name is None else (_colour(mapped), "-")
        halo = [withStroke(linewidth=3, foreground="white")]
        axes.fill(*outline.T, fill=False, color=colour, linewidth=1.6, linestyle=style, path_effects=halo, zorder=3)
    numbers = _draw_path(axes, path, stage.directions(poses[:, :3, 2])[:, :2], side)
    _draw_labels(axes, outlines, scene.objects, 9, numbers)
    # A round length near a sixth of the side.
    power = 10.0 ** math.floor(math.log10(side * stage.radius / 5))
    length = max(step * power for step in (1, 2, 5) if step * power <= side * stage.radius / 4.99)
    share, below = length / stage.radius / side, -FOOTER / HEIGHT / 2
    ruler: dict[str, Any] = {"color": INK, "transform": axes.transAxes, "clip_on": False}
    axes.plot([0.99 - share, 0.99], [below, below], linewidth=1.1, marker="|", markersize=5, **ruler)
    axes.text(0.975 - share, below, f"{length:g} {units}", fontsize=9, ha="right", va="center", **ruler)
    keys = [Line2D([], [], color=LINE, marker="o", linewidth=1.2, label="camera")]
    if any(each.name is None for each in scene.objects):
        keys.append(Line2D([], [], color=INK, linestyle=DASHES, linewidth=1.6, label="unknown"))
    axes.legend(handles=keys, loc="center left", bbox_to_anchor=(-0.01, below), ncols=2, frameon=False, fontsize=9)


def _draw_cloud(axes: Axes, cloud: Cloud, stage: Stage, side: float) -> None:
    kept = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(cloud.points).all(axis=1)))[:MOST_DOTS]
    points = stage.points(cloud.points[kept])
    size, order = np.clip(DOT_OVERLAP * spacing(points) / side, *DOT_LIMITS) * side, points[:, 2].argsort()
    dots = EllipseCollection(size, size, 0, units="xy", offsets=points[order, :2], offset_transform=axes.transData)
    dots.set(facecolor=cloud.colours[kept[order]] / 255, linewidth=0)
    axes.add_collection(dots, autolim=False)


def _draw_path(axes: Axes, path: np.ndarray, headings: np.ndarray, side: float) -> list[Bbox]:
    """The camera's way, with a number and a wedge towards the view at some looks. Gives the numbers' places."""
    axes.plot(*path.T, color=LINE, linewidth=1.1, alpha=0.6, zorder=2)
    numbers: list[Bbox] = []
    *others, last = spread(len(path), MOST_NUMBERS)
    for index in (last, *others):
        place = Bbox([axes.transData.transform(path[index])] * 2).padded(0.085 * DPI)
        if place.count_overlaps(numbers):
            axes.plot(*path[index], marker="o", markersize=4, color=LINE, zorder=4)
            continue
        numbers.append(place)
        x, y = WEDGE * side * unit(headings[index])
        wedge = path[index] + [(0, 0), (x - y / 2, y + x / 2), (x + y / 2, y - x / 2)]
        axes.fill(*wedge.T, color=LINE, alpha=0.25, linewidth=0, zorder=2)
        axes.plot(*path[index], marker="o", markersize=15, color=LINE, markeredgecolor="white", zorder=5)
        text = axes.annotate(str(index + 1), path[index], color="white", ha="center", va="center_baseline", zorder=6)
        text.set(fontsize=7.5 if index < 99 else 5.5, fontweight="bold")
    return numbers


def _draw_labels(
    axes: Axes, outlines: dict[MappedObject, np.ndarray], among: Sequence[MappedObject], size: float, taken: list[Bbox]
) -> None:
    """Put each name beside its outline, where it stays in the panel and covers least."""
    pixels = {mapped: axes.transData.transform(outline) for mapped, outline in outlines.items()}
    boxes = {mapped: Bbox([points.min(axis=0), points.max(axis=0)]) for mapped, points in pixels.items()}
    font = get_font(findfont(FontProperties()))
    for mapped in sorted(boxes, key=lambda each: -boxes[each].width * boxes[each].height)[:MOST_LABELS]:
        name = label(mapped, among)
        if not all(font.get_char_index(ord(letter)) for letter in name):
            name = f"#{mapped.id}"  # The font lacks its script, and the inventory has the name.
        tint = LABEL_PALING + (1 - LABEL_PALING) * np.array(_colour(mapped))
        tag = {"boxstyle": "round,pad=0.25", "facecolor": tint, "edgecolor": INK, "linewidth": 0}
        if mapped.name is None:
            tag |= {"linewidth": 0.9, "linestyle": DASHES}
        text = axes.text(0, 0, name, fontsize=size, color=INK, ha="center", va="center", bbox=tag, parse_math=False)
        text.set(zorder=7, fontstyle="italic" if mapped.name is None else "normal")
        half = np.array(text.get_window_extent().size) / 2 + 0.33 * size * DPI / 72
        (low, high), (first, last) = boxes[mapped].get_points(), axes.bbox.get_points()
        centres = (low + high) / 2 + np.array(PLACES) * ((high - low) / 2 + half)
        places = [Bbox([centre - half, centre + half]) for centre in centres.clip(first + half, last - half)]
        costs = [
            4 * _covered(place, taken) + _covered(place, list(boxes.values())) + 0.04 * rank
            for rank, place in enumerate(places)
        ]
        taken.append(places[int(np.argmin(costs))])
        text.set_position(tuple(axes.transData.inverted().transform(taken[-1].get_points().mean(axis=0))))


def _covered(place: Bbox, others: Sequence[Bbox]) -> float:
    """How much of the others it hides, as a share of its own area."""
    overlaps = (Bbox.intersection(place, other) for other in others)
    return sum(each.width * each.height for each in overlaps if each is not None) / (place.width * place.height)


def _hull(points: np.ndarray) -> np.ndarray:
    try:
        return points[ConvexHull(points).vertices]
    except QhullError:  # A flat box seen on edge.
        return points
