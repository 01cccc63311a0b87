"""The Recording type, and the choice of a reader for a path."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.arrays import Arrays, array_clip
from whatwhere.recordings.clip import Clip, Frame
from whatwhere.recordings.folders import image_clip, visible_entries
from whatwhere.recordings.images import IMAGE_SUFFIXES
from whatwhere.recordings.native import TRANSFORMS, native_clip
from whatwhere.recordings.video import VIDEO_SUFFIXES, video_clip

__all__ = ["Clip", "Frame", "Recording"]


@dataclass(frozen=True, eq=False)
class Recording:
    """One or more clips. Images stay on disk until a frame's `load` is called."""

    clips: Sequence[Clip]

    @classmethod
    def open(cls, path: str | Path) -> "Recording":
        """Open a native folder or its transforms.json, a folder of those, an image, a folder of images or a video."""
        path = Path(path)
        try:
            if not path.exists():
                raise WhatwhereError(f"{path} does not exist.")
            return cls(_folder_clips(path) if path.is_dir() else [_file_clip(path)])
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


def _file_clip(path: Path) -> Clip:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return native_clip(path)
    if suffix in IMAGE_SUFFIXES:
        return image_clip([path])
    if suffix in VIDEO_SUFFIXES:
        return video_clip(path)
    raise WhatwhereError(
        f"{path} is not a {TRANSFORMS}, an image ({' '.join(IMAGE_SUFFIXES)}) or a video ({' '.join(VIDEO_SUFFIXES)})."
    )


def _folder_clips(folder: Path) -> list[Clip]:
    if (folder / TRANSFORMS).exists():
        return [native_clip(folder / TRANSFORMS)]
    entries = visible_entries(folder)
    if clips := [native_clip(entry / TRANSFORMS, entry.name) for entry in entries if (entry / TRANSFORMS).exists()]:
        return clips
    if images := [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES and not entry.is_dir()]:
        return [image_clip(images)]
    candidates = [entry for entry in entries if entry.suffix.lower() in (".json", *VIDEO_SUFFIXES)]
    hint = f" To open one file, name it: {candidates[0]}" if candidates else ""
    raise WhatwhereError(f"{folder} holds no {TRANSFORMS}, no folders that have one, and no images.{hint}")
