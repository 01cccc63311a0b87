"""Files that are written under a hidden name, and get their own only once they are complete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from whatwhere.errors import WhatwhereError


class Draft:
    """Use it in a `with` block. If the block fails, whatever was at `path` stays as it was."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._hidden = self.path.with_name(f".{self.path.name}.partial")

    def __enter__(self) -> Self:
        with self._reporting():
            try:
                self._file = self._hidden.open("wb")
            except FileNotFoundError:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._hidden.open("wb")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        named = False
        try:
            if error_type is None:
                with self.writing() as file:
                    self._finish()
                    file.close()
                    self._hidden.replace(self.path)
                    named = True
        finally:
            with suppress(OSError):  # A full disk has been reported already.
                self._release()
            if not named:
                self._hidden.unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """The open file. A failure to write to it becomes one message."""
        with self._reporting():
            yield self._file

    def write(self, content: bytes | memoryview) -> None:
        """Add to the file's end."""
        with self._reporting():
            self._file.write(content)

    def _finish(self) -> None:
        """Write what a format needs at its end."""

    def _release(self) -> None:
        """Close all that is open, whether or not the file was finished."""
        self._file.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WhatwhereError(f"Cannot write {self.path}: {error.strerror or error}.") from error


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write a file in one piece. It does not wait for the disk, which would take longer than a frame's network."""
    with Draft(path) as draft:
        draft.write(content)


def write_durably(path: Path, content: bytes) -> None:
    """Leave `path` either as it was or complete, even if the power fails."""
    with staged(path, content):
        pass


@contextmanager
def staged(path: Path, content: bytes) -> Iterator[None]:
    """Put `content` on disk beside `path`, run the block, then move it into place in one step."""
    with Draft(path) as draft, draft.writing() as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        yield
