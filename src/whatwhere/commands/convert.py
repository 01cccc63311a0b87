"""`whatwhere convert`."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tyro.conf import Positional

from whatwhere.commands.console import counted, progress, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

Item = TypeVar("Item")

DRAFT = ".converting"


@dataclass(frozen=True)
class Convert:
    """Write any recording in the native format, undistorted, with its poses in the same world frame and order."""

    recording: Positional[Path]
    """A transforms.json, a COLMAP, TUM, KITTI, BOP or Kubric folder, a bag, a video or images."""
    out: Path
    """A new or empty folder. Each clip of a data set gets a folder in it."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.recordings.truth import read_truth
        from whatwhere.recordings.writer import write_clip

        if self.out.exists() and not (self.out.is_dir() and all(e.name.startswith(".") for e in self.out.iterdir())):
            raise WhatwhereError(f"{self.out} already exists and is not an empty folder. Choose another.")
        recording = open_recording(self.recording, self.reading)
        with _draft(self.out) as draft, progress("Converting", recording.frame_count) as advance:
            for clip in recording.clips:
                folder = draft / clip.name if len(recording.clips) > 1 else draft
                write_clip(folder, _counted(clip.frames, advance), read_truth(clip))
        say(f"Wrote {counted(recording.frame_count, 'frame')} to {self.out}.")
        firsts = [clip.frames[0] for clip in recording.clips]
        if any(frame.camera is None for frame in firsts):
            say("They have no intrinsics, which a moving camera needs: give --intrinsics or --fov-degrees.")
        if any(frame.T_world_camera is None for frame in firsts):
            say("They have no poses, which a moving camera needs: give --poses.")
        return 0


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    """A hidden folder whose contents move into `out` if the block succeeds, and are removed if it does not."""
    draft, existed = out / DRAFT, out.exists()
    shutil.rmtree(draft, ignore_errors=True)  # A killed conversion leaves one.
    try:
        draft.mkdir(parents=True)
        yield draft
        for entry in sorted(draft.iterdir(), key=Path.is_file):  # transforms.json comes last.
            entry.rename(out / entry.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                out.rmdir()  # Only if it is empty.


def _counted(items: Iterable[Item], advance: Callable[[], None]) -> Iterator[Item]:
    for item in items:
        yield item
        advance()
