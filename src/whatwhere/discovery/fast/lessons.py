"""What the search found in each frame, kept on disk so that memory stays flat and a resumed run loses none."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float16, Float32, Int64, UInt8
from safetensors.numpy import load, save
from torch import Tensor

from whatwhere.discovery.fast.cutouts import SIDE
from whatwhere.drafts import write_whole

MOST_PAIRS = 8  # Of a lesson in a stack.
LOADED_TOGETHER = 256
MOST_UNWRITTEN = 64  # Changes that may wait for the disk.


@dataclass(frozen=True)
class Lesson:
    """One frame's labels. Weights run from 0 to 255."""

    image: UInt8[np.ndarray, "h w 3"]
    masks: UInt8[np.ndarray, "h w"]
    mask_weight: UInt8[np.ndarray, "h w"]
    log_depth: Float16[np.ndarray, "h w"]
    """Relative to the scene's scale."""
    depth_weight: UInt8[np.ndarray, "h w"]
    pairs: UInt8[np.ndarray, "n 2 side side 4"]
    """Portraits of some of the frame's objects, here and in a neighbouring frame."""
    turns: Float32[np.ndarray, " n"]
    """How far each of those turned against the line of sight, in radians."""


@dataclass(frozen=True)
class Stack:
    """Lessons as tensors whose shapes depend only on their number. A pair whose turn is NaN is padding."""

    image: UInt8[Tensor, "b h w 3"]
    masks: UInt8[Tensor, "b h w"]
    mask_weight: UInt8[Tensor, "b h w"]
    log_depth: Float16[Tensor, "b h w"]
    depth_weight: UInt8[Tensor, "b h w"]
    pairs: UInt8[Tensor, "b most 2 side side 4"]
    turns: Float32[Tensor, "b most"]

    @classmethod
    def of(cls, lessons: Sequence[Lesson], device: torch.device | str = "cpu") -> "Stack":
        pairs = np.zeros((len(lessons), MOST_PAIRS, 2, SIDE, SIDE, 4), np.uint8)
        turns = np.full((len(lessons), MOST_PAIRS), np.nan, np.float32)
        for n, lesson in enumerate(lessons):
            count = min(len(lesson.turns), MOST_PAIRS)
            pairs[n, :count], turns[n, :count] = lesson.pairs[:count], lesson.turns[:count]
        names = ("image", "masks", "mask_weight", "log_depth", "depth_weight")
        maps = (np.stack([getattr(lesson, name) for lesson in lessons]) for name in names)
        return cls(*(torch.from_numpy(part).to(device) for part in (*maps, pairs, turns)))

    def __iter__(self) -> Iterator[Tensor]:
        return iter(vars(self).values())

    def take(self, rows: Int64[Tensor, " n"]) -> "Stack":
        return Stack(*(part.index_select(0, rows) for part in self))

    def put(self, rows: Int64[Tensor, " n"], lessons: "Stack") -> None:
        for part, new in zip(self, lessons, strict=True):
            # Eight bytes at a time, since the CPU's kernel copies elements one by one.
            part.view(len(part), -1).view(torch.int64).index_copy_(0, rows, new.flatten(1).view(torch.int64))


class LessonShelf:
    """The newest lessons, one numbered file each."""

    def __init__(self, folder: Path, recent_share: float, most: int) -> None:
        self.folder, self.recent_share, self.most = folder, recent_share, most
        folder.mkdir(parents=True, exist_ok=True)
        numbers = [int(path.stem) for path in folder.glob("*.safetensors")]
        self.oldest, self.count = min(numbers, default=0), max(numbers, default=-1) + 1

    def add(self, lessons: Sequence[Lesson]) -> None:
        self._on_disk(self._write, self.count, lessons)
        self.count += len(lessons)

    def forget(self, keep_at_least: int) -> None:
        """Remove the lessons that are too old to be drawn."""
        kept = min(max(int(self.recent_share * self.count), keep_at_least), self.most)
        if old := range(self.oldest, self.count - kept):
            self._on_disk(self._remove, old)
            self.oldest = old.stop

    def close(self) -> None:
        """Wait until the files are as they should be."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Stack, int]:
        """Lessons at random, and how many pairs they hold."""
        lessons = [self._read(number) for number in rng.integers(self.oldest, self.count, count)]
        return Stack.of(lessons), sum(len(lesson.turns) for lesson in lessons)

    def _on_disk(self, change: Callable[..., None], *arguments: object) -> None:
        change(*arguments)

    def _write(self, first: int, lessons: Sequence[Lesson]) -> None:
        for number, lesson in enumerate(lessons, start=first):
            arrays = {name: np.ascontiguousarray(array) for name, array in vars(lesson).items()}
            write_whole(self._path(number), save(arrays))

    def _remove(self, numbers: range) -> None:
        for number in numbers:
            self._path(number).unlink()

    def _read(self, number: int) -> Lesson:
        return Lesson(**load(self._path(number).read_bytes()))

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.safetensors"


class ResidentShelf(LessonShelf):
    """A shelf that draws from a copy in a device's memory, 170 kB a lesson, since files could not feed a GPU.

    Its files follow in the background.
    """

    def __init__(self, folder: Path, recent_share: float, most: int, device: torch.device) -> None:
        super().__init__(folder, recent_share, most)
        self._device, self._pair_counts = device, np.zeros(most, np.int64)
        self._ring: Stack | None = None
        self._writer = ThreadPoolExecutor(1)
        self._changes: deque[Future[None]] = deque()
        for first in range(self.oldest, self.count, LOADED_TOGETHER):
            self._keep(first, [self._read(n) for n in range(first, min(first + LOADED_TOGETHER, self.count))])

    def add(self, lessons: Sequence[Lesson]) -> None:
        self._keep(self.count, lessons)
        super().add(lessons)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Stack, int]:
        assert self._ring is not None
        rows = rng.integers(self.oldest, self.count, count) % self.most
        return self._ring.take(torch.from_numpy(rows).to(self._device)), int(self._pair_counts[rows].sum())

    def close(self) -> None:
        self._writer.shutdown()

    def _on_disk(self, change: Callable[..., None], *arguments: object) -> None:
        while self._changes and (self._changes[0].done() or len(self._changes) > MOST_UNWRITTEN):
            self._changes.popleft().result()  # A full disk raises here.
        self._changes.append(self._writer.submit(change, *arguments))

    def _keep(self, first: int, lessons: Sequence[Lesson]) -> None:
        rows, lessons = (first + np.arange(len(lessons)))[-self.most :] % self.most, lessons[-self.most :]
        stack = Stack.of(lessons, self._device)
        if self._ring is None:
            self._ring = Stack(*(part.new_empty(self.most, *part.shape[1:]) for part in stack))
        self._ring.put(torch.from_numpy(rows).to(self._device), stack)
        self._pair_counts[rows] = [len(lesson.turns) for lesson in lessons]
