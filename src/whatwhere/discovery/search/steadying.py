"""Taking the jitter out of the camera's poses, which would otherwise make the still world seem to move."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float32

from whatwhere.discovery.search.descent import UNKNOWNS, descend
from whatwhere.discovery.search.fitting import Motion, spread_out
from whatwhere.discovery.search.window import Window

JITTER = 0.005  # Radians. Small errors of position look so much like those of rotation that these stand for both.
PIXELS = 300
ITERATIONS = 4
WORTHWHILE = 0.95  # Share of the error that corrected poses must get below.


def steadied(window: Window, depth: Float32[np.ndarray, "h w"]) -> Window | None:
    """The window with each other camera turned to fit the still world at `depth`; None if the poses already do."""
    pixels = window.pixels[window.contrast >= np.median(window.contrast[::4, ::4])]
    pixels = pixels[spread_out(len(pixels), 2 * PIXELS)]
    columns, rows = pixels[:PIXELS].T
    points, relief = window.rays(pixels[:PIXELS]) * depth[rows, columns, None], np.zeros((len(rows), 3))
    colours, tolerance = window.image[rows, columns], window.tolerance[rows, columns]
    cameras = window.intrinsics @ window.T_other_camera[:, :3]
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
