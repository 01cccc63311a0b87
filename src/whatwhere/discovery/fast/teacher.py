"""Turning frames into lessons: the network proposes, and the search checks, corrects and adds."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from jaxtyping import Float, UInt8

from whatwhere.discovery.fast.cutouts import SIDE, portrait
from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.search.scene import Guide, Scene, search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window
from whatwhere.discovery.survey import Survey, middle_frames
from whatwhere.geometry.camera import Camera
from whatwhere.training.devices import mixed_precision
from whatwhere.training.ranks import ALONE, Ranks

MARGIN = 2  # Strides that a searched frame needs on either side, to tell what is hidden from what has moved.
SAME_OBJECT = 0.6  # Share of a body's pixels that must land on one mask of the other frame.


class Teacher:
    """Goes round the recording in an order that visits every clip before it returns to any.

    Several ranks deal that order out, and each keeps to its own frames.
    """

    def __init__(self, survey: Survey, settings: SearchSettings, seed: int, ranks: Ranks = ALONE) -> None:
        self.survey, self.views, self.settings, self.seed = survey, survey.views, settings, ranks.own_seed(seed)
        rng = np.random.default_rng(seed)
        frames = rng.permutation(middle_frames(survey.views, MARGIN))
        frames = frames[np.argsort(frames[:, 0], kind="stable")]
        _, first, sizes = np.unique(frames[:, 0], return_index=True, return_counts=True)
        turn = (np.arange(len(frames)) - first.repeat(sizes) + rng.random(len(frames))) / sizes.repeat(sizes)
        self.frames: list[list[int]] = frames[np.argsort(turn)][ranks.rank % len(frames) :: ranks.count].tolist()
        self.camera, self.size = survey.views.camera, len(frames)

    def teach(self, first: int, count: int, network: FastNetwork | None) -> list[Lesson]:
        """Lessons number `first` onwards, guided by `network` if there is one."""
        frames = [self.frames[number % len(self.frames)] for number in range(first, first + count)]
        rng = np.random.default_rng([self.seed, first])
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            if network is None:
                return list(pool.map(self._lesson, frames))
            partners = [self._partner(clip, index, rng) for clip, index in frames]
            wanted = frames + [[clip, partner] for (clip, _), partner in zip(frames, partners, strict=True)]
            images = np.stack(list(pool.map(lambda frame: self.views.image(*frame), wanted)))
            seen = guides(images, network, self.views.camera)
            others = list(zip(partners, images[count:], seen[count:], strict=True))
            return list(pool.map(self._lesson, frames, seen[:count], others))

    def _partner(self, clip: int, index: int, rng: np.random.Generator) -> int:
        near = index + self.views.stride * np.arange(-self.settings.reach, self.settings.reach + 1)
        return int(rng.choice(near[(near >= 0) & (near < self.views.length(clip)) & (near != index)]))

    def _lesson(
        self, frame: list[int], guide: Guide | None = None, other: tuple[int, np.ndarray, Guide] | None = None
    ) -> Lesson:
        clip, index = frame
        window = Window.around(self.views, clip, index, self.settings.reach)
        scene = search_scene(window, self.survey.near, self.survey.far, self.settings, guide)
        pairs = [] if other is None else self._pairs(window, scene, clip, index, *other)
        return Lesson(
            image=window.image,
            masks=scene.masks,
            mask_weight=(255 * scene.mask_weight).astype(np.uint8),
            log_depth=np.log(scene.depth / self.survey.scale).astype(np.float16),
            depth_weight=(255 * scene.depth_weight).astype(np.uint8),
            pairs=np.array([pair for pair, _ in pairs], np.uint8).reshape(-1, 2, SIDE, SIDE, 4),
            turns=np.array([turn for _, turn in pairs], np.float32),
        )

    def _pairs(
        self, window: Window, scene: Scene, clip: int, index: int, partner: int, image: np.ndarray, seen: Guide
    ) -> list[tuple[list[np.ndarray], float]]:
        """Follow each body into the partner frame, where the network's masks say which pixels are its."""
        views, pairs = self.views, []
        times, pose = views.times(clip), views.pose(clip, index)
        step = np.array([times[partner] - times[index]]) / views.stride
        T_other_camera, up = np.linalg.solve(views.pose(clip, partner), pose), views.up(clip) @ pose[:3, :3]
        for number, motion in enumerate(scene.motions, start=1):
            mask = scene.masks == number
            if not mask.any():
                continue
            T_other_body = T_other_camera @ motion.poses(step)[0]
            points = window.rays(window.pixels[mask]) * scene.depth[mask][:, None]
            moved = points @ T_other_body[:3, :3].T + T_other_body[:3, 3]
            landed = moved @ window.intrinsics.T
            x, y = np.clip(landed[:, :2] / np.abs(landed[:, 2:]), 0, np.array(mask.shape[::-1]) - 1).astype(int).T
            hits = np.bincount(seen.masks[y, x])
            there = seen.masks == hits.argmax()
            if hits.argmax() > 0 and hits.max() >= SAME_OBJECT * max(len(points), int(there.sum())):
                sweep = _angle_about(up, points.mean(axis=0), moved.mean(axis=0) @ T_other_camera[:3, :3])
                pairs.append(
                    ([portrait(window.image, mask), portrait(image, there)], step[0] * motion.turn @ up - sweep)
                )
        return pairs


@torch.no_grad()
def guides(images: UInt8[np.ndarray, "b h w 3"], network: FastNetwork, camera: Camera) -> list[Guide]:
    """What a network that is being trained makes of some frames."""
    device = next(network.parameters()).device
    found: list[Guide] = []
    network.eval()
    for some in torch.from_numpy(images).split(16):
        with mixed_precision(device):
            maps = network.maps(some.to(device).permute(0, 3, 1, 2) / 255, camera)
        odds, depth = maps.object_odds.numpy(force=True), network.depth(maps).numpy(force=True)
        found += map(Guide, network.group(maps), odds, depth)
    network.train()
    return found


def _angle_about(axis: Float[np.ndarray, "3"], start: Float[np.ndarray, "3"], end: Float[np.ndarray, "3"]) -> float:
    return float(np.arctan2(axis @ np.cross(start, end), start @ end - (start @ axis) * (end @ axis)))
