"""The search of one frame as a job that needs neither the recording nor the network, so any process can do it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float32, UInt8

from whatwhere.discovery.fast.cutouts import SIDE, portrait
from whatwhere.discovery.fast.grouping import group_votes
from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.discovery.fast.network import Votes
from whatwhere.discovery.search.scene import Guide, Scene, search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Neighbours, Window

SAME_OBJECT = 0.6  # Share of a body's pixels that must land on one mask of the other frame.


@dataclass(frozen=True)
class Partner:
    """A neighbouring frame, in which the network's masks say which pixels are each body's."""

    image: UInt8[np.ndarray, "h w 3"]
    votes: Votes
    step: float
    """Time from the searched frame, in strides."""
    T_other_camera: Float[np.ndarray, "4 4"]
    up: Float[np.ndarray, "3"]
    """In the searched frame's axes."""


@dataclass(frozen=True)
class Proposal:
    """What the network makes of the searched frame and of its partner."""

    votes: Votes
    object_odds: Float32[np.ndarray, "h w"]
    depth: Float32[np.ndarray, "h w"]
    partner: Partner


def study(
    frames: Neighbours, depths: tuple[float, float, float], settings: SearchSettings, proposal: Proposal | None
) -> Lesson:
    """Search a frame of a scene whose nearest, median and farthest `depths` are known."""
    window, (near, scale, far) = Window.of(*frames), depths
    guide = None if proposal is None else Guide(group_votes(*proposal.votes), proposal.object_odds, proposal.depth)
    scene = search_scene(window, near, far, settings, guide)
    pairs = [] if proposal is None else _pairs(window, scene, proposal.partner)
    return Lesson(
        image=window.image,
        masks=scene.masks,
        mask_weight=(255 * scene.mask_weight).astype(np.uint8),
        log_depth=np.log(scene.depth / scale).astype(np.float16),
        depth_weight=(255 * scene.depth_weight).astype(np.uint8),
        pairs=np.array([pair for pair, _ in pairs], np.uint8).reshape(-1, 2, SIDE, SIDE, 4),
        turns=np.array([turn for _, turn in pairs], np.float32),
    )


def _pairs(window: Window, scene: Scene, partner: Partner) -> list[tuple[list[np.ndarray], float]]:
    """Follow each body into the partner frame."""
    seen, T_other_camera, up, pairs = group_votes(*partner.votes), partner.T_other_camera, partner.up, []
    for number, motion in enumerate(scene.motions, start=1):
        mask = scene.masks == number
        if not mask.any():
            continue
        T_other_body = T_other_camera @ motion.poses(np.array([partner.step]))[0]
        points = window.rays(window.pixels[mask]) * scene.depth[mask][:, None]
        moved = points @ T_other_body[:3, :3].T + T_other_body[:3, 3]
        landed = moved @ window.intrinsics.T
        x, y = np.clip(landed[:, :2] / np.abs(landed[:, 2:]), 0, np.array(mask.shape[::-1]) - 1).astype(int).T
        hits = np.bincount(seen[y, x])
        there = seen == hits.argmax()
        if hits.argmax() > 0 and hits.max() >= SAME_OBJECT * max(len(points), int(there.sum())):
            sweep = _angle_about(up, points.mean(axis=0), moved.mean(axis=0) @ T_other_camera[:3, :3])
            portraits = [portrait(window.image, mask), portrait(partner.image, there)]
            pairs.append((portraits, partner.step * motion.turn @ up - sweep))
    return pairs


def _angle_about(axis: Float[np.ndarray, "3"], start: Float[np.ndarray, "3"], end: Float[np.ndarray, "3"]) -> float:
    return float(np.arctan2(axis @ np.cross(start, end), start @ end - (start @ axis) * (end @ axis)))
