"""`paper`: a short run of the published recipe at reduced width, beside a warp that has learned nothing."""

from dataclasses import asdict

from benchmarks.baselines import best_constant_depth_warp
from benchmarks.cache import trained
from benchmarks.results import Figures, Options, target
from benchmarks.rooms import training_rooms, unseen_rooms
from whatwhere import Recording, Segmenter
from whatwhere.evaluation.evaluate import PREDICTIONS, evaluate
from whatwhere.evaluation.next_frames import spread_targets

WIDTH = 0.25
BATCH = 2
TEST_CLIPS = 100  # These networks are slow, so only the first of the test rooms are scored.


def paper(options: Options) -> Figures:
    """Four minutes on `rooms`. Both predict the same frames."""
    test = Recording(unseen_rooms("rooms", options).clips[:TEST_CLIPS])
    recording = training_rooms("rooms", options)
    model, training = trained(recording, minutes=1.5 if options.quick else 4, recipe="paper", width=WIDTH, batch=BATCH)
    scores = evaluate(test, Segmenter.load(model))
    assert scores.prediction is not None
    depth, error = best_constant_depth_warp(spread_targets(test, PREDICTIONS))
    return scores.to_json() | {
        "width": WIDTH,
        "batch": BATCH,
        "constant_depth_warp": {"depth": depth, "error": error},
        "training": asdict(training),
        "targets": training.targets() | {"error": target(scores.prediction.error, "<", error)},
    }
