"""Taking out jitter in the poses and changes of exposure, which would make the still world seem to move."""

from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool, Float32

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
    pixels, own = window.pixels[few].reshape(-1, 2), window.image[few].reshape(-1, 3) + np.float32(1)
    landed = window.projections() @ np.vstack([pixels.T + 0.5, np.ones(len(own)), 1 / depth[few].ravel()])
    places = np.floor(SUBPIXELS * landed[:, :2] / np.maximum(landed[:, 2:], 1e-3)).astype(int)
    others = window.others.view(np.uint8).reshape(*window.others.shape, 4)
    (height, width), (x, y) = window.others.shape[1:], places.transpose(1, 0, 2)
    found = others[np.arange(len(others))[:, None], y.clip(0, height - 1), x.clip(0, width - 1), :3] + np.float32(1)
    usable = (x >= 0) & (x < width) & (y >= 0) & (y < height) & _well_exposed(own) & _well_exposed(found)
    gains = np.ones((len(others), 4))
    for gain, ratios, kept in zip(gains, own / found, usable, strict=True):
        if (count := np.count_nonzero(kept)) > len(own) / 10:
            gain[:3] = np.sort(ratios[kept].T)[:, count // 2]
    if np.abs(np.log(gains)).max() < SAME_EXPOSURE:
        return None
    scaled = np.stack([cv2.transform(other, np.diag(gain)) for other, gain in zip(others, gains, strict=True)])
    return replace(window, others=scaled.view(np.uint32)[..., 0])


def _well_exposed(colours: Float32[np.ndarray, "*pixels 3"]) -> Bool[np.ndarray, "*pixels"]:
    sums = colours @ np.ones(3, np.float32)
    return np.asarray((sums > WELL_EXPOSED[0]) & (sums < WELL_EXPOSED[1]))


def steadied(window: Window, depth: Float32[np.ndarray, "h w"]) -> Window | None:
    """The window with each other camera turned to fit the still world at `depth`; None if the poses already do."""
    pixels = window.pixels[window.contrast >= np.median(window.contrast[::4, ::4])]
    pixels = pixels[spread_out(len(pixels), 2 * PIXELS)]
    columns, rows = pixels[:PIXELS].T
    points = (window.rays(pixels[:PIXELS]).T * depth[rows, columns]).astype(np.float32, order="C")
    colours, tolerance = window.image[rows, columns], window.tolerance[rows, columns]
    cameras, relief = window.cameras, np.zeros_like(points)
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
