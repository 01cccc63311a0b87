"""What the commands of recognition share: beliefs as JSON and text, and intrinsics given apart from the images."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.belief import Belief
from whatwhere.recognition.library import Entry
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.images import read_image
from whatwhere.recordings.lens import LENS_KEYS, parse_lens
from whatwhere.recordings.native import TRANSFORMS

DECIMALS = 9


def belief_json(belief: Belief) -> dict[str, Any]:
    """A belief as `recognize` prints it."""
    others = [_object_json(other) for other in belief.others]
    return _object_json(belief) | {"T_camera_next": pose_json(belief.T_camera_next), "others": others}


def entry_json(entry: Entry) -> dict[str, Any]:
    """An object as `teach` and `library` print it."""
    return {
        "name": entry.name,
        "recipe": entry.recipe,
        "size": entry.size.round(DECIMALS).tolist(),
        "T_world_object": pose_json(entry.T_world_object),
        "folder": str(entry.folder),
        "sheet": str(entry.sheet),
    }


def pose_json(pose: np.ndarray | None) -> list[list[float]] | None:
    """Four rows of four numbers, or null."""
    return None if pose is None else np.asarray(pose, np.float64).round(DECIMALS).tolist()


def belief_text(belief: Belief) -> str:
    """One line for a person."""
    words = ["unknown" if belief.name is None else shown(belief.name), f"{belief.confidence:.0%}"]
    if belief.box is not None:
        words.append("box " + " ".join(f"{value:.0f}" for value in belief.box))
    if not belief.sure:
        words.append("(another look would help)")
    if belief.others:
        words.append("also " + ", ".join(shown(str(other.name)) for other in belief.others))
    return "  ".join(words)


def size_text(size: Iterable[float]) -> str:
    """The sides of a box."""
    return " x ".join(f"{side:.3g}" for side in size)


def shown(name: str) -> str:
    """A name as typed, unless it would upset a terminal."""
    return name if name.isprintable() else repr(name)


class CameraFile:
    """The intrinsics in a transforms.json, whose own images need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path / TRANSFORMS if path.is_dir() else path
        try:
            document = json.loads(self.path.read_bytes())
            frames = document.get("frames") or [{}]
            own = {Path(str(each.get("file_path")).replace("\\", "/")).stem: document | each for each in frames}
        except OSError as error:
            raise WhatwhereError(f"Cannot read {self.path}: {error.strerror}.") from error
        except (ValueError, AttributeError, TypeError, KeyError) as error:
            raise WhatwhereError(f"{self.path} is not a valid {TRANSFORMS}: {error}.") from error
        self._fields = {
            stem: {key: value for key, value in fields.items() if key in LENS_KEYS and value is not None}
            for stem, fields in own.items()
        }

    def lend(self, frame: Frame, file: Path | None = None) -> Frame:
        """The frame with the intrinsics listed under its name, or else the first, and without distortion."""
        # Intrinsics describe the pixels as stored, so an EXIF turn would break them.
        image = frame.load() if file is None else read_image(file, upright=False)
        fields = self._fields.get(frame.name, next(iter(self._fields.values())))
        try:
            lens = parse_lens(fields, (image.shape[1], image.shape[0]))
        except WhatwhereError as error:
            raise WhatwhereError(f"{self.path}: {error}") from error
        if lens.camera is None:
            raise WhatwhereError(f'{self.path} has no focal length ("fl_x" or "camera_angle_x").')
        label, mask = str(file or frame.name), frame.load_mask
        load_mask = None if mask is None else lambda: lens.rectify(mask(), label)
        return replace(frame, load=lens.rectify(image, label).copy, camera=lens.camera, load_mask=load_mask, lens=lens)


def _object_json(belief: Belief) -> dict[str, Any]:
    return {
        "name": belief.name,
        "confidence": round(float(belief.confidence), DECIMALS),
        "box": None if belief.box is None else [round(float(value), 2) for value in belief.box],
        "T_object_camera": pose_json(belief.T_object_camera),
        "T_world_object": pose_json(belief.T_world_object),
    }
