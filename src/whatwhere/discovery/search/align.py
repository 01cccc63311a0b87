"""Polishing objects' motion until two frames agree.

Positions from single images are good to a few per cent of their distance, which is about as far as an object moves
between frames. Their difference is thus a poor velocity, while the pixels themselves give it to a fraction of one.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from whatwhere.discovery.motion import ObjectMotion
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.search.fitting import SPREAD, Motion, coarse_motions, refit, spread_out
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window
from whatwhere.geometry.camera import Camera

# Two frames cannot tell a body's depth from its speed, so the network's depth stands.
FIXED_DEPTH = np.concatenate([SPREAD[:6], np.full(4, 1e-4)])
MOST_PIXELS = 600
STARTS = 3
ITERATIONS = 10


def align_motion(
    previous_image: UInt8[np.ndarray, "h w 3"],
    current_image: UInt8[np.ndarray, "h w 3"],
    percept: Percept,
    motion: ObjectMotion,
    T_current_previous: Float[Tensor, "1 4 4"],
    camera: Camera,
) -> ObjectMotion:
    """The motion of the current frame's objects, a batch of one, fitted to their pixels."""
    poses = np.linalg.inv(T_current_previous.double().numpy(force=True))
    window = Window.of(current_image, camera, [previous_image], np.array([-1.0]), poses)
    numbers, depth = percept.masks[0].max(0).indices.numpy(force=True), percept.depth[0].numpy(force=True)
    positions, velocities, turns = (
        part[0].double().numpy(force=True) for part in (percept.positions, motion.velocity, motion.turn)
    )
    for slot, position in enumerate(positions):
        mask = numbers == slot + 1
        if not mask.any():
            continue
        few = spread_out(int(mask.sum()), MOST_PIXELS)
        pixels, depths = window.pixels[mask][few], depth[mask][few].astype(np.float64)
        starts = [start for start, _ in coarse_motions(window, pixels, position[2:], SearchSettings().fastest, STARTS)]
        starts.append(Motion(position, velocities[slot].copy(), turns[slot].copy()))
        fits = [
            refit(window, pixels, depths, start, position[2], spread=FIXED_DEPTH, iterations=ITERATIONS)
            for start in starts
        ]
        best = min(fits, key=lambda fit: fit.error).motion.about(position)
        velocities[slot], turns[slot] = best.velocity, best.turn
    velocity, turn = (torch.from_numpy(part[None]).to(motion.velocity) for part in (velocities, turns))
    return replace(motion, velocity=velocity, turn=turn)
