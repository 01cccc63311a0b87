"""The Recording type."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.arrays import Arrays, array_clip
from whatwhere.recordings.assembly import assemble
from whatwhere.recordings.clip import Clip, Frame
from whatwhere.recordings.formats import read_footage
from whatwhere.recordings.reading import Reading

__all__ = ["Clip", "Frame", "Reading", "Recording"]


@dataclass(frozen=True, eq=False)
class Recording:
    """One or more clips. Images stay on disk until a frame's `load` is called."""

    clips: Sequence[Clip]
    reading: Reading | None = None
    """How it was opened. Advice on its poses starts from these options."""

    @classmethod
    def open(cls, path: str | Path, reading: Reading | None = None) -> "Recording":
        """Open a file or folder in any format that can be read. `reading` adds what it lacks and mends mistakes."""
        path, reading = Path(path), reading or Reading()
        reading.validate()
        try:
            if not path.exists():
                raise WhatwhereError(f"{path} does not exist.")
            return cls([assemble(footage, reading) for footage in read_footage(path, reading)], reading)
        except OSError as error:
            raise WhatwhereError(f"Cannot read {error.filename or path}: {error.strerror}.") from error

    @classmethod
    def from_arrays(
        cls,
        images: Arrays,
        camera: Camera | Sequence[Camera] | None = None,
        poses: Arrays | None = None,
        *,
        masks: Arrays | None = None,
        times: Arrays | None = None,
    ) -> "Recording":
        """One clip of arrays, PIL images or tensors. Each pose is a 4x4 `T_world_camera` in OpenCV axes."""
        return cls([array_clip(images, camera, poses, masks, times)])

    @property
    def frame_count(self) -> int:
        """The number of frames in all clips."""
        return sum(len(clip.frames) for clip in self.clips)

    @property
    def notes(self) -> list[str]:
        """What the readers chose or left out, in sentences for the user."""
        return list(dict.fromkeys(note for clip in self.clips for note in clip.notes))
