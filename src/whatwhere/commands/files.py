"""What commands share: choosing a model, and writing results without harming other files."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from whatwhere.commands.console import say
from whatwhere.discovery.run_folder import check_writable
from whatwhere.discovery.segmentation import FoundObject, Segmentation
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.drafts import Draft, write_whole
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Clip, Frame, Recording

DECIMALS = 6
UNCOMPRESSED = (cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE)
SHIPPED_NOTICE = (
    "Using the shipped weights, which are a sample for the built-in rooms. "
    "For your own scenes, run `whatwhere train` and pass --model."
)


def open_segmenter(model: Path | None) -> Segmenter:
    """The user's model, or else the shipped one, with a word on what that is good for."""
    if model is not None:
        return Segmenter.load(model)
    say(SHIPPED_NOTICE)
    return Segmenter.pretrained()


def result_path(out: Path, clip: Clip, frame: Frame, suffix: str) -> Path:
    """Where one of a frame's results goes. Each clip of a data set has its own folder."""
    return out / clip.name / (frame.name + suffix)


def check_results(
    source: Path,
    recording: Recording,
    out: Path,
    suffixes: Sequence[str],
    exports: Sequence[Path] = (),
    *,
    overwrite: bool,
) -> None:
    """Check each frame's results and the exports as `check_paths` does, and that no two of them share a name."""
    for clip in recording.clips:
        check_writable(out / clip.name)
    taken = {str(path).casefold() for path in exports}

    def results() -> Iterator[Path]:
        for clip in recording.clips:
            for path in (result_path(out, clip, frame, suffix) for frame in clip.frames for suffix in suffixes):
                if taken and str(path).casefold() in taken:
                    raise WhatwhereError(f"{path} would be both an export and a frame's result. Rename that image.")
                yield path

    check_paths([source], recording, chain(exports, results()), overwrite=overwrite)


def check_paths(
    sources: Sequence[Path], recording: Recording | None, paths: Iterable[Path], *, overwrite: bool
) -> None:
    """Refuse to replace any file unasked, and ever to replace an input or a folder. Writes nothing."""
    first, inputs = None, set[str]()
    for path in filter(os.path.lexists, paths):
        if first is None:
            first, inputs = path, {os.path.realpath(path) for path in _input_files(sources, recording)}
        if os.path.realpath(path) in inputs:
            raise WhatwhereError(f"A result would replace the input {path}. Write the results elsewhere.")
        if path.is_dir():
            raise WhatwhereError(f"A result would replace the folder {path}. Write the results elsewhere.")
    if first is not None and not overwrite:
        raise WhatwhereError(f"{first} already exists. Write the results elsewhere, or pass --overwrite.")


def write_png(path: Path, pixels: np.ndarray, *, compress: bool = True) -> None:
    """RGB or grey. Like every result, the file appears whole or not at all."""
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    _, encoded = cv2.imencode(".png", ordered, () if compress else UNCOMPRESSED)
    write_whole(path, encoded.data)


def write_array(path: Path, array: np.ndarray) -> None:
    """In NumPy's format."""
    with Draft(path) as draft, draft.writing() as file:
        np.save(file, array)


def write_masks(path: Path, found: Segmentation) -> None:
    """Object ids as a grey PNG of 8 bits, or 16 if they need it. Larger ones are red + 256 green + 65536 blue."""
    kind = np.min_scalar_type(int(found.masks.max()))
    ids = found.masks.astype(kind.newbyteorder("<"), order="C")
    write_png(path, ids if kind.itemsize <= 2 else ids[..., None].view(np.uint8)[..., :3])


def object_json(found: FoundObject) -> dict[str, Any]:
    """An object as `segment` lists it."""
    return {
        "id": found.id,
        "box": list(found.box),
        "score": round(found.score, DECIMALS),
        "position": found.position and [round(value, DECIMALS) for value in found.position],
        "yaw": found.yaw and round(found.yaw, DECIMALS),
    }


def write_json(path: Path, document: dict[str, Any]) -> None:
    """One JSON object on one line."""
    write_whole(path, (json.dumps(document) + "\n").encode())


def _input_files(sources: Sequence[Path], recording: Recording | None) -> list[str | Path]:
    files: list[str | Path] = [*sources]
    for clip in () if recording is None else recording.clips:
        files += [*clip.files, clip.transforms or sources[0]]
    return files
