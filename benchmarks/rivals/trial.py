"""Train one method for a set time and score its masks."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from jaxtyping import UInt8

from benchmarks.baselines import mask_figures, true_masks
from benchmarks.cache import CACHE, learner_hash, source_hash, trained
from benchmarks.results import Figures, Options, commit, hardware
from benchmarks.rivals.learner import RIVALS, Rival, RivalLearner
from benchmarks.rivals.sprites import sprites
from benchmarks.rooms import FIRST_TEST_SEED, TRAINING_SEED, training_rooms, unseen_rooms
from whatwhere import Recording, Segmenter
from whatwhere.drafts import write_durably
from whatwhere.training.devices import best_device, seed_everything
from whatwhere.training.loop import fit

READERS = 4
TRAINING_SPRITES, TEST_SPRITES = 20000, 500
SPRITES_RATE = 5e-4  # For every rival: at 1e-4, two of them would need far more steps.
SEGMENTED_TOGETHER = 16


@dataclass(frozen=True)
class Trial:
    """A method's masks of the test images, and how it was trained."""

    masks: UInt8[np.ndarray, "n h w"]
    training: Figures


def on_rooms(method: str, minutes: float, options: Options) -> Figures:
    """A rival or a recipe by the `rooms` protocol."""
    trial = rooms_trial(method, minutes, options)
    return mask_figures(true_masks(unseen_rooms("rooms", options)), trial.masks) | {"training": trial.training}


def rooms_trial(method: str, minutes: float, options: Options) -> Trial:
    """Train a method and segment the test rooms, unless that has been done. The minutes include reading."""
    recording = training_rooms("rooms", options)
    source = (
        source_hash("benchmarks.rivals.learner", "whatwhere.training.loop")
        if method in RIVALS
        else learner_hash(method)
    )
    name = f"{recording.name}-{method}-{minutes:g}min-{best_device().type}-test{options.seed}-{source}"
    path = CACHE / "masks" / f"{name}.npz"
    if not path.exists():
        masks, training = _train_and_segment(method, minutes, recording, unseen_rooms("rooms", options))
        training |= {"commit": commit(), "threads": torch.get_num_threads(), "hardware": hardware()}
        np.savez_compressed(packed := BytesIO(), masks=masks, training=json.dumps(training))
        write_durably(path, packed.getvalue())
    with np.load(path) as stored:
        return Trial(stored["masks"], json.loads(stored["training"].item()))


def _train_and_segment(method: str, minutes: float, recording: Path, test: Recording) -> tuple[np.ndarray, Figures]:
    if method in RIVALS:
        started = time.monotonic()
        learner, training = _trained(RIVALS[method], _images(Recording.open(recording)), minutes, started)
        return learner.segment(_images(test)), training
    model, record = trained(recording, minutes=minutes, recipe=method)
    segmenter, images = Segmenter.load(model), _images(test)
    batches = np.split(images, range(SEGMENTED_TOGETHER, len(images), SEGMENTED_TOGETHER))
    sights = (sight for batch in batches for sight in segmenter.look_at_all(list(batch), [None] * len(batch)))
    return np.array([sight.segmentation().masks for sight in sights], np.uint8), asdict(record)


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
