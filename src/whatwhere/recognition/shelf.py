"""A library's folders on disk. Each change is a rename under one lock, so a kill at any moment loses nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.names import folder_name, object_name
from whatwhere.training.model_folder import CONFIG, WEIGHTS

SHEET = "contact-sheet.png"
PRIVATE = ".whatwhere"
LOCK = "lock"

Stamp = tuple[int, ...]


class Shelf:
    """Finds, adds, renames and removes column folders, and touches nothing else."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._drafts = folder / PRIVATE / "drafts"
        # A column waits here while its successor moves in, and still counts until that has.
        self._replaced = folder / PRIVATE / "replaced"

    def stamps(self) -> dict[str, Stamp]:
        """For the path of each folder that may be a column, numbers that change when its files do. Opens no file."""
        paths = {entry.name: entry.path for parent in (self._replaced, self.folder) for entry in _entries(parent)}
        return {path: _stamp(path) for name, path in paths.items() if not name.startswith(".")}

    def columns(self) -> dict[str, Path]:
        """Each object's folder by its name, damaged ones included."""
        found: dict[str, Path] = {}
        for path in filter(_is_column, map(Path, self.stamps())):
            if (other := found.setdefault(name := object_name(path.name), path)) != path:
                raise WhatwhereError(f"{other} and {path} both stand for the name {name!r}. Rename or move one.")
        return dict(sorted(found.items()))

    def find(self, name: str) -> Path:
        """One object's folder."""
        with suppress(WhatwhereError):
            if _is_column(usual := self.folder / folder_name(name)):
                return usual
        if name not in (columns := self.columns()):
            known = f"It has: {', '.join(map(repr, columns))}." if columns else "It is empty or does not exist."
            raise WhatwhereError(f"The library {self.folder} has no object {name!r}. {known}")
        return columns[name]

    def place_for(self, name: str, *, overwrite: bool) -> Path:
        """Where an object of this name would go, if it may. Writes nothing."""
        place = self.folder / folder_name(name)
        existing = next(path for path in (self.folder, *self.folder.absolute().parents) if os.path.lexists(path))
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise WhatwhereError(f"Cannot write to the library {self.folder}: {existing} is not a writable folder.")
        if taken := self.columns().get(name):
            if not overwrite:
                raise WhatwhereError(
                    f"The library {self.folder} already has an object {name!r}. Choose another name, or remove that "
                    "object, or teach with --overwrite."
                )
            return self.folder / taken.name
        if os.path.lexists(place):
            raise WhatwhereError(
                f"{place} is in the way of {name!r} and is not an object. Move it, or change the name."
            )
        return place

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out, and first tidy up after any that died."""
        try:
            self._drafts.mkdir(parents=True, exist_ok=True)
            self._replaced.mkdir(exist_ok=True)
            with FileLock(self.folder / PRIVATE / LOCK):
                self._tidy()
                yield
        except OSError as error:
            raise WhatwhereError(f"Cannot change the library {self.folder}: {error.strerror}.") from error

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty private folder. A lock marks it as live, and the system frees that if the process dies."""
        home = self._drafts / uuid.uuid4().hex
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            with self.locked():
                (home / "column").mkdir(parents=True)
                stack.enter_context(FileLock(home / LOCK))
            yield home / "column"

    def put(self, draft: Path, place: Path) -> None:
        """Move a finished draft into place, in the stead of any column there. Needs the lock."""
        try:
            if os.path.lexists(place):
                place.rename(self._replaced / place.name)
            draft.rename(place)
        finally:
            self._tidy()

    def discard(self, column: Path) -> None:
        """Take a folder out in one step, and then delete it. A link's target stays. Needs the lock."""
        home = self._drafts / uuid.uuid4().hex
        home.mkdir()
        column.rename(home / "column")
        shutil.rmtree(home, ignore_errors=True)

    def _tidy(self) -> None:
        for entry in _entries(self._replaced):
            if os.path.lexists(self.folder / entry.name):
                self.discard(Path(entry.path))
            else:
                os.rename(entry.path, self.folder / entry.name)
        for entry in _entries(self._drafts):
            with suppress(Timeout, OSError):
                with FileLock(Path(entry.path) / LOCK, timeout=0):
                    pass
                shutil.rmtree(entry.path, ignore_errors=True)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise WhatwhereError(f"Cannot read {folder}: {error.strerror}.") from error


def _stamp(folder: str) -> Stamp:
    stamp: Stamp = ()
    for name in (CONFIG, WEIGHTS):
        try:
            status = os.stat(f"{folder}/{name}")
        except OSError:
            continue
        stamp += (status.st_ino, status.st_size, status.st_mtime_ns)
    return stamp


def _is_column(folder: Path) -> bool:
    """Other models and other programs' folders are not. A column with one file lost or damaged still is."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (OSError, ValueError):
        config = None
    if isinstance(config, dict) and {"format_version", "recipe", "T_world_object"} <= config.keys():
        return True
    return os.path.isfile(folder / SHEET) and os.path.isfile(folder / WEIGHTS)
