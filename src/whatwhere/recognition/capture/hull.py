"""The visual hull: what lies within every mask, but for a few that are wrong."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float32

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.kernels import kernel
from whatwhere.geometry.viewpoints import sphere_directions
from whatwhere.recognition.capture.shots import Ball, Shot, Sight, bearings
from whatwhere.recognition.capture.volume import BAND, Surface, Volume

ROUGH_CELLS = 48**3
FINE_CELLS = 2_500_000  # At most.
STEPS_ACROSS = 160  # Along the diagonal of the box, at least.
SAMPLES = 40_000  # Of the surface, at least.
FAR = 1e4  # Steps; more than any distance on a grid.
LEAST_WITNESSES = 0.2  # Share of the views that must have a cell in frame.
LONE_CUT = 0.2  # Radii. A mask that alone removes a part of this half thickness has a hole or a bite.
MOST_DROPPED = 0.2
RANKS = 3  # The hull may overrule one mask less than this at each point.
CRUMB = 0.01  # Share of the largest piece below which a piece is noise.
LEAST_OVERLAP = 0.5  # Of the hull's silhouette with a usual mask.
UNSEEN_SIDE = 0.1  # Cosine; no camera is nearer than this to a direction from which the object counts as unseen.
NO_ONE_OBJECT = (
    "No shape fits the masks. Check that they are white on one still object, "
    "and that the poses are camera-to-world with the right axes."
)


def visual_hull(shots: Sequence[Shot], ball: Ball) -> tuple[Volume, list[Shot]]:
    """The solid, and the shots whose masks it was cut by."""
    outlines = [_distances(shot.silhouette) for shot in shots]
    rough = Volume.between(ball.centre - 2 * ball.radius, ball.centre + 2 * ball.radius, ROUGH_CELLS)
    rough = _nonempty(rough.holding(_least(rough, shots, outlines, RANKS)[0][-1] + 1)).without_crumbs(CRUMB)
    rough = Volume.between(*rough.bounds(margin=1), ROUGH_CELLS)

    least, culprits = _least(rough, shots, outlines, 2)
    cuts, alone = np.zeros(len(shots)), (least[0] < -1) & (least[1] > 0) & (culprits >= 0)
    np.maximum.at(cuts, culprits[alone], np.minimum(least[1], -4 * least[0])[alone] * rough.step / ball.radius)
    kept = np.flatnonzero(cuts <= max(LONE_CUT, np.quantile(cuts, 1 - MOST_DROPPED, method="higher"))).tolist()
    shots, outlines = [shots[n] for n in kept], [outlines[n] for n in kept]

    # Exact masks are matched best by the strict hull, and ragged ones by a hull that overrules one or two.
    least, _ = _least(rough, shots, outlines, RANKS)
    scores = [-1.0 if (hull := rough.holding(v)).empty else overlaps(hull.surface, shots).mean() for v in least]
    rank = int(np.argmax(scores))
    fine = _finer(_nonempty(rough.holding(least[rank] + 0.25)))
    values = _least(fine, shots, outlines, rank + 1, floor=-BAND)[0][rank]
    hull = _nonempty(fine.holding(values).smoothed(0.6)).without_crumbs(CRUMB)
    if np.median(overlaps(hull.surface, shots[::3])) < LEAST_OVERLAP:
        raise WhatwhereError(NO_ONE_OBJECT)
    return hull, list(shots)


def lenient_hull(space: Volume, shots: Sequence[Shot], overruled: int) -> Volume:
    """The part of `space` that lies within all the masks but so many."""
    least, _ = _least(space, shots, [_distances(shot.silhouette) for shot in shots], overruled + 1, floor=-2.0)
    return space.holding(least[overruled])


def overlaps(surface: Surface, shots: Sequence[Shot]) -> np.ndarray:
    """The intersection over union of the surface's silhouette with each mask."""
    pairs = ((surface.depth(shot) > 0, shot.silhouette) for shot in shots)
    return np.array([(drawn & mask).sum() / max((drawn | mask).sum(), 1) for drawn, mask in pairs])


def close_unseen_side(volume: Volume, sights: Sequence[Sight]) -> Volume:
    """Cut off the cone that silhouettes leave on a side from which no camera looks.

    On that side the solid ends where its visible surface ends, which changes no silhouette.
    """
    directions = sphere_directions(600)
    facing = (directions @ bearings(sights, np.mean(volume.bounds(), axis=0)).T).max(axis=1)
    directions = directions[facing < -UNSEEN_SIDE]
    if not len(directions):
        return volume
    seen = []
    for sight in sights:
        depth = volume.surface.depth(sight)
        # Rays along the outline graze the cone itself, and may meet it anywhere.
        inner = cv2.erode((depth > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
        rim = np.argwhere(inner > cv2.erode(inner, np.ones((3, 3), np.uint8)))
        seen.append(sight.position + sight.rays(rim[:, ::-1] + 0.5) * depth[rim[:, 0], rim[:, 1], None])
    points = np.concatenate(seen)
    if not len(points):
        return volume
    values = volume.values
    for direction, reach in zip(directions, np.quantile(points @ directions.T, 0.999, axis=0), strict=True):
        values = np.minimum(values, 1 - volume.heights(direction, reach))
    return volume.holding(values)


def _finer(rough: Volume) -> Volume:
    """A grid around the solid that samples its surface densely enough."""
    surface, (low, high) = rough.surface, rough.bounds(margin=2)
    across = np.linalg.norm(np.ptp(surface.points, axis=0)) / STEPS_ACROSS
    step = min(across, rough.step * np.sqrt(len(surface.quads) / SAMPLES))
    return Volume.between(low, high, min(int(np.prod((high - low) / step)), FINE_CELLS))


def _nonempty(volume: Volume) -> Volume:
    if volume.empty:
        raise WhatwhereError(NO_ONE_OBJECT)
    return volume


def _distances(mask: Bool[np.ndarray, "h w"]) -> tuple[Float32[np.ndarray, "h w"], bool]:
    """Pixels from the outline, positive inside, and whether the mask may go on beyond the image."""
    inside, outside = (cv2.distanceTransform(m.astype(np.uint8), cv2.DIST_L2, 5) for m in (mask, ~mask))
    signed = np.where(mask, inside - 0.5, 0.5 - outside).clip(-sum(mask.shape), sum(mask.shape)).astype(np.float32)
    return signed, bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())


def _least(
    grid: Volume, shots: Sequence[Shot], outlines: Sequence[tuple[np.ndarray, bool]], ranks: int, floor: float = -FAR
) -> tuple[Float32[np.ndarray, "ranks x y z"], np.ndarray]:
    """Each cell's least distances into the masks' cones, in order, and the view that gives the very least."""
    shape = grid.values.shape
    least, culprits = np.empty((*shape, ranks), np.float32), np.full(shape, -1, np.int16)
    least[:] = np.where(grid.values < BAND, grid.values, FAR)[..., None]
    absent = np.zeros(shape, np.int16)
    for n, (shot, (distances, cut_off)) in enumerate(zip(shots, outlines, strict=True)):
        focal = np.sqrt(shot.camera.fx * shot.camera.fy)
        _cut(grid.projection(shot), distances / np.float32(focal), cut_off, floor, n, least, culprits, absent)
    least[absent > (1 - LEAST_WITNESSES) * len(shots)] = -BAND
    return np.moveaxis(least, -1, 0), culprits


@kernel
def _cut(
    projection: np.ndarray,
    angles: np.ndarray,
    cut_off: bool,
    floor: float,
    view: int,
    least: np.ndarray,
    culprits: np.ndarray,
    absent: np.ndarray,
) -> None:
    """Sort one view's distances into `least`, passing over the cells that are already below `floor`."""
    height, width = angles.shape
    last, p = least.shape[3] - 1, projection
    for i in range(least.shape[0]):
        for j in range(least.shape[1]):
            u0, v0 = p[0, 0] * i + p[0, 1] * j + p[0, 3], p[1, 0] * i + p[1, 1] * j + p[1, 3]
            z0 = p[2, 0] * i + p[2, 1] * j + p[2, 3]
            for k in range(least.shape[2]):
                if least[i, j, k, last] < floor:
                    continue
                z = max(z0 + p[2, 2] * k, 1e-6)
                u, v = (u0 + p[0, 2] * k) / z - 0.5, (v0 + p[1, 2] * k) / z - 0.5
                x, y = min(max(u, 0.0), width - 1.001), min(max(v, 0.0), height - 1.001)
                if cut_off and abs(u - x) + abs(v - y) > 0.5:
                    absent[i, j, k] += 1
                    continue
                column, row = int(x), int(y)
                x, y = x - column, y - row
                upper = angles[row, column] * (1 - x) + angles[row, column + 1] * x
                lower = angles[row + 1, column] * (1 - x) + angles[row + 1, column + 1] * x
                distance = (upper * (1 - y) + lower * y) * z
                if distance < least[i, j, k, last]:
                    rank = last
                    while rank > 0 and distance < least[i, j, k, rank - 1]:
                        least[i, j, k, rank] = least[i, j, k, rank - 1]
                        rank -= 1
                    least[i, j, k, rank] = distance
                    if rank == 0:
                        culprits[i, j, k] = view
