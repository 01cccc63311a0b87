"""The paper's Figures 2b, 3, 4b and 5. Which episodes they show is fixed before any column looks."""

import itertools
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.ccn.votes import alone
from benchmarks.columns import ycb_mesh
from benchmarks.episodes import seeds
from benchmarks.plots.columns import plain_name
from benchmarks.results import Figures
from benchmarks.ycb14 import KNOWN, reach
from whatwhere import Library
from whatwhere.recognition.belief import Pose
from whatwhere.report.pictures import Picture
from whatwhere.report.plots import figure_pixels
from whatwhere.sim.single import YCB14, SingleObjectWorld

NEAR_SHARE = 1 / 3  # Of the range of distances. From farther off, small objects are a few pixels wide.
TURNS = (60, 120, 180)  # Degrees about the object's upright axis.
REACHED, GOALS = ("025_mug", "008_pudding_box"), 2  # The paper's two objects.
CANDIDATES = 1000
JPEG_QUALITY = 85
TILE, GAP, LEFT, TOP, CAPTION, DPI = 96, 4, 104, 36, 16, 100  # Pixels, and those to an inch.


class Tile(NamedTuple):
    """One view of a sheet."""

    image: Picture
    caption: str = ""


def near_start(name: str, seed: int) -> SingleObjectWorld:
    """The first of an object's `ycb14` episodes that starts near to it."""
    worlds = (SingleObjectWorld(ycb_mesh(name), YCB14, seeds("ycb14", name, seed, i)[0]) for i in itertools.count())
    return next(
        world
        for world in worlds
        if _distance(world, world.T_world_camera) <= np.interp(NEAR_SHARE, (0, 1), world.distances)
    )


def imagined_views(library: Library, seed: int, path: Path) -> None:
    """What each column makes of one look, and what it then expects around the object."""
    strips = []
    for name in KNOWN:
        world, column = near_start(name, seed), alone(library, name)
        column.observe(world.look())
        poses = [world.T_world_camera, *(_orbited(world, math.radians(turn)) for turn in TURNS)]
        strips.append([Tile(each) for T in poses for each in (world.render(T).image, column.imagine(T, world.camera))])
    rows = ["Seen", "Reconstructed", *(f"{kind}, {turn}° on" for turn in TURNS for kind in ("True", "Imagined"))]
    write_sheet(list(zip(*strips, strict=True)), rows, list(map(plain_name, KNOWN)), path)


def reaching_strips(library: Library, seed: int, path: Path) -> None:
    """The goal, the start and the view after each move, in the first episodes of two objects."""
    strips, rows = [], []
    for name, index in itertools.product(REACHED, range(GOALS)):
        course = reach(library, name, seed, index)
        steps = zip(course.poses, *course.errors().values(), strict=True)
        tiles = [Tile(course.world.render(T).image, f"{degrees:.1f}°, {mm:.0f} mm") for T, degrees, mm in steps]
        strips.append([Tile(course.world.render(course.T_world_goal).image), *tiles])
        rows.append(f"{plain_name(name)}\n({course.status})")
    write_sheet(
        strips, rows, ["Goal", "Start", *(f"Move {move}" for move in range(1, max(map(len, strips)) - 1))], path
    )


def extreme_views(library: Library, seed: int, path: Path) -> Figures:
    """Of many random views after one look, the best and the worst; and how those two differ, on average."""
    strips, measures = [], []
    for name in KNOWN:
        world, inference = near_start(name, seed), library.ensemble().begin()
        inference.observe(seen := world.look())
        views = np.array([world.random_view() for _ in range(CANDIDATES)])
        energies, strip = inference.expected_free_energy(views), [Tile(seen.image)]
        for at in (energies.argmin(), energies.argmax()):
            strip.append(Tile(inference.imagine(views[at], world.camera), f"G = {energies[at]:z.3f}"))
            strip.append(Tile(world.render(views[at]).image, f"{100 * _distance(world, views[at]):.0f} cm"))
            measures.append((_distance(world, views[at]), world.truth(views[at]).coverage.mean()))
        strips.append(strip)
    rows = ["Seen", *(f"{end} G,\n{kind}" for end in ("Lowest", "Highest") for kind in ("imagined", "true"))]
    write_sheet(list(zip(*strips, strict=True)), rows, list(map(plain_name, KNOWN)), path)
    means = np.reshape(measures, (len(KNOWN), 2, 2)).mean(axis=0).tolist()
    ends = {
        end: {"metres": m, "frame_share": share} for end, (m, share) in zip(("lowest", "highest"), means, strict=True)
    }
    return {"candidates": CANDIDATES} | ends


def write_sheet(tiles: Sequence[Sequence[Tile]], rows: Sequence[str], columns: Sequence[str], path: Path) -> None:
    """A labelled grid, as a JPEG. A row may end early."""
    pitch = TILE + GAP + CAPTION * any(tile.caption for row in tiles for tile in row)
    width, height = LEFT + len(columns) * (TILE + GAP), TOP + len(rows) * pitch
    figure = Figure(figsize=(width / DPI, height / DPI), dpi=DPI)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), autoscale_on=False)
    axes.set_axis_off()
    lefts = LEFT + np.arange(len(columns)) * (TILE + GAP)
    for x, label in zip(lefts, columns, strict=True):
        axes.text(x + TILE / 2, TOP - GAP, "\n".join(textwrap.wrap(label, 12)), ha="center", va="bottom", fontsize=8)
    for y, label, row in zip(TOP + np.arange(len(rows)) * pitch, rows, tiles, strict=True):
        axes.text(LEFT - 2 * GAP, y + TILE / 2, label.replace(", ", ",\n"), ha="right", va="center", fontsize=8)
        for x, tile in zip(lefts, row, strict=False):
            axes.imshow(tile.image, extent=(x, x + TILE, y + TILE, y), interpolation="bilinear", aspect="auto")
            axes.text(x + TILE / 2, y + TILE + GAP, tile.caption, ha="center", va="top", fontsize=7)
    Image.fromarray(figure_pixels(figure)).save(path, quality=JPEG_QUALITY, subsampling=0, optimize=True)


def _distance(world: SingleObjectWorld, T_world_camera: Pose) -> float:
    return float(np.linalg.norm(T_world_camera[:3, 3] - world.centre))


def _orbited(world: SingleObjectWorld, turn: float) -> Pose:
    """The present camera, carried around the object's upright axis."""
    T = np.eye(4)
    T[:3, :3] = Rotation.from_rotvec(turn * world.T_world_object[:3, 2]).as_matrix()
    T[:3, 3] = world.centre - T[:3, :3] @ world.centre
    return T @ world.T_world_camera
