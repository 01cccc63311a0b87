"""`baselines`, `gpu-baselines` and `sprites`: rivals and recipes side by side."""

import hashlib
import json
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from benchmarks.cache import CACHE, source_hash
from benchmarks.clusters import colour_clusters, flow_clusters
from benchmarks.opple.overlaps import Answers
from benchmarks.opple.sheets import mask_sheet, shown_places
from benchmarks.results import Figures, Options, target
from benchmarks.rivals.learner import RIVALS
from benchmarks.rivals.trial import Trial, on_sprites, rooms_trial
from benchmarks.rooms import training_rooms, unseen_rooms
from whatwhere import Recording
from whatwhere.drafts import write_durably
from whatwhere.errors import WhatwhereError
from whatwhere.training.devices import best_device

Outcome = TypeVar("Outcome")

CPU_MINUTES, GPU_MINUTES, QUICK_MINUTES = 15, 5, 0.5
RECIPES = ("fast", "paper")
PUBLISHED = ("slot-attention", "monet", "genesis")
GPU_VARIANTS: tuple[str, ...] = ()  # The wider ones of `RIVALS` that `gpu-baselines` trains as well.
UNLEARNED = {"colour k-means": colour_clusters, "flow k-means": flow_clusters}
MASKS = CACHE / "masks"
SEPARATED = 0.7  # ARI-FG. One segment for all sprites scores 0.
CAVEAT = "Every method gets the same time, which is far below the published training of the rivals and of OPPLE."


def baselines(options: Options) -> Figures:
    """The same time for each on `rooms`, one after the other."""
    minutes = QUICK_MINUTES if options.quick else CPU_MINUTES
    return _compare(rooms_trial, (*RECIPES, *PUBLISHED), minutes, options, "baselines-masks.png", together=False)


def gpu_baselines(options: Options) -> Figures:
    """The same with all sharing one GPU and its host. Without a GPU, it scores masks copied from such a run."""
    minutes = QUICK_MINUTES if options.quick else GPU_MINUTES
    methods = (*RECIPES, *PUBLISHED, *GPU_VARIANTS)
    learn = rooms_trial if torch.cuda.is_available() else copied_trial
    return _compare(learn, methods, minutes, options, "gpu-baselines-masks.png", together=True)


def sprites(options: Options) -> Figures:
    """Does each rival separate plain shapes? On a GPU they share it for 90 seconds; on a CPU each has half an hour."""
    together = best_device().type != "cpu"
    minutes = 1 if options.quick else 1.5 if together else 30
    methods = dict(_each(partial(on_sprites, minutes=minutes, options=options), PUBLISHED, together=together))
    targets = {name: target(figures["ari_fg"], ">=", SEPARATED) for name, figures in methods.items()}
    return {"at_the_same_time": together, "methods": methods, "targets": targets}


def compared(test: Recording, trials: Iterable[tuple[str, Trial]], sheet: Path) -> Figures:
    """Score each method's masks of the test images, and draw some of them side by side into the file `sheet`."""
    answers, methods, samples = Answers.read(test), {}, {}
    for name, trial in trials:
        if len(trial.masks) != len(answers.masks):
            raise WhatwhereError(
                f"{name} has masks of {len(trial.masks)} images, but the test has {len(answers.masks)}."
            )
        methods[name] = answers.score(trial.masks) | ({"training": trial.training} if trial.training else {})
        samples[name] = trial.masks[shown_places(test)]
    mask_sheet(test, samples, sheet)
    best = max(figures["iou"] for name, figures in methods.items() if name in RIVALS)
    targets = {"iou": target(methods["fast"]["iou"], ">=", 2 * best)}
    return {"bins": answers.bins(), "methods": methods, "targets": targets}


def copied_trial(method: str, minutes: float, options: Options) -> Trial:
    """A trial from a machine with a GPU. Its source's hash varies with Python's version, so any hash will do."""
    pattern = f"*-{method}-{minutes:g}min-cuda-test{options.seed}-*.npz"
    paths = list(MASKS.glob(pattern))
    if len(paths) != 1:
        raise WhatwhereError(
            f"This benchmark needs a GPU, and torch finds no CUDA device. To score a run from another machine, "
            f"{MASKS} must hold one file named {pattern}, but it holds {len(paths)}."
        )
    with np.load(paths[0]) as stored:
        return Trial(stored["masks"], json.loads(stored["training"].item()))


def unlearned_trial(method: str, test: Recording) -> Trial:
    """The masks of a method that learns nothing, kept by a hash of the images and of its source."""
    digest = hashlib.sha256(source_hash("benchmarks.clusters").encode())
    for clip in test.clips:
        for frame in clip.frames:
            digest.update(frame.load().tobytes())
    path = MASKS / f"{method.replace(' ', '-')}-{digest.hexdigest()[:10]}.npz"
    if not path.exists():
        np.savez_compressed(packed := BytesIO(), masks=[masks.astype(np.uint8) for masks in UNLEARNED[method](test)])
        write_durably(path, packed.getvalue())
    with np.load(path) as stored:
        return Trial(stored["masks"], {})


def _compare(
    learn: Callable[[str, float, Options], Trial],
    methods: Sequence[str],
    minutes: float,
    options: Options,
    sheet: str,
    *,
    together: bool,
) -> Figures:
    at_once = together and learn is rooms_trial
    if at_once:
        training_rooms("rooms", options)  # Simulated once, before the processes look for them.
    test = unseen_rooms("rooms", options)
    trials = _each(partial(_trial, learn, minutes, options), (*methods, *UNLEARNED), together=at_once)
    about = {"caveat": CAVEAT, "minutes": minutes, "at_the_same_time": together}
    return about | compared(test, trials, options.pictures / sheet)


def _trial(learn: Callable[[str, float, Options], Trial], minutes: float, options: Options, method: str) -> Trial:
    if method in UNLEARNED:
        return unlearned_trial(method, unseen_rooms("rooms", options))
    return learn(method, minutes, options)


def _each(run: Callable[[str], Outcome], methods: Sequence[str], *, together: bool) -> Iterator[tuple[str, Outcome]]:
    """Each method with its outcome, from one after the other or from a process each."""
    if not together:
        yield from zip(methods, map(run, methods), strict=True)
        return
    with ProcessPoolExecutor(len(methods), multiprocessing.get_context("spawn")) as pool:  # CUDA cannot be forked.
        yield from zip(methods, pool.map(run, methods), strict=True)
