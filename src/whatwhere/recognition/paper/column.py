"""Teach a column with the `paper` recipe, and load one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import numpy as np
import torch
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.paper.learner import ColumnLearner, Examples
from whatwhere.recognition.paper.negatives import negative_views
from whatwhere.recognition.paper.network import ColumnNetwork
from whatwhere.recognition.paper.recipe import PaperRecipe
from whatwhere.recognition.paper.views import Orbit, affordable, object_views
from whatwhere.training.devices import best_device
from whatwhere.training.loop import fit
from whatwhere.training.model_folder import CONFIG, load_weights, read_config, save_model

RECIPE = "paper"
PUBLISHED = PaperRecipe()
SAVING_SECONDS = 0.2
OBJECT_SHARE = 0.65  # Of the time for views. Scans take longer to render than simple shapes.


@dataclass(frozen=True, eq=False)
class Column:
    """One object's networks, on the best device."""

    network: ColumnNetwork
    centre: Float[np.ndarray, "3"]
    size: Float[np.ndarray, "3"]
    near: float
    """The least distance from a training camera to the centre."""
    far: float

    @property
    def device(self) -> torch.device:
        """Where the networks are."""
        return self.network.decoder.hidden.weight.device


def teach(
    lesson: Lesson,
    folder: Path,
    *,
    seconds: float,
    seed: int = 0,
    quiet: bool = True,
    recipe: PaperRecipe = PUBLISHED,
    steps: int | None = None,
) -> None:
    """Make the views, train, and write the column, all within `seconds`. With `steps`, stop after that many."""
    started, device = monotonic(), best_device()
    share = recipe.cpu_rendering_share if device.type == "cpu" else recipe.gpu_rendering_share
    examples = make_examples(lesson, recipe.views, seconds * share, np.random.default_rng(seed))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = ColumnNetwork()
    learner = ColumnLearner(network, examples, recipe, seed=seed, device=device)
    with TemporaryDirectory(prefix="whatwhere-") as checkpoints:
        left = seconds - (monotonic() - started) - SAVING_SECONDS
        history = fit(learner, folder=Path(checkpoints), seconds=left, steps=steps, quiet=quiet)
    if not history:
        raise WhatwhereError(f"{seconds:g} seconds left the paper recipe no time to train. Give it a minute or more.")
    config = {
        "recipe": RECIPE,
        "centre": lesson.centre.tolist(),
        "size": lesson.size.tolist(),
        "T_world_object": lesson.T_world_object.tolist(),
        "ranges": [examples.orbit.near, examples.orbit.far],
        "settings": asdict(recipe),
        "training": history[-1] | {"seed": seed, "views": len(examples.pictures), "negatives": len(examples.negatives)},
    }
    save_model(folder, config, network)


def make_examples(lesson: Lesson, most: int, seconds: float, rng: np.random.Generator) -> Examples:
    """Views of the object, and then of other things, up to `most` of each."""
    started, orbit = monotonic(), Orbit.of(lesson)
    views = affordable(object_views(lesson, orbit, rng), most, started + seconds * OBJECT_SHARE)
    pictures, poses = (np.stack(column) for column in zip(*views, strict=True))
    negatives = affordable(negative_views(pictures, lesson.parts, rng), most, started + seconds)
    return Examples(pictures, poses, orbit, np.stack(negatives))


def load(folder: Path) -> Column:
    """Open a column that `teach` wrote."""
    config, path = read_config(folder), Path(folder) / CONFIG
    if config.get("recipe") != RECIPE:
        raise WhatwhereError(f"{folder} is not a column of the {RECIPE} recipe: its recipe is {config.get('recipe')}.")
    try:
        centre, size = (np.array(config[key], np.float64).reshape(3) for key in ("centre", "size"))
        near, far = map(float, config["ranges"])
    except (KeyError, TypeError, ValueError) as error:
        raise WhatwhereError(f'{path} is damaged: it needs a "centre", a "size" and two "ranges".') from error
    if not (np.isfinite([*centre, *size, far]).all() and 0 < near <= far):
        raise WhatwhereError(f"{path} is damaged: its lengths must be finite, and its ranges positive and in order.")
    with torch.random.fork_rng(devices=[]):
        network = ColumnNetwork()
    load_weights(folder, network)
    return Column(network.requires_grad_(False).eval().to(best_device()), centre, size, near, far)
