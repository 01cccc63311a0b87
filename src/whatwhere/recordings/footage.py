"""What a format's reader returns: images, lenses and poses as they are stored, before any option is applied."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.clip import Layout
from whatwhere.recordings.images import read_image
from whatwhere.recordings.lens import Lens
from whatwhere.recordings.poses import StoredPoses

NO_LENS = Lens(None)


@dataclass(frozen=True, eq=False)
class Shot:
    """One stored image."""

    name: str
    read: Callable[..., UInt8[np.ndarray, "h w 3"]]
    """Unless it is a video's, it takes the option `bits` as a keyword."""
    size: tuple[int, int]
    """The width and height of the first image that has this lens. The others are measured as they load."""
    lens: Lens = NO_LENS
    time: float | None = None
    read_mask: Callable[[], Bool[np.ndarray, "h w"]] | None = None
    file: str | None = None


@dataclass(frozen=True, eq=False)
class Footage:
    """One clip's shots, in time order."""

    source: Path
    shots: Sequence[Shot]
    poses: StoredPoses | None = None
    name: str = ""
    layout: Layout | None = None
    notes: tuple[str, ...] = ()
    table: Path | None = None
    """A file that lies with the images and may hold their poses."""


def file_shot(name: str, path: str | Path, size: tuple[int, int], lens: Lens, time: float | None = None) -> Shot:
    """A shot of an image file. Intrinsics describe the pixels as stored, so they rule out an EXIF turn."""
    file = os.path.abspath(path)
    return Shot(name, partial(read_image, file, upright=lens.camera is None), size, lens, time, file=file)


def present(paths: Sequence[Path], source: Path, *, skip_missing: bool) -> tuple[list[int], tuple[str, ...]]:
    """Which of the images that `source` lists exist, and a note on any that do not."""
    found = [index for index, path in enumerate(paths) if os.path.isfile(path)]
    if not paths:
        raise WhatwhereError(f"{source} lists no images.")
    if len(found) == len(paths):
        return found, ()
    if not found or not skip_missing:
        absent = next(path for path in paths if not os.path.isfile(path))
        hint = " Pass --skip-missing to go on without it." if found else ""
        raise WhatwhereError(f"{source}: the image {absent} is listed but does not exist.{hint}")
    return found, (missing_note(len(paths) - len(found), source),)


def missing_note(count: int, source: Path) -> str:
    """What to say of listed images that were left out."""
    return f"Left out {count} of the images that {source} lists, because they do not exist."
