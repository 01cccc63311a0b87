"""`ablations`: what each part of discovery's `fast` recipe earns, in short runs of equal time."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cache import CACHE, learner_hash
from benchmarks.results import Figures, Options
from benchmarks.rooms import training_rooms, unseen_rooms
from benchmarks.street import street_scores, training_streets, unseen_streets
from whatwhere import Recording, Segmenter
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.train import train
from whatwhere.drafts import write_durably
from whatwhere.evaluation.evaluate import evaluate

TEST_CLIPS = 100
WHOLE = FastRecipe()
ON_ROOMS = {
    "whole": WHOLE,
    # Only the prediction objective is left, on every step, and the lessons' batch is as small as it can be.
    "without search": replace(
        WHOLE,
        **dict.fromkeys(("mask_weight", "vote_weight", "depth_weight", "code_weight", "yaw_weight"), 0.0),
        shape_weight=0.0,
        searches_per_step=0.0,
        guided_from=0.0,
        predict_every=1,
        batch=2,
    ),
    "without prediction": replace(WHOLE, prediction_weight=0.0),
    "three frames": replace(WHOLE, search=replace(WHOLE.search, reach=1)),
}
ON_STREET = {"whole": WHOLE, "without panels": replace(WHOLE, search=replace(WHOLE.search, panel_bias=math.inf))}


def ablations(options: Options) -> Figures:
    """Each variant trains once, from the same seed, and is scored on the first test clips of its world."""
    minutes = 0.5 if options.quick else 3
    rooms = Recording(unseen_rooms("rooms", options).clips[:TEST_CLIPS])
    streets = Recording(unseen_streets(options).clips[:TEST_CLIPS])
    worlds = {
        "rooms": (ON_ROOMS, training_rooms("rooms", options), lambda model: evaluate(rooms, model).to_json()),
        "street": (ON_STREET, training_streets(options), lambda model: street_scores(model, streets)),
    }
    return {"minutes": minutes} | {
        world: {name: _trial(name, recipe, recording, minutes, score, options) for name, recipe in variants.items()}
        for world, (variants, recording, score) in worlds.items()
    }


def _trial(
    name: str,
    recipe: FastRecipe,
    recording: Path,
    minutes: float,
    score: Callable[[Segmenter], Figures],
    options: Options,
) -> Figures:
    key = f"{recording.name}-{name.replace(' ', '-')}-{minutes:g}min-test{options.seed}-{learner_hash('fast')}"
    path = CACHE / "ablations" / f"{key}.json"
    if not path.exists():
        with TemporaryDirectory() as folder:
            result = train(recording, Path(folder) / "model", recipe=recipe, minutes=minutes, check=False)
        work = {"steps": result.history[-1]["step"], "frames_searched": result.history[-1]["frames searched"]}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, json.dumps(work | score(result.segmenter)).encode())
    return dict(json.loads(path.read_text()))
