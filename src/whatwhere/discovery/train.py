"""Learn a discovery model from a recording with camera poses and no labels."""

import math
import sys
import time
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from whatwhere.discovery.fast.learner import FastLearner
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fixed.survey import FixedSurvey
from whatwhere.discovery.health import Health, Trial, check_health, run_trials
from whatwhere.discovery.model import ModelConfig, Network, Recipe, build_network, named_recipe
from whatwhere.discovery.paper.learner import PaperLearner
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.run_folder import (
    begin_run,
    can_resume,
    check_out,
    check_writable,
    describe_run,
    end_run,
    require_same_run,
)
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.discovery.survey import Survey, survey
from whatwhere.discovery.views import Views
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.check.verdict import require_agreement
from whatwhere.recordings.recording import Recording
from whatwhere.training.devices import best_device, seed_everything, spare_cores
from whatwhere.training.loop import Learner, fit
from whatwhere.training.model_folder import save_model
from whatwhere.training.ranks import Ranks, joined

CLOSING_SECONDS = 12.0  # Kept back for the last step, saving, the health check and the caller's report.
GPU_CLOSING_SECONDS = 7.0
CLOSING_SHARE = 0.4  # But no more than this share of a short budget.
HEALTH_SHARE = 0.2  # Of the closing time.
REMEMBERED_FOR_GPU = 32768  # Frames, up to 1.6 GB: decoding them again would keep the GPU waiting.
PROOFREADING_SHARE = 0.005  # Of the budget, to find unreadable frames before training does.


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A finished run. The model is saved even if `health.failures` says that learning has failed."""

    folder: Path
    segmenter: Segmenter
    history: list[dict[str, float]]
    """Means of the loss terms and the learner's figures over windows of time, with their "seconds" and "step"."""
    health: Health
    trials: list[Trial]
    """The predictions that `health` sums up."""


def train(
    recording: Recording | str | Path,
    out: str | Path,
    *,
    recipe: str | Recipe = "fast",
    minutes: float = 30,
    seed: int = 0,
    still_camera: bool = False,
    check: bool = True,
    overwrite: bool = False,
    steps: int | None = None,
    quiet: bool = False,
    started: float | None = None,
) -> TrainingResult:
    """Train for `minutes` in all and save the model to the folder `out`.

    With `still_camera`, no poses or intrinsics are needed, and the model gives no depth. Otherwise the poses must
    explain the images, unless `check` is off. Nothing is written until the input has passed. An interrupted run
    resumes when it is called again alike. With `overwrite`, a model in `out` stays until the new one is saved.
    `steps` ends training after so many steps, which makes it reproducible on a CPU. `started` is the
    `time.monotonic()` from which the minutes count, if that was before this call.

    Under `torchrun`, every rank must call it. All get the result, and only rank 0 writes the model.
    """
    started = time.monotonic() if started is None else started
    out = Path(out)
    with joined() as ranks:
        recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
        _check_numbers(minutes, seed, steps)
        ranks.from_leader(lambda: check_out(out, overwrite=overwrite))
        check_writable(out)
        if not isinstance(recording, Recording):
            recording = Recording.open(recording)
        run = describe_run(recording, recipe, seed) | {"--still-camera": still_camera or None}
        require_same_run(run, ranks)
        resuming = ranks.from_leader(lambda: can_resume(out, run, overwrite=overwrite))

        if check and not still_camera and ranks.leads:
            require_agreement(recording)

        budget = 60 * minutes
        device = best_device()
        kept_back = min(CLOSING_SECONDS if device.type == "cpu" else GPU_CLOSING_SECONDS, CLOSING_SHARE * budget)
        found = _shared_survey(recording, recipe.pixels, ranks, still_camera=still_camera)
        config = _config(recipe, found)
        if device.type != "cpu" and isinstance(found, Survey):
            found = replace(found, views=replace(found.views, remembered=REMEMBERED_FOR_GPU))
        _proofread(found.views, ranks, seconds=PROOFREADING_SHARE * budget)
        seed_everything(seed)
        network = build_network(config).to(device)
        if (spent := time.monotonic() - started) >= budget - kept_back and ranks.leads:
            raise WhatwhereError(
                f"{minutes:g} minutes leave no time to train: reading the recording took {spent:.0f} s. "
                "Give more minutes."
            )

        folder = begin_run(out, run, ranks, resuming=resuming)
        if resuming and ranks.leads and not quiet:
            print(f"Resuming the unfinished run in {out}.", file=sys.stderr)
        with _learner(network, found, config.recipe, ranks, folder=folder, seed=seed, device=device) as learner:
            seconds = budget - kept_back - (time.monotonic() - started)
            history = fit(learner, folder=folder, seconds=seconds, steps=steps, quiet=quiet, ranks=ranks)
        if ranks.leads:
            save_model(out, config.to_json(), network)
        end_run(out, ranks)

        segmenter = Segmenter.load(out) if ranks.leads else Segmenter(config, network)
        trials = ranks.from_leader(
            lambda: run_trials(segmenter, found.views, seconds=HEALTH_SHARE * kept_back, seed=seed)
        )
        return TrainingResult(out, segmenter, history, check_health(trials, history), trials)


def _check_numbers(minutes: float, seed: int, steps: int | None) -> None:
    if not (math.isfinite(minutes) and minutes > 0):
        raise WhatwhereError(f"The minutes must be a positive number, not {minutes}.")
    if not 0 <= seed < 2**32:
        raise WhatwhereError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    if steps is not None and steps < 1:
        raise WhatwhereError(f"The steps must be at least 1, not {steps}.")


def _shared_survey(recording: Recording, pixels: int, ranks: Ranks, *, still_camera: bool) -> Survey | FixedSurvey:
    """The leader's survey, of this rank's copy of the recording. Other processors might measure it differently."""
    if not ranks.connected:
        return survey(recording, pixels, still_camera=still_camera)

    def of(recording: Recording, found: Survey | FixedSurvey) -> Survey | FixedSurvey:
        return replace(found, views=replace(found.views, recording=recording))

    return of(
        recording, ranks.from_leader(lambda: of(Recording([]), survey(recording, pixels, still_camera=still_camera)))
    )


def _config(recipe: Recipe, found: Survey | FixedSurvey) -> ModelConfig:
    views = found.views
    if isinstance(found, Survey) and views.freedom == "travels":
        return ModelConfig(recipe, views.camera, found.scale, views.stride)
    if not isinstance(recipe, FastRecipe):
        raise WhatwhereError("The paper recipe needs a camera that travels. For this one, use the fast recipe.")
    if isinstance(found, FixedSurvey):
        recipe = recipe.on_crops(views.camera.width * views.camera.height, found.crop)
    return ModelConfig(recipe.without_depth(), views.camera, 1.0, views.stride, still_camera=True)


def _proofread(views: Views, ranks: Ranks, *, seconds: float) -> None:
    """Load every frame, or as many as time allows from all over the recording, so that a bad one raises now."""
    deadline = time.monotonic() + seconds
    for frame in islice(views.shuffled(np.random.default_rng(0)), ranks.local_rank, None, ranks.local_count):
        views.image(*frame)
        if time.monotonic() > deadline:
            return


def _learner(
    network: Network,
    found: Survey | FixedSurvey,
    recipe: Recipe,
    ranks: Ranks,
    *,
    folder: Path,
    seed: int,
    device: torch.device,
) -> AbstractContextManager[Learner]:
    if isinstance(network, FastNetwork) and isinstance(recipe, FastRecipe):
        processes = 0 if device.type == "cpu" else spare_cores(ranks.local_count)
        return closing(
            FastLearner(
                network, found, recipe, folder=folder, seed=seed, device=device, processes=processes, ranks=ranks
            )
        )
    assert isinstance(network, PaperNetwork)
    assert isinstance(recipe, PaperRecipe)
    return nullcontext(PaperLearner(network, found.views, recipe, seed=ranks.own_seed(seed), device=device))
