"""What commands share: choosing a model, and writing results without harming other files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.commands.console import say
from whatwhere.discovery.run_folder import check_writable
from whatwhere.discovery.segmentation import FoundObject, Segmentation
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.images import write_image
from whatwhere.recordings.recording import Clip, Frame, Recording

DECIMALS = 6


def open_segmenter(model: Path | None) -> Segmenter:
    """The user's model, or else the shipped one, with a word on what that is good for."""
    if model is not None:
        return Segmenter.load(model)
    say(
        "Using the shipped weights, which are a sample for the built-in rooms. "
        "For your own scenes, run `whatwhere train` and pass --model."
    )
    return Segmenter.pretrained()


def result_path(out: Path, clip: Clip, frame: Frame, suffix: str) -> Path:
    """Where one of a frame's results goes. Each clip of a data set has its own folder."""
    return out / clip.name / (frame.name + suffix)


def check_results(source: Path, recording: Recording, out: Path, suffixes: Iterable[str], *, overwrite: bool) -> None:
    """Refuse to replace any file unasked, and ever to replace an input. Writes nothing."""
    for clip in recording.clips:
        check_writable(out / clip.name)
    paths = (
        result_path(out, clip, frame, suffix)
        for suffix in suffixes
        for clip in recording.clips
        for frame in clip.frames
    )
    existing = [path for path in paths if os.path.lexists(path)]
    if not existing:
        return
    inputs = {os.path.realpath(path) for path in _input_files(source, recording)}
    for path in existing:
        if os.path.realpath(path) in inputs:
            raise WhatwhereError(f"A result would replace the input {path}. Choose another folder for --out.")
    if not overwrite:
        raise WhatwhereError(f"{existing[0]} already exists. Choose another folder, or pass --overwrite.")


def write_masks(path: Path, found: Segmentation) -> None:
    """Object ids as an 8-bit PNG, or a 16-bit one if there are more than 255."""
    write_image(path, found.masks.astype(np.min_scalar_type(len(found.objects))))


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
    path.write_text(json.dumps(document) + "\n", encoding="utf-8")


def _input_files(source: Path, recording: Recording) -> list[str | Path]:
    files: list[str | Path] = [source]
    for clip in recording.clips:
        files += [*clip.files, clip.transforms or source]
    return files
