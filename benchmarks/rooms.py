"""`rooms`, `dim-rooms`, `seeds` and `first-minutes`: discovery in simulated rooms, scored on images of unseen ones."""

from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.baselines import colour_kmeans_iou, median_object_pixels
from benchmarks.cache import World, simulated, trained
from benchmarks.results import Figures, Options, target
from whatwhere import Recording, Segmenter
from whatwhere.evaluation.evaluate import Scores, evaluate

TRAINING_SEED = 0
FIRST_TEST_SEED = 1000  # Seeds 100 and 101 are for tuning, and no test case may be one of theirs.


def training_rooms(world: World, options: Options) -> Path:
    """The clips that every model of this world learns from."""
    return simulated(world, 200 if options.quick else 2500, TRAINING_SEED)


def unseen_rooms(world: World, options: Options) -> Recording:
    """4,000 test images, or 280 for a quick run."""
    clip_count, images = (40, 280) if options.quick else (572, 4000)
    *clips, last = Recording.open(simulated(world, clip_count, FIRST_TEST_SEED + options.seed)).clips
    return Recording([*clips, replace(last, frames=last.frames[: images - sum(len(clip.frames) for clip in clips)])])


def rooms(options: Options) -> Figures:
    """Masks, depth, positions, codes and prediction after 30 minutes, and two checks that the world is hard."""
    test = unseen_rooms("rooms", options)
    scores, figures = _train_and_score("rooms", test, options)
    single, prediction = scores.single_images, scores.prediction
    assert prediction is not None
    figures["targets"] |= {
        "ari_fg": target(single.ari_fg, ">=", 0.85),
        "iou": target(single.iou, ">=", 0.72),
        "abs_rel": target(single.abs_rel, "<=", 0.06),
        "abs_rel_objects": target(single.abs_rel_objects, "<=", 0.12),
        "bearing_error_degrees": target(single.bearing_error_degrees, "<=", 1),
        "distance_error": target(single.distance_error, "<=", 0.08),
        "error_ratio": target(prediction.error_ratio, "<=", 0.25),
        "object_error_ratio": target(prediction.object_error_ratio, "<=", 0.5),
        "code_match_rate": target(single.code_match_rate, ">=", 0.95),
        "yaw_rate_error_degrees": target(
            prediction.yaw_rate_error_degrees, "<", prediction.zero_yaw_rate_error_degrees
        ),
        "colour_kmeans_iou": target(colour_kmeans_iou(test), "<", 0.2),
        "median_object_pixels": target(median_object_pixels(test), "<=", 350),
    }
    return figures


def dim_rooms(options: Options) -> Figures:
    """Masks after 30 minutes in darker, noisier rooms with photographed textures."""
    scores, figures = _train_and_score("dim-rooms", unseen_rooms("dim-rooms", options), options)
    figures["targets"] |= {
        "ari_fg": target(scores.single_images.ari_fg, ">=", 0.80),
        "iou": target(scores.single_images.iou, ">=", 0.62),
    }
    return figures


def seeds(options: Options) -> Figures:
    """How much three 10-minute runs on `rooms` differ."""
    recording, test = training_rooms("rooms", options), unseen_rooms("rooms", options)
    runs, ious, collapsed = [], [], 0
    for seed in range(3):
        model, training = trained(recording, minutes=1 if options.quick else 10, seed=seed)
        scores = evaluate(test, Segmenter.load(model), predictions=0).single_images
        runs.append({"seed": seed, **asdict(scores), "training": asdict(training)})
        ious.append(scores.iou or 0.0)
        collapsed += not (training.healthy and scores.detected_objects)
    targets = {"iou_spread": target(max(ious) - min(ious), "<=", 0.05), "collapsed_runs": target(collapsed, "<=", 0)}
    return {"runs": runs, "targets": targets}


def first_minutes(options: Options) -> Figures:
    """Masks after three minutes from nothing."""
    model, training = trained(training_rooms("rooms", options), minutes=1 if options.quick else 3)
    scores = evaluate(unseen_rooms("rooms", options), Segmenter.load(model), predictions=0).single_images
    targets = {"iou": target(scores.iou, ">=", 0.5)} | training.targets()
    return asdict(scores) | {"training": asdict(training), "targets": targets}


def _train_and_score(world: World, test: Recording, options: Options) -> tuple[Scores, Figures]:
    model, training = trained(training_rooms(world, options), minutes=2 if options.quick else 30)
    scores = evaluate(test, Segmenter.load(model))
    return scores, scores.to_json() | {"training": asdict(training), "targets": training.targets()}
