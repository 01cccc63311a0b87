"""What the search found in each frame, kept on disk so that memory stays flat and a resumed run loses none."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float16, Float32, UInt8
from safetensors.numpy import load, save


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


class LessonShelf:
    """The newest lessons, one numbered file each."""

    def __init__(self, folder: Path, recent_share: float, most: int) -> None:
        self.folder, self.recent_share, self.most = folder, recent_share, most
        folder.mkdir(parents=True, exist_ok=True)
        numbers = [int(path.stem) for path in folder.glob("*.safetensors")]
        self.oldest, self.count = min(numbers, default=0), max(numbers, default=-1) + 1

    def add(self, lesson: Lesson) -> None:
        partial = self.folder / "partial"
        partial.write_bytes(save({name: np.ascontiguousarray(array) for name, array in vars(lesson).items()}))
        partial.replace(self._path(self.count))
        self.count += 1

    def forget(self, keep_at_least: int) -> None:
        """Remove the lessons that are too old to be drawn."""
        kept = min(max(int(self.recent_share * self.count), keep_at_least), self.most)
        while self.oldest < self.count - kept:
            self._path(self.oldest).unlink()
            self.oldest += 1

    def draw(self, count: int, rng: np.random.Generator) -> list[Lesson]:
        return [Lesson(**load(self._path(n).read_bytes())) for n in rng.integers(self.oldest, self.count, count)]

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.safetensors"
