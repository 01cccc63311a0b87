"""Plain image files and the folders that hold them."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from whatwhere.recordings.clip import Clip, Frame, frame_names
from whatwhere.recordings.images import image_size, read_image


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries in natural order (2 before 10), without hidden ones such as macOS's `._a.png`."""
    return sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_natural_order)


def image_clip(paths: Sequence[Path]) -> Clip:
    """A clip of image files, with no cameras, poses or times."""
    image_size(paths[0])  # Input that is no image at all fails now, before any long work.
    names = frame_names(path.stem for path in paths)
    frames = [Frame(name, partial(read_image, path.absolute())) for name, path in zip(names, paths, strict=True)]
    return Clip("", frames, paths[0].parent)


def _natural_order(path: Path) -> tuple[list[str | float], str]:
    # A stem that is one decimal number is a timestamp, in which 1.25 comes before 1.5.
    if re.fullmatch(r"\d+\.\d+", path.stem):
        return ["", float(path.stem), ""], path.name
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
