"""Turning frames into lessons: the network proposes, and the search checks, corrects and adds."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from jaxtyping import UInt8

from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.study import Partner, Proposal, study
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import neighbours
from whatwhere.discovery.survey import Survey, middle_frames
from whatwhere.training.devices import mixed_precision
from whatwhere.training.processes import Processes

MARGIN = 2  # Strides that a searched frame needs on either side, to tell what is hidden from what has moved.
CPU_BATCH = 16  # Images whose features still fit in the processor's cache.


class Teacher:
    """Goes round the recording in an order that visits every clip before it returns to any.

    It searches in torch's number of threads, or in `processes` other processes.
    """

    def __init__(self, survey: Survey, settings: SearchSettings, seed: int, processes: int = 0) -> None:
        self.survey, self.views, self.settings, self.seed = survey, survey.views, settings, seed
        self._processes = Processes(processes, study.__module__) if processes else None
        self._threads = ThreadPoolExecutor(2 * processes or torch.get_num_threads())
        self._reader = ThreadPoolExecutor(1)
        rng = np.random.default_rng(seed)
        frames = rng.permutation(middle_frames(survey.views, MARGIN))
        frames = frames[np.argsort(frames[:, 0], kind="stable")]
        _, first, sizes = np.unique(frames[:, 0], return_index=True, return_counts=True)
        turn = (np.arange(len(frames)) - first.repeat(sizes) + rng.random(len(frames))) / sizes.repeat(sizes)
        self.frames: list[list[int]] = frames[np.argsort(turn)].tolist()

    def begin(self, first: int, count: int, network: FastNetwork | None) -> list[Future[Lesson]]:
        """Start on the lessons number `first` onwards, guided by `network` if there is one."""
        frames = self._frames(first, count)
        proposals = [None] * count if network is None else self._proposals(frames, network)
        lessons = [
            self._threads.submit(self._lesson, clip, index, proposal)
            for (clip, index, _), proposal in zip(frames, proposals, strict=True)
        ]
        if self._processes is not None and network is not None:  # The GPU then need not wait for the next images.
            self._reader.submit(lambda: self._images(self._frames(first + count, count)))
        return lessons

    def close(self) -> None:
        """Abandon the searches that are under way."""
        for pool in (self._threads, self._reader):
            pool.shutdown(wait=False, cancel_futures=True)
        if self._processes is not None:
            self._processes.close()

    def _frames(self, first: int, count: int) -> list[tuple[int, int, int]]:
        """Each lesson's clip, frame and partner frame."""
        rng = np.random.default_rng([self.seed, first])
        frames = (self.frames[number % len(self.frames)] for number in range(first, first + count))
        return [(clip, index, self._partner(clip, index, rng)) for clip, index in frames]

    def _partner(self, clip: int, index: int, rng: np.random.Generator) -> int:
        near = index + self.views.stride * np.arange(-self.settings.reach, self.settings.reach + 1)
        return int(rng.choice(near[(near >= 0) & (near < self.views.length(clip)) & (near != index)]))

    def _images(self, frames: list[tuple[int, int, int]]) -> UInt8[np.ndarray, "frames_then_partners h w 3"]:
        wanted = [(frame[0], frame[which]) for which in (1, 2) for frame in frames]
        read = self._threads.map if self._processes is None else map  # Beside processes, the threads are never free.
        return np.stack(list(read(lambda frame: self.views.image(*frame), wanted)))

    @torch.no_grad()
    def _proposals(self, frames: list[tuple[int, int, int]], network: FastNetwork) -> list[Proposal]:
        views, device, images = self.views, next(network.parameters()).device, self._images(frames)
        votes, odds, depths = [], [], []
        network.eval()
        for some in torch.from_numpy(images).split(CPU_BATCH if device.type == "cpu" else len(images)):
            with mixed_precision(device):
                maps = network.maps(some.to(device).permute(0, 3, 1, 2) / 255, views.camera)
            votes += network.votes(maps)
            odds += list(maps.object_odds.numpy(force=True))
            depths += list(network.depth(maps).numpy(force=True))
        network.train()
        proposals = []
        for n, (clip, index, other) in enumerate(frames):
            times, pose = views.times(clip), views.pose(clip, index)
            partner = Partner(
                image=images[len(frames) + n],
                votes=votes[len(frames) + n],
                step=(times[other] - times[index]) / views.stride,
                T_other_camera=np.linalg.solve(views.pose(clip, other), pose),
                up=views.up(clip) @ pose[:3, :3],
            )
            proposals.append(Proposal(votes[n], odds[n], depths[n], partner))
        return proposals

    def _lesson(self, clip: int, index: int, proposal: Proposal | None) -> Lesson:
        frames, found = neighbours(self.views, clip, index, self.settings.reach), self.survey
        job = (frames, (found.near, found.scale, found.far), self.settings, proposal)
        return study(*job) if self._processes is None else self._processes.call(study, *job)
