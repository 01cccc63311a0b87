"""The things in a ball of space, and which of them is the object."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.aim import Pointer
from whatwhere.recognition.capture.shots import Ball, Shot
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.capture.volume import BAND, Volume

CELLS = 88**3
SOLID, POSSIBLE = 0.2, 0.75  # The share of depth maps that may see through a sure, and a possible, part of the object.
SHARE_A_STEP = 0.1  # About how fast that share changes across a surface.
AIM = 0.25  # Radii of the ball by which the views may miss the object.
LEAST_CELLS = 20
ROOM = 1.4  # The radius of the close look, over that of what the wide look found.
MOST_HIDDEN = 0.03  # Share of the silhouette that a neighbour may cover.


def ball_around(solid: Volume) -> Ball:
    """A ball that leaves the solid room to grow."""
    centre = np.mean(solid.bounds(), axis=0)
    reach = np.linalg.norm(solid.places(solid.values > 0) - centre, axis=1).max()
    return Ball(centre, ROOM * float(reach + 2 * solid.step))


def not_found(what: str, pointer: Pointer | None) -> WhatwhereError:
    """The error for views that show `what` in place of an object."""
    if pointer is None:
        return WhatwhereError(f"The views show {what} where they converge. Mark the object with --box, or give masks.")
    return WhatwhereError(
        f"The views show {what} in the box. Check the --box, record the object alone and from nearer, or give masks."
    )


def search_space(ball: Ball, support: Plane | None, pointer: Pointer | None) -> Volume:
    """Where the object may be: in the ball, above the support, and behind the box."""
    grid = Volume.between(ball.centre - ball.radius, ball.centre + ball.radius, CELLS)
    points = grid.places(grid.values > 0).reshape(*grid.values.shape, 3)
    values = (ball.radius - np.linalg.norm(points - ball.centre, axis=-1)) / grid.step
    if support is not None:
        values = np.minimum(values, grid.heights(support.normal, support.level) - 0.5)
    if pointer is not None:
        values = np.where(pointer.holds(points), values, -1)
    return grid.holding(values.clip(-BAND, BAND))


def solid_part(space: Volume, free: np.ndarray) -> Volume:
    """What few depth maps see through, without the film that noise leaves on the support."""
    return space.holding(np.minimum(space.values - 1, (SOLID - free) / SHARE_A_STEP)).smoothed(0.7)


def possible_part(space: Volume, free: np.ndarray) -> Volume:
    """All but what nearly every depth map sees through."""
    return space.holding(np.minimum(space.values, (POSSIBLE - ndimage.gaussian_filter(free, 1.0)) / SHARE_A_STEP))


def likeliest(solid: Volume, ball: Ball, pointer: Pointer | None) -> Volume:
    """The piece that is largest and nearest to the ball's centre."""
    labels, count = ndimage.label(solid.values > 0)
    points, owners = solid.places(labels > 0), labels[labels > 0]
    inside = np.ones(len(points), bool) if pointer is None else pointer.holds(points)
    nearness = np.exp(-0.5 * (np.linalg.norm(points - ball.centre, axis=1) / (AIM * ball.radius)) ** 2)
    sizes = np.bincount(owners, inside, count + 1)
    means = np.bincount(owners, nearness * inside, count + 1) / np.maximum(sizes, 1)
    scores = np.cbrt(sizes) * means * (sizes >= LEAST_CELLS) * (means > np.exp(-3))
    if not scores.any():
        raise not_found("no object", pointer)
    chosen = labels == scores.argmax()
    if pointer is not None:
        chosen[labels > 0] &= inside
    return solid.holding(np.where(chosen, solid.values, -np.abs(solid.values)))


def touching(solid: Volume, points: np.ndarray, pointer: Pointer | None) -> Volume:
    """The pieces that hold a fair share of the points."""
    labels, _ = ndimage.label(solid.values > 0)
    cells = np.round((points - solid.origin) / solid.step).astype(int).clip(0, np.array(labels.shape) - 1)
    hits = np.bincount(labels[tuple(cells.T)], minlength=labels.max() + 1)
    hits[0] = 0
    if not hits.any():
        raise not_found("nothing that stands out", pointer)
    return solid.holding(np.where((hits > 0.05 * hits.max())[labels], solid.values, -np.abs(solid.values)))


def unhidden(shots: Sequence[Shot], solid: Volume, others: Volume) -> list[Shot]:
    """Leave out the views in which something else stands in front, but no more than half."""
    if others.empty:
        return list(shots)
    hidden = []
    for shot in shots:
        own, other = solid.surface.depth(shot), others.surface.depth(shot)
        hidden.append(((other > 0) & (other < own)).sum() / max((own > 0).sum(), 1))
    limit = max(MOST_HIDDEN, float(np.median(hidden)))
    return [shot for shot, share in zip(shots, hidden, strict=True) if share <= limit]
