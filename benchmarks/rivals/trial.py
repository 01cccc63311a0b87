"""Train one method for a set time and score its masks."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.baselines import mask_figures, true_masks
from benchmarks.cache import trained
from benchmarks.results import Figures, Options
from benchmarks.rivals.learner import RIVALS, Rival, RivalLearner
from benchmarks.rivals.sprites import sprites
from benchmarks.rooms import FIRST_TEST_SEED, TRAINING_SEED, training_rooms, unseen_rooms
from whatwhere import Recording, Segmenter
from whatwhere.training.devices import best_device, seed_everything
from whatwhere.training.loop import fit

READERS = 4
TRAINING_SPRITES, TEST_SPRITES = 20000, 500
SPRITES_RATE = 5e-4  # For every rival: at 1e-4, two of them would need far more steps.
SEGMENTED_TOGETHER = 16


def on_rooms(method: str, minutes: float, options: Options) -> Figures:
    """A rival or a recipe by the `rooms` protocol. The minutes include reading the recording."""
    recording, test = training_rooms("rooms", options), unseen_rooms("rooms", options)
    if method in RIVALS:
        started = time.monotonic()
        learner, training = _trained(RIVALS[method], _images(Recording.open(recording)), minutes, started)
        found = learner.segment(_images(test))
    else:
        model, record = trained(recording, minutes=minutes, recipe=method)
        segmenter, images, training = Segmenter.load(model), _images(test), asdict(record)
        batches = np.split(images, range(SEGMENTED_TOGETHER, len(images), SEGMENTED_TOGETHER))
        sights = (sight for batch in batches for sight in segmenter.look_at_all(list(batch), [None] * len(batch)))
        found = (sight.segmentation().masks for sight in sights)
    return mask_figures(true_masks(test), found) | {"training": training}


def on_sprites(method: str, minutes: float, options: Options) -> Figures:
    """A rival on 32x32 sprites."""
    images, _ = sprites(TRAINING_SPRITES, TRAINING_SEED)
    learner, training = _trained(replace(RIVALS[method], learning_rate=SPRITES_RATE), images, minutes, time.monotonic())
    test, masks = sprites(TEST_SPRITES, FIRST_TEST_SEED + options.seed)
    return mask_figures(masks, learner.segment(test)) | {"training": training}


def _trained(rival: Rival, images: np.ndarray, minutes: float, started: float) -> tuple[RivalLearner, Figures]:
    seed_everything(0)
    learner = RivalLearner(rival, images, best_device())
    with TemporaryDirectory() as folder:
        history = fit(learner, folder=Path(folder), seconds=60 * minutes - (time.monotonic() - started))
    taken = (time.monotonic() - started) / 60
    steps = round(history[-1]["step"]) if history else 0
    return learner, {"budget_minutes": minutes, "minutes": taken, "steps": steps, "batch": learner.batch}


def _images(recording: Recording) -> np.ndarray:
    with ThreadPoolExecutor(READERS) as pool:
        clips = pool.map(lambda clip: np.stack([frame.load() for frame in clip.frames]), recording.clips)
        return np.concatenate(list(clips))
