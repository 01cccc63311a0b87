"""Plain image files and the folders that hold them."""

import re
from collections.abc import Sequence
from pathlib import Path

from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.footage import NO_LENS, Footage, file_shot
from whatwhere.recordings.images import IMAGE_SUFFIXES, image_size
from whatwhere.recordings.limits import check_frames

SYSTEM = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")  # Some cannot be opened.


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries in natural order (2 before 10), without hidden ones such as macOS's `._a.png`."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith(".") and entry.name not in SYSTEM)
    return sorted(entries, key=lambda entry: (natural_order(entry.stem), entry.name))


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural order, or none if it is not a folder."""
    entries = visible_entries(folder) if folder.is_dir() else []
    return [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES and not entry.is_dir()]


def image_footage(paths: Sequence[Path], source: Path, table: Path | None = None) -> Footage:
    """Image files, with no cameras, poses or times."""
    check_frames(len(paths), source)
    size = image_size(paths[0], upright=True)  # Input that is no image at all fails now, before any long work.
    names = frame_names(path.stem for path in paths)
    shots = [file_shot(name, path, size, NO_LENS) for name, path in zip(names, paths, strict=True)]
    return Footage(source, shots, layout="images", table=table)


def natural_order(stem: str) -> list[str | float]:
    """A key that sorts the numbers in names by value."""
    # A stem that is one decimal number is a timestamp, in which 1.25 comes before 1.5.
    if re.fullmatch(r"\d+\.\d+", stem):
        return ["", float(stem), ""]
    parts = re.split(r"(\d+)", stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
