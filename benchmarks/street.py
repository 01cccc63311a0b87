"""`street`: vehicles on plain roads, scored in towns that training never saw."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.baselines import mean_scores, true_masks
from benchmarks.cache import cached_recording, source_hash, trained
from benchmarks.opple.sheets import mask_picture, write_sheet
from benchmarks.results import Figures, Options, target
from benchmarks.rooms import FIRST_TEST_SEED, TRAINING_SEED
from whatwhere import Recording, Segmenter
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.sim.simulate import simulate_street
from whatwhere.sim.street import StreetSettings
from whatwhere.sim.towns import Towns

SHOWN_CLIPS = 8


def street(options: Options) -> Figures:
    """Thirty minutes in the training towns, then single images of the test towns."""
    model, training = trained(training_streets(options), minutes=2 if options.quick else 30)
    test, segmenter = unseen_streets(options), Segmenter.load(model)
    _draw(segmenter, test, options.pictures / "street-masks.jpg")
    figures = street_scores(segmenter, test)
    targets = {"weighted_iou": target(figures["weighted_iou"], ">=", 0.8)} | training.targets()
    return figures | {"training": asdict(training), "targets": targets}


def training_streets(options: Options) -> Path:
    """The clips that every model of this world learns from."""
    return _simulated("train", 200 if options.quick else 1500, TRAINING_SEED)


def unseen_streets(options: Options) -> Recording:
    """2,002 images of the test towns, or 280 for a quick run."""
    return Recording.open(_simulated("test", 40 if options.quick else 286, FIRST_TEST_SEED + options.seed))


def street_scores(segmenter: Segmenter, test: Recording) -> Figures:
    """The usual scores of masks, and the IoU with each vehicle weighted by its visible pixels."""
    truths, frames = true_masks(test), (frame for clip in test.clips for frame in clip.frames)
    scores = [score_masks(true, segmenter(frame.load()).masks) for true, frame in zip(truths, frames, strict=True)]
    ious = [iou for each in scores for iou in each.ious.values()]
    pixels = [np.count_nonzero(true == id_) for true, each in zip(truths, scores, strict=True) for id_ in each.ious]
    return mean_scores(scores) | {"weighted_iou": float(np.average(ious, weights=pixels))}


def _simulated(towns: Towns, clips: int, seed: int) -> Path:
    name = f"street-{towns}-{clips}-seed{seed}-{source_hash('whatwhere.sim.street')}"
    settings = StreetSettings(towns=towns)
    return cached_recording(name, lambda out: simulate_street(out, clips=clips, seed=seed, settings=settings))


def _draw(segmenter: Segmenter, test: Recording, path: Path) -> None:
    """OPPLE's Figure 5, on the middle frames of the first clips."""
    columns = []
    for clip in test.clips[:SHOWN_CLIPS]:
        middle = len(clip.frames) // 2
        image, true = clip.frames[middle].load(), true_masks(Recording([clip]))[middle]
        found = segmenter(image).masks
        parts = {"Objects": image * (found > 0)[..., None], "Background": image * (found == 0)[..., None]}
        columns.append({"Image": image, "Truth": mask_picture(true, true), "Found": mask_picture(true, found)} | parts)
    write_sheet(columns, path, turned=True)
