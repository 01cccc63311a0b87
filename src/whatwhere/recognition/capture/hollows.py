"""Carving what silhouettes cannot show, such as the inside of a cup or the flat top of a box."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from whatwhere.recognition.capture.exposure import even_out
from whatwhere.recognition.capture.hull import CRUMB, overlaps
from whatwhere.recognition.capture.shots import Shot, bearings, spread_out
from whatwhere.recognition.capture.stereo import DEPTH_MAPS, cast_votes, noise_level, sweep
from whatwhere.recognition.capture.volume import BAND, Volume

SIDE, PLANES = 144, 48
DEEPEST = 0.6  # Share of the diagonal that is swept behind the hull.
LEAST_CONFIDENCE = 0.45  # The mean over the object, below which nothing is carved.
LEAST_VOTES = 1.0
HIDDEN_VOTE = 0.05  # What a view that cannot see a cell adds for leaving it solid.
SKIN = 2.5  # Steps; the thickness that a thin wall is given.
OPENING = 0.7  # Share of the maps that see past a cell in a true opening.
MOST_LOSS = 0.03  # Of overlap with the masks, for the carving to be kept.


def hollow_out(hull: Volume, shots: Sequence[Shot]) -> Volume:
    """Remove from the hull what several depth maps agree is empty, if depth can be trusted on this object."""
    low, high = hull.bounds()
    centre = (low + high) / 2
    shots = [shot.cut((0, 0, shot.camera.width, shot.camera.height), SIDE) for shot in shots]
    depths = [hull.surface.depth(shot) * shot.silhouette for shot in shots]
    seen = [shot.position + shot.rays()[d > 0] * d[d > 0, None] for shot, d in zip(shots, depths, strict=True)]
    shots, noise = even_out(shots, centre, seen), noise_level(shots)
    # The steps are fine near the hull, where most of the surface is.
    behind = (DEEPEST * np.linalg.norm(high - low) * np.linspace(0, 1, PLANES) ** 1.5).astype(np.float32)
    maps, area = [], 0
    for n in spread_out(bearings(shots, centre), DEPTH_MAPS):
        inside = depths[n] > 0
        inverse_depths = 1 / (np.where(inside, depths[n], depths[n].max() + behind[1])[..., None] + behind)
        if inside.any() and (found := sweep(shots, centre, n, inverse_depths, inside, noise)):
            maps.append(found)
            area += int(inside.sum())
    # Gloss, or a light that moves with the camera, leaves few good matches, and those few are chance.
    if sum(found.confidence.sum() for found in maps) <= LEAST_CONFIDENCE * area:
        return hull

    free, near, hidden, offsets = cast_votes(hull, maps, BAND)
    doubt = np.maximum(LEAST_VOTES + HIDDEN_VOTE * hidden - near / 2, 0.1)
    fused = hull.holding((offsets + BAND * (doubt - free)) / (free + near + doubt)).smoothed(1.0)
    carved = hull.holding(np.minimum(hull.values, fused.values + 0.5))
    if carved.empty:
        return hull
    skin = np.minimum(hull.values, SKIN - hull.values)
    torn = _seen_through(carved, (skin > 0) & (free < OPENING * (free + near + hidden)), shots, depths)
    values = np.where(ndimage.binary_dilation(torn), np.maximum(carved.values, skin), carved.values)
    sealed = ndimage.binary_fill_holes(values > 0) & (values <= 0)
    carved = hull.holding(np.where(sealed, BAND, values)).without_crumbs(CRUMB)
    loss = overlaps(hull.surface, shots[::3]).mean() - overlaps(carved.surface, shots[::3]).mean()
    return carved if loss < MOST_LOSS else hull


def _seen_through(
    carved: Volume, cells: Bool[np.ndarray, "x y z"], shots: Sequence[Shot], depths: Sequence[np.ndarray]
) -> Bool[np.ndarray, "x y z"]:
    """Which of the cells lie where carving has opened a hole in two or more silhouettes."""
    points = carved.places(cells)
    counts = np.zeros(len(points), int)
    for shot, depth in zip(shots, depths, strict=True):
        inner = cv2.erode((depth > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
        holes = cv2.dilate(inner * (carved.surface.depth(shot) == 0), np.ones((3, 3), np.uint8))
        if holes.any():
            pixels = shot.project(points)[0]
            x, y = (pixels * shot.sees(pixels)[:, None]).astype(int).T
            counts += holes[y, x]
    torn = np.zeros_like(cells)
    torn[cells] = counts > 1
    return torn
