"""Finding the object in frames without masks."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import sphere_directions, unit
from whatwhere.recognition.capture.aim import Pointer
from whatwhere.recognition.capture.frames import LEAST_VIEWS, by_bearing, facing, shortfall
from whatwhere.recognition.capture.hull import lenient_hull
from whatwhere.recognition.capture.separation import Separator
from whatwhere.recognition.capture.shots import Ball, Shot, Sight, bearings
from whatwhere.recognition.capture.stereo import free_share, scene_depths
from whatwhere.recognition.capture.support import Plane, fit_support
from whatwhere.recognition.capture.tracks import adjust, follow_corners
from whatwhere.recognition.capture.volume import BAND, Volume
from whatwhere.recordings.clip import Frame

MOST_FRAMES = 60
KEPT_SIDE, TRACK_SIDE, DEPTH_SIDE, MASK_SIDE = 640, 360, 160, 320
WIDE_CELLS, CLOSE_CELLS = 88**3, 88**3
SOLID, POSSIBLE = 0.2, 0.75  # The share of depth maps that may see through a sure, and a possible, part of the object.
AIM = 0.25  # Radii of the ball by which the views may miss the object.
LEAST_CELLS = 20
ROOM = 1.4  # The radius of the close look, over that of what the wide look found.
ROUNDS = 4
OVERRULED = 0.08  # Share of the masks that may miss a part while they are refined.
MOST_HIDDEN = 0.03  # Share of the silhouette that a neighbour may cover.
LEAST_AGREEMENT = 0.75
HELP = "Mark it with --box on one frame, or give masks."


def find_object(frames: Sequence[Frame], ball: Ball, pointer: Pointer | None) -> tuple[list[Shot], Plane | None]:
    """Shots with masks of the object in the ball, and the plane that it stands on."""
    frames = by_bearing(facing(frames, ball.centre), ball.centre, MOST_FRAMES)
    if reason := shortfall([Sight.of(frame) for frame in frames], ball.centre):
        raise WhatwhereError(reason)
    kept = [
        shot
        for frame in frames
        for shot in around([Shot.load(frame)], replace(ball, radius=1.2 * ball.radius), KEPT_SIDE)
    ]
    kept, support = _survey(kept, ball)

    wide = around(kept, ball, DEPTH_SIDE)
    maps = scene_depths(wide, ball, support)
    if support is None and maps and (support := fit_support(np.concatenate([m.points() for m in maps]), wide, ball)):
        maps = scene_depths(wide, ball, support)
    grid = _space(ball, support, pointer=None, cells=WIDE_CELLS)
    solid = _solid(grid, free_share(grid, maps, 1.0))
    rough = _likeliest(solid, ball, pointer)
    others = solid.holding(np.where(ndimage.binary_dilation(rough.values > 0, iterations=3), -1, solid.values))

    points = rough.places(rough.values > 0)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    close = Ball(centre, ROOM * float(np.linalg.norm(points - centre, axis=1).max() + 2 * rough.step))
    shots = around([_sharpest(shot, close) for shot in kept], close, MASK_SIDE)
    maps = scene_depths(around(shots, close, DEPTH_SIDE), close, support)
    shots = _unhidden(shots, rough, others)
    grid = _space(close, support, pointer, CLOSE_CELLS)
    free = free_share(grid, maps, 1.5)
    seed = _touching(_solid(grid, free), points)
    grid = grid.holding(np.minimum(grid.values, (POSSIBLE - ndimage.gaussian_filter(free, 1.0)) * 10))
    return refine_masks(shots, seed, grid, support), support


def refine_masks(shots: Sequence[Shot], seed: Volume, space: Volume, support: Plane | None) -> list[Shot]:
    """Take turns at masks from the solid and a solid from the masks, within `space`."""
    separator, solid = Separator(shots, np.mean(seed.bounds(), axis=0), support), seed
    core = seed.places(seed.values > 0)
    silhouettes = [solid.surface.depth(shot) > 0 for shot in shots]
    for _ in range(ROUNDS):
        shots = separator.masks(silhouettes)
        solid = _touching(lenient_hull(space, shots, round(OVERRULED * len(shots))), core)
        silhouettes = [solid.surface.depth(shot) > 0 for shot in shots]
    masked = []
    for shot, silhouette in zip(shots, silhouettes, strict=True):
        near = cv2.dilate(silhouette.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        mask = _without_pinholes(shot.silhouette & near, silhouette)
        if (mask & silhouette).sum() > LEAST_AGREEMENT * (mask | silhouette).sum():
            masked.append(replace(shot, mask=mask))
    if len(masked) < max(LEAST_VIEWS, len(shots) / 2):
        raise WhatwhereError(f"The views do not agree on the outline of one still object. {HELP}")
    return masked


def around(shots: Sequence[Shot], ball: Ball, side: int) -> list[Shot]:
    """Each shot that shows some of the ball, cut to it."""
    shell = ball.centre + ball.radius * sphere_directions(64)
    return [shot.cut(window, side) for shot in shots if (window := shot.window(shell))]


def _survey(shots: Sequence[Shot], ball: Ball) -> tuple[list[Shot], Plane | None]:
    """Correct the poses and find the support, each of which helps with the other."""
    small = [shot.cut((0, 0, shot.camera.width, shot.camera.height), TRACK_SIDE) for shot in shots]
    up = unit(bearings(shots, ball.centre).mean(axis=0))
    moved, points = adjust(small, ball, follow_corners(small, ball, [Plane(up, float(up @ ball.centre)), None]))
    if support := fit_support(points, moved, ball):
        moved, points = adjust(small, ball, follow_corners(moved, ball, [support]))
        support = fit_support(points, moved, ball)
    return [replace(shot, T_world_camera=new.T_world_camera) for shot, new in zip(shots, moved, strict=True)], support


def _sharpest(shot: Shot, ball: Ball) -> Shot:
    """The shot, read again if it was shrunk so far that the ball lacks detail."""
    shrunk = shot.camera.fx < Sight.of(shot.frame).camera.fx
    if not shrunk or 2 * ball.radius * shot.camera.fx >= MASK_SIDE * shot.project(ball.centre)[1]:
        return shot
    return next(
        iter(around([replace(Shot.load(shot.frame), T_world_camera=shot.T_world_camera)], ball, MASK_SIDE)), shot
    )


def _space(ball: Ball, support: Plane | None, pointer: Pointer | None, cells: int) -> Volume:
    """Where the object may be: in the ball, above the support, and behind the box."""
    grid = Volume.between(ball.centre - ball.radius, ball.centre + ball.radius, cells)
    points = grid.places(grid.values > 0).reshape(*grid.values.shape, 3)
    values = (ball.radius - np.linalg.norm(points - ball.centre, axis=-1)) / grid.step
    if support is not None:
        values = np.minimum(values, grid.heights(support.normal, support.level) - 0.5)
    if pointer is not None:
        values = np.where(pointer.holds(points), values, -1)
    return grid.holding(values.clip(-BAND, BAND))


def _solid(space: Volume, free: np.ndarray) -> Volume:
    """What few depth maps see through, without the film that noise leaves on the support."""
    return space.holding(np.minimum(space.values - 1, (SOLID - free) * 10)).smoothed(0.7)


def _likeliest(solid: Volume, ball: Ball, pointer: Pointer | None) -> Volume:
    """The piece that is largest and nearest to the ball's centre."""
    labels, count = ndimage.label(solid.values > 0)
    points, owners = solid.places(labels > 0), labels[labels > 0]
    inside = np.ones(len(points), bool) if pointer is None else pointer.holds(points)
    nearness = np.exp(-0.5 * (np.linalg.norm(points - ball.centre, axis=1) / (AIM * ball.radius)) ** 2)
    sizes = np.bincount(owners, inside, count + 1)
    means = np.bincount(owners, nearness * inside, count + 1) / np.maximum(sizes, 1)
    scores = np.cbrt(sizes) * means * (sizes >= LEAST_CELLS) * (means > np.exp(-3))
    if not scores.any():
        place = "where the views converge" if pointer is None else "in the box"
        raise WhatwhereError(f"Nothing stands out from its surroundings {place}. {HELP}")
    chosen = labels == scores.argmax()
    if pointer is not None:
        chosen[labels > 0] &= inside
    return solid.holding(np.where(chosen, solid.values, -np.abs(solid.values)))


def _touching(solid: Volume, points: np.ndarray) -> Volume:
    """The pieces that hold a fair share of the points."""
    labels, _ = ndimage.label(solid.values > 0)
    cells = np.round((points - solid.origin) / solid.step).astype(int).clip(0, np.array(labels.shape) - 1)
    hits = np.bincount(labels[tuple(cells.T)], minlength=labels.max() + 1)
    hits[0] = 0
    if not hits.any():
        raise WhatwhereError(f"The object cannot be told from its surroundings. {HELP}")
    return solid.holding(np.where((hits > 0.05 * hits.max())[labels], solid.values, -np.abs(solid.values)))


def _unhidden(shots: Sequence[Shot], solid: Volume, others: Volume) -> list[Shot]:
    """Leave out the views in which something else stands in front, but no more than half."""
    if others.empty:
        return list(shots)
    hidden = []
    for shot in shots:
        own, other = solid.surface.depth(shot), others.surface.depth(shot)
        hidden.append(((other > 0) & (other < own)).sum() / max((own > 0).sum(), 1))
    limit = max(MOST_HIDDEN, float(np.median(hidden)))
    return [shot for shot, share in zip(shots, hidden, strict=True) if share <= limit]


def _without_pinholes(mask: np.ndarray, silhouette: np.ndarray) -> np.ndarray:
    """Fill the holes that the other views do not have, and drop specks."""
    _, holes, stats, _ = cv2.connectedComponentsWithStats((~mask).astype(np.uint8), connectivity=4)
    mask = mask | (np.bincount(holes[~silhouette], minlength=len(stats)) == 0)[holes]
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return mask & (stats[:, cv2.CC_STAT_AREA] > 0.01 * mask.sum())[pieces]
