"""The folder that `train` writes to: whether it may, and whether an unfinished run there is this one.

It is the leader's. Every other rank keeps its lessons in a folder of its own inside the checkpoint folder, which may
be the leader's or lie on another disk.
"""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from whatwhere.discovery.model import Recipe, recipe_name
from whatwhere.drafts import write_durably
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording
from whatwhere.training.ranks import Ranks

CHECKPOINT_FOLDER = "checkpoint"
RUN_FILE = "run.json"
RANK_PREFIX = "rank-"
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
        if checkpoint.is_file() or len(_rank_folders(out)) < len(_names(checkpoint)):
            raise WhatwhereError(
                f"{checkpoint} is not a whatwhere checkpoint, and training needs its name. Move it away."
            )
        if not overwrite:
            raise WhatwhereError(
                f"{out} holds part of an unfinished run whose checkpoint is on another machine. Give that machine "
                "--node-rank 0 to resume it, choose another folder, or pass --overwrite to discard it."
            )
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
    differences = _differences(run, _read_run(path))
    if differences and not overwrite:
        raise WhatwhereError(
            f"{out} holds an unfinished run with another {' and '.join(differences)}. Repeat its command to resume "
            "it, choose another folder, or pass --overwrite to discard it."
        )
    return not differences


def require_same_run(run: dict[str, Any], ranks: Ranks) -> None:
    """Refuse a rank that was given another run than the leader was."""
    if differences := _differences(run, ranks.gather(run)[0]):
        raise WhatwhereError(
            f"It has another {' and '.join(differences)} than rank 0. Give every rank the same recording and options."
        )


def begin_run(out: Path, run: dict[str, Any], ranks: Ranks, *, resuming: bool) -> Path:
    """This rank's folder for the run. It is emptied, unless the leader is `resuming` and it is from the same run."""
    folder = out / CHECKPOINT_FOLDER
    if not resuming:
        ranks.wait()  # For every rank's input to pass.
        ranks.from_leader(lambda: _renew(folder, run))
    if not ranks.leads:
        folder /= f"{RANK_PREFIX}{ranks.rank}"
        if not resuming or _differences(run, _read_run(folder / RUN_FILE)):
            _renew(folder, run)
    return folder


def end_run(out: Path, ranks: Ranks) -> None:
    """Remove the checkpoint folder, and what the ranks have left on other disks."""
    ranks.wait()  # For the model to be saved, and the last lessons written.
    ranks.from_leader(lambda: _remove(out / CHECKPOINT_FOLDER))
    if not ranks.leads:
        with suppress(OSError):  # The other ranks on this disk do the same.
            for folder in _rank_folders(out):
                shutil.rmtree(folder, ignore_errors=True)
            (out / CHECKPOINT_FOLDER).rmdir()


def _renew(folder: Path, run: dict[str, Any]) -> None:
    _remove(folder)
    write_durably(folder / RUN_FILE, json.dumps(run).encode())


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def _read_run(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}


def _differences(run: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return [key for key in run if not _agrees(run[key], other.get(key))]


def _agrees(value: Any, other: Any) -> bool:
    """Equality, but for settings that `other` lacks because an earlier version described it."""
    if isinstance(value, dict) and isinstance(other, dict):
        return all(name in value and _agrees(value[name], each) for name, each in other.items())
    if isinstance(value, list) and isinstance(other, list):
        return len(value) == len(other) and all(map(_agrees, value, other))
    return bool(value == other)


def _rank_folders(out: Path) -> list[Path]:
    return [path.parent for path in (out / CHECKPOINT_FOLDER).glob(f"{RANK_PREFIX}*/{RUN_FILE}")]


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} if folder.exists() else set()
