"""The folder that `train` writes to: whether it may, and whether an unfinished run there is this one."""

import hashlib
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from whatwhere.discovery.model import Recipe, recipe_name
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording
from whatwhere.training.storage import write_atomically

CHECKPOINT_FOLDER = "checkpoint"
RUN_FILE = "run.json"
HASHED_CLIPS = 8  # Images are slow to hash, and the poses already tell most recordings apart.


def check_writable(folder: Path) -> None:
    """Refuse a folder that could be neither made nor written to. Writes nothing."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise WhatwhereError(f"Cannot write to {folder}: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise WhatwhereError(f"Cannot write to {folder}: {existing} is not writable.")


def check_out(out: Path, *, overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or in which something would be lost unasked. Writes nothing."""
    check_writable(out)
    checkpoint = out / CHECKPOINT_FOLDER
    if checkpoint.exists() and not (checkpoint / RUN_FILE).exists() and (checkpoint.is_file() or _names(checkpoint)):
        raise WhatwhereError(f"{checkpoint} is not a whatwhere checkpoint, and training needs its name. Move it away.")
    others = _names(out) - {CHECKPOINT_FOLDER}
    if overwrite or not others:
        return
    if "model.safetensors" in others:
        raise WhatwhereError(f"{out} already holds a model. Choose another folder, or pass --overwrite to replace it.")
    if not (checkpoint / RUN_FILE).exists():
        raise WhatwhereError(f"{out} is not empty. Choose another folder, or pass --overwrite to write a model there.")


def describe_run(recording: Recording, recipe: Recipe, seed: int) -> dict[str, Any]:
    """What two runs must share for one to resume the other. A recording may move between them."""
    digest = hashlib.sha256()
    for clip in recording.clips:
        for frame in clip.frames:
            digest.update(repr((clip.name, frame.name, frame.camera, frame.time)).encode())
            digest.update(b"" if frame.T_world_camera is None else frame.T_world_camera.tobytes())
    for clip in recording.clips[:HASHED_CLIPS]:
        for frame in clip.frames[:1]:
            digest.update(frame.load().tobytes())
    run = {"recording": digest.hexdigest(), "recipe": [recipe_name(recipe), asdict(recipe)], "seed": seed}
    return dict(json.loads(json.dumps(run)))


def can_resume(out: Path, run: dict[str, Any], *, overwrite: bool) -> bool:
    """Whether `out` holds an unfinished start of this run. Any other unfinished run is an error without `overwrite`."""
    path = out / CHECKPOINT_FOLDER / RUN_FILE
    if not path.exists():
        return False
    try:
        unfinished = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError):
        unfinished = {}
    differences = [key for key in run if unfinished.get(key) != run[key]]
    if differences and not overwrite:
        raise WhatwhereError(
            f"{out} holds an unfinished run with another {' and '.join(differences)}. Repeat its command to resume "
            "it, choose another folder, or pass --overwrite to discard it."
        )
    return not differences


def begin_run(out: Path, run: dict[str, Any]) -> None:
    """Make an empty checkpoint folder for this run."""
    end_run(out)
    write_atomically(out / CHECKPOINT_FOLDER / RUN_FILE, json.dumps(run).encode())


def end_run(out: Path) -> None:
    """Remove the checkpoint folder, if there is one."""
    if (out / CHECKPOINT_FOLDER).exists():
        shutil.rmtree(out / CHECKPOINT_FOLDER)


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} if folder.exists() else set()
