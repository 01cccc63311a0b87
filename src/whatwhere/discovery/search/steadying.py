"""Taking out jitter in the poses and changes of exposure, which would make the still world seem to move."""

from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float32

from whatwhere.discovery.search.descent import UNKNOWNS, descend
from whatwhere.discovery.search.fitting import Motion, spread_out
from whatwhere.discovery.search.window import Window
from whatwhere.geometry.sweep import SUBPIXELS

JITTER = 0.005  # Radians. Small errors of position look so much like those of rotation that these stand for both.
PIXELS = 300
ITERATIONS = 4
WORTHWHILE = 0.95  # Share of the error that corrected poses must get below.
WELL_EXPOSED = (24, 750)  # Sums of a pixel's colours, between which neither noise nor clipping spoils their ratios.
SAME_EXPOSURE = 0.02


def evened(window: Window, depth: Float32[np.ndarray, "h w"]) -> Window | None:
    """The window with every other frame at this one's exposure and white balance; None if they already are."""
    few = np.s_[2::5, 2::5]
    pixels, own = window.pixels[few].reshape(-1, 2), window.image[few].reshape(-1, 3)
    landed = window.projections() @ np.vstack([pixels.T + 0.5, np.ones(len(own)), 1 / depth[few].ravel()])
    places = np.floor(SUBPIXELS * landed[:, :2] / np.maximum(landed[:, 2:], 1e-3)).astype(int)
    others = window.others.view(np.uint8).reshape(*window.others.shape, 4)
    gains = np.ones((len(others), 4))
    for gain, other, (x, y) in zip(gains, others, places, strict=True):
        inside = (x >= 0) & (x < other.shape[1]) & (y >= 0) & (y < other.shape[0])
        pairs = np.stack([own[inside], other[y[inside], x[inside], :3]]) + 1.0
        sums = pairs.sum(axis=2)
        if (usable := ((sums > WELL_EXPOSED[0]) & (sums < WELL_EXPOSED[1])).all(axis=0)).sum() > len(own) / 10:
            gain[:3] = np.median(pairs[0, usable] / pairs[1, usable], axis=0)
    if np.abs(np.log(gains)).max() < SAME_EXPOSURE:
        return None
    scaled = np.stack([cv2.transform(other, np.diag(gain)) for other, gain in zip(others, gains, strict=True)])
    return replace(window, others=scaled.view(np.uint32)[..., 0])


def steadied(window: Window, depth: Float32[np.ndarray, "h w"]) -> Window | None:
    """The window with each other camera turned to fit the still world at `depth`; None if the poses already do."""
    pixels = window.pixels[window.contrast >= np.median(window.contrast[::4, ::4])]
    pixels = pixels[spread_out(len(pixels), 2 * PIXELS)]
    columns, rows = pixels[:PIXELS].T
    points, relief = window.rays(pixels[:PIXELS]) * depth[rows, columns, None], np.zeros((len(rows), 3))
    colours, tolerance = window.image[rows, columns], window.tolerance[rows, columns]
    cameras = window.cameras
    spread = np.full(UNKNOWNS, 1e-6)
    spread[3:6] = JITTER
    poses = window.T_other_camera.copy()
    for other, alone in enumerate(np.eye(len(poses), dtype=np.float32)):
        # To one frame alone, the whole world is a body that turns about the camera.
        motion, schedule = np.zeros((3, 3)), np.tile(alone, (ITERATIONS, 1))
        descend(window.others, schedule, cameras, colours, tolerance, points, relief, motion, 0 * spread, spread)
        poses[other] = poses[other] @ Motion(*motion).poses(alone[other, None])[0]
    corrected, unused = replace(window, T_other_camera=poses), pixels[len(pixels) // 2 :]
    depths = depth[unused[:, 1], unused[:, 0], None]
    before, after = (
        each.errors(each.projections(), unused, depths, worse_side=0.5).mean() for each in (window, corrected)
    )
    return corrected if after < WORTHWHILE * before else None
