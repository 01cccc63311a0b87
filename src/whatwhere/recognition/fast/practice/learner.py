"""The shared networks as a learner, fed by processes that render new objects while it trains."""

import multiprocessing
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import count

import cv2
import torch
from torch import Tensor, nn

from whatwhere.recognition.fast.networks import SharedNetworks
from whatwhere.recognition.fast.practice.collage import Cutouts, Dice
from whatwhere.recognition.fast.practice.exercises import Batch, encoder_losses, finder_losses, outliner_losses
from whatwhere.recognition.fast.practice.objects import Picture
from whatwhere.recognition.fast.practice.sprites import CLOSE_PAIRS, PAIRS, Sprites, random_sprites
from whatwhere.training.graphs import ReplayedLosses
from whatwhere.training.muon import Muon

LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.03
WARM_UP = 0.02
BATCHES_KEPT = 500
OBJECTS_A_JOB = 4

_tiles: list[Picture] = []  # Of a rendering process.


class Practice:
    """Each step trains all three networks on `objects` objects, each in two colourings."""

    def __init__(self, supply: Iterator[list[Sprites]], objects: int, device: torch.device) -> None:
        self.network = SharedNetworks().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = Muon(self.network.parameters(), LEARNING_RATE, WEIGHT_DECAY)
        self._supply, self._objects, self._device = supply, objects, device
        self._kept: list[Tensor] = []
        self._rendered = 0
        self._exercises = ReplayedLosses(self._losses, self.network.parameters())

    def learning_rate(self, progress: float) -> float:
        """Up, level, and down to nothing over the last two thirds."""
        return LEARNING_RATE * min(0.05 + progress / WARM_UP, 1.0, 1.5 * (1 - progress))

    def losses(self, progress: float) -> dict[str, Tensor]:
        """Take in what has been rendered, and do the three exercises."""
        self._keep(next(self._supply))
        while self._rendered < self._objects:
            self._keep(next(self._supply))
        stored, (images, fixations, pictures) = min(self._rendered, len(self._kept[0])), self._kept
        chosen = torch.randperm(stored, device=self._device)[: self._objects].repeat(2)
        return self._exercises(
            images[chosen], fixations[chosen], pictures[Dice(4 * self._objects, self._device).index(stored)]
        )

    def clip_gradients(self) -> None:
        """Each network by itself, since their losses have nothing in common."""
        for network in self.network.children():
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)

    def figures(self) -> dict[str, float]:
        """How many objects there have been."""
        return {"objects": self._rendered}

    def _losses(self, images: Tensor, fixations: Tensor, pictures: Tensor) -> dict[str, Tensor]:
        batch = self._batch(images / 255, fixations, pictures / 255)
        return (
            encoder_losses(self.network.encoder, batch)
            | outliner_losses(self.network.outliner, batch)
            | finder_losses(self.network.finder, batch, scenes=2 * self._objects)
        )

    def _batch(self, images: Tensor, fixations: Tensor, pictures: Tensor) -> Batch:
        """Each object comes twice, the second time with its colours mixed anew."""
        dice = Dice(self._objects, self._device)
        shuffle = torch.eye(3, device=self._device)[dice.uniform(0, 1, 3).argsort()]
        mix = shuffle.lerp(dice.normal(1.5, 3, 3).softmax(dim=-1), dice.uniform(0, 1, 1, 1) ** 2)
        twins = images[self._objects :, :, :, :3]
        twins.copy_(torch.einsum("nij,npkjyx->npkiyx", mix * dice.uniform(0.6, 1, 1, 1), twins))
        index = torch.arange(2 * self._objects * PAIRS, device=self._device)
        looks, templates = (Cutouts(images[:, :, k].flatten(0, 1), fixations[:, :, k].flatten(0, 1)) for k in (0, 1))
        whole = index.view(-1, PAIRS)[:, :-CLOSE_PAIRS].flatten()
        return Batch(looks, templates, index // PAIRS, index % PAIRS >= PAIRS - CLOSE_PAIRS, whole, pictures)

    def _keep(self, arrivals: list[Sprites]) -> None:
        if not arrivals:
            return
        fields = [torch.stack([torch.from_numpy(array) for array in field]) for field in zip(*arrivals, strict=True)]
        room = BATCHES_KEPT * self._objects
        self._kept = self._kept or [field.new_empty(room, *field.shape[1:], device=self._device) for field in fields]
        slots = (self._rendered + torch.arange(len(arrivals), device=self._device)) % room
        for kept, field in zip(self._kept, fields, strict=True):
            kept[slots] = field.to(self._device)
        self._rendered += len(arrivals)


@contextmanager
def sprite_supply(seed: int, tiles: Sequence[Picture], workers: int) -> Iterator[Iterator[list[Sprites]]]:
    """Each `next` gives the objects that are ready, perhaps none."""
    context, jobs = multiprocessing.get_context("spawn"), count()
    with ProcessPoolExecutor(workers, context, _start_worker, (tiles,)) as pool:

        def submit() -> Future[list[Sprites]]:
            return pool.submit(_render, seed, next(jobs))

        def arrivals() -> Iterator[list[Sprites]]:
            while True:
                ready = []
                while waiting[0].done():
                    ready += waiting.popleft().result()
                    waiting.append(submit())
                yield ready

        waiting = deque(submit() for _ in range(3 * workers))
        waiting[0].result()
        yield arrivals()
        pool.shutdown(cancel_futures=True)


def _start_worker(tiles: Sequence[Picture]) -> None:
    cv2.setNumThreads(1)
    _tiles.extend(tiles)


def _render(seed: int, job: int) -> list[Sprites]:
    return [random_sprites((seed, job, index), _tiles) for index in range(OBJECTS_A_JOB)]
