"""The records that every reader returns."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, TypeVar, overload

import numpy as np
from jaxtyping import Bool, Float64, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.lens import Lens

Item = TypeVar("Item")
Layout = Literal["native", "images", "video", "colmap", "tum", "kitti", "bop", "kubric", "bag"]

_UNSAFE_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')


@dataclass(frozen=True, eq=False)
class Frame:
    """One image and what is known of the camera that took it. It has no ground truth, so none can leak."""

    name: str
    """Unique in its clip, and safe as a file's stem."""
    load: Callable[[], UInt8[np.ndarray, "h w 3"]]
    """Read the RGB image. Any thread may call it."""
    camera: Camera | None = None
    T_world_camera: Float64[np.ndarray, "4 4"] | None = None
    """In OpenCV camera axes."""
    time: float | None = None
    """In seconds."""
    lens: Lens = field(default=Lens(None), kw_only=True)
    """The distortion that `load` removes. It maps results back to the stored pixels."""
    load_mask: Callable[[], Bool[np.ndarray, "h w"]] | None = None
    """Read which of the image's pixels show the object to teach, if the user has marked it."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames in time order, whose poses share one world frame."""

    name: str
    """Empty for a recording's only clip."""
    frames: Sequence[Frame]
    folder: Path | None = None
    transforms: Path | None = None
    """The JSON file that lists the frames, for a clip in the native format."""
    layout: Layout | None = None
    """The format that it was read from."""
    files: Sequence[str] = ()
    """The image files that the frames are read from, or the video or bag."""
    notes: tuple[str, ...] = ()
    """What the reader chose or left out, in sentences for the user."""


class LazySequence(Sequence[Item], Generic[Item]):
    """A sequence that makes each item when it is asked for, and keeps none."""

    def __init__(self, make: Callable[[int], Item], indices: range) -> None:
        self._make, self._indices = make, indices

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | Sequence[Item]:
        if isinstance(index, slice):
            return LazySequence(self._make, self._indices[index])
        return self._make(self._indices[index])


def frame_names(stems: Iterable[str]) -> list[str]:
    """Make stems safe as file names, and distinct even where case is ignored: a repeated `a` becomes `a_2`."""
    safe = [_UNSAFE_IN_FILE_NAMES.sub("_", stem) or "_" for stem in stems]
    taken = {stem.casefold() for stem in safe}
    last_number: dict[str, int] = {}
    names = []
    for stem in safe:
        key, name = stem.casefold(), stem
        if key in last_number:
            while name.casefold() in taken:
                last_number[key] += 1
                name = f"{stem}_{last_number[key]}"
            taken.add(name.casefold())
        else:
            last_number[key] = 1
        names.append(name)
    return names
