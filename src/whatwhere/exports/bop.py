"""Object poses as a results file of the BOP benchmark."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from whatwhere.drafts import Draft
from whatwhere.recognition.belief import Belief
from whatwhere.recordings.bop import IMAGE_FOLDERS, METRES_PER_UNIT
from whatwhere.recordings.clip import Clip

HEADER = b"scene_id,im_id,obj_id,score,R,t,time\n"
NUMBERED = re.compile(r"(?:obj_|frame_)?([0-9]+)")  # BOP's names of scenes, images and models, and a video's frames.


class BopFile(Draft):
    """A line for each posed object, with its model-to-camera rotation by rows and its translation in millimetres."""

    def __init__(self, path: str | Path, object_ids: Mapping[str, int]) -> None:
        super().__init__(path)
        self._object_ids = object_ids
        self.poses = 0
        """How many have been written."""

    def __enter__(self) -> Self:
        super().__enter__().write(HEADER)
        return self

    def add(self, scene_id: int, image_id: int, belief: Belief, seconds: float = -1) -> None:
        """One image's objects, whose lengths are metres. `seconds` is the time that the whole image took."""
        for each in (belief, *belief.others):
            if each.name is not None and each.T_object_camera is not None:
                T_camera_object = np.linalg.inv(each.T_object_camera)
                R, t = _spaced(T_camera_object[:3, :3]), _spaced(T_camera_object[:3, 3] / METRES_PER_UNIT)
                ids = f"{scene_id},{image_id},{self._object_ids[each.name]}"
                self.write(f"{ids},{each.confidence:.9g},{R},{t},{seconds:.6g}\n".encode())
                self.poses += 1


def number_in(name: str) -> int | None:
    """5 for `obj_000005` or `000005`. None for `005_tomato_soup_can`, whose id in BOP's data sets is another."""
    return int(match[1]) if (match := NUMBERED.fullmatch(name)) else None


def object_ids(names: Iterable[str]) -> dict[str, int]:
    """Each name's own number. Those that have none take the free ones from 1, in alphabetical order."""
    own = {name: number_in(name) for name in sorted(names)}
    free = (number for number in count(1) if number not in own.values())
    return {name: next(free) if number is None else number for name, number in own.items()}


def scene_ids(clips: Sequence[Clip]) -> Sequence[int]:
    """The numbers that name the clips' folders, or else their places from 0."""
    folders = [(clip.folder or Path()).resolve() for clip in clips]
    return _numbers([folder.parent.name if folder.name in IMAGE_FOLDERS else folder.name for folder in folders])


def image_ids(clip: Clip) -> Sequence[int]:
    """The numbers that name the frames, or else their places from 0."""
    return _numbers([frame.name for frame in clip.frames])


def _numbers(names: Sequence[str]) -> Sequence[int]:
    numbers = [number for number in map(number_in, names) if number is not None]
    return numbers if len(set(numbers)) == len(names) else range(len(names))


def _spaced(values: np.ndarray) -> str:
    return " ".join(f"{value:.9g}" for value in values.ravel())
