"""Files that were named on another operating system."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path


def as_on_disk(path: Path) -> Path:
    """The path as the disk spells it, if that differs only in case or in how accents are composed."""
    if os.path.exists(path) or path.parent == path:
        return path
    folder = as_on_disk(path.parent)
    try:
        names = _names(os.path.abspath(folder), folder.stat().st_mtime_ns)
    except (OSError, ValueError):
        return path
    return folder / (path.name if os.path.exists(folder / path.name) else names.get(folded(path.name), path.name))


def folded(name: str) -> str:
    """What is the same in all the spellings that Windows or macOS would take for one name."""
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(maxsize=8)
def _names(folder: str, changed: int) -> dict[str, str]:
    return {folded(name): name for name in sorted(os.listdir(folder), reverse=True)}
