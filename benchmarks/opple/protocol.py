"""`opple`: the paper's figures of one model, which is that of `rooms`, and the same model among more objects."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, median

import numpy as np

from benchmarks.cache import cached_recording, source_hash, trained
from benchmarks.opple.neighbours import neighbour_test, repeated_objects
from benchmarks.opple.sheets import depth_sheet, prediction_sheet
from benchmarks.opple.sightings import Sighting, depth_sample, position_sample, sightings_of
from benchmarks.results import Figures, Options, target
from benchmarks.rooms import FIRST_TEST_SEED, training_rooms, unseen_rooms
from whatwhere import Recording, Segmenter
from whatwhere.evaluation.tally import ratio
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate

CROWDED = RoomSettings(objects=6)
SAME_SHAPE, SAME_TEXTURE = 0.48, 0.41  # Twice the paper's shares.


def opple(options: Options) -> Figures:
    """Positions, depth, codes and prediction after 30 minutes on rooms with three objects, and masks with six."""
    test, crowded = unseen_rooms("rooms", options), crowded_rooms(options)
    model, training = trained(training_rooms("rooms", options), minutes=2 if options.quick else 30)
    return {"training": asdict(training)} | examine(Segmenter.load(model), test, crowded, options.pictures)


def crowded_rooms(options: Options) -> Recording:
    """1,400 test images with six objects, or 140 for a quick run."""
    clips, seed = 20 if options.quick else 200, FIRST_TEST_SEED + options.seed
    name = f"rooms-of{CROWDED.objects}-{clips}-seed{seed}-{source_hash('whatwhere.sim.rooms')}"
    folder = cached_recording(name, lambda out: simulate("rooms", out, clips=clips, seed=seed, settings=CROWDED))
    return Recording.open(folder)


def examine(segmenter: Segmenter, test: Recording, crowded: Recording, pictures: Path) -> Figures:
    """Any model's figures on simulated rooms. Its sheets of depth and prediction go into the folder `pictures`."""
    depth_sheet(segmenter, test, pictures / "opple-depth.jpg")
    prediction_sheet(segmenter, test, pictures / "opple-prediction.jpg")
    rng, sightings = np.random.default_rng(0), sightings_of(segmenter, test)
    usual, among_more = _masks(test, sightings), _masks(crowded, sightings_of(segmenter, crowded))
    codes = neighbour_test(sightings, rng)
    return {
        "usual": usual,
        "crowded": among_more,
        "codes": codes,
        "codes_of_first_frames": neighbour_test([each for each in sightings if each.frame == 0], rng),
        "repeated_objects": repeated_objects(sightings),
        "positions": position_sample(sightings, rng),
        "depths": depth_sample(segmenter, test, rng),
        "targets": {
            "same_shape": target(codes["shape"]["same"] if codes else None, ">=", SAME_SHAPE),
            "same_texture": target(codes["texture"]["same"] if codes else None, ">=", SAME_TEXTURE),
            "crowded_iou_ratio": target(ratio(among_more["iou"], usual["iou"]), ">=", 0.8),
        },
    }


def _masks(recording: Recording, sightings: Sequence[Sighting]) -> Figures:
    return {
        "images": recording.frame_count,
        "visible_objects": len(sightings),
        "median_object_pixels": float(median(each.pixels for each in sightings)),
        "iou": fmean(each.iou for each in sightings),
    }
