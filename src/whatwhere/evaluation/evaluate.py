"""Score a model on a recording, as far as the recording's truth allows."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from whatwhere.discovery.predictor import Predictor
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.next_frames import PredictionScores, score_predictions, spread_targets
from whatwhere.evaluation.single_images import ImageScores, ImageTally
from whatwhere.recordings.recording import Recording
from whatwhere.recordings.truth import read_truth

PREDICTIONS = 150


@dataclass(frozen=True)
class Scores:
    """Everything that `evaluate` measures."""

    single_images: ImageScores
    prediction: PredictionScores | None
    """With the predictor's defaults; None without camera poses, or for a model without depth."""
    prediction_unaligned: PredictionScores | None
    """From the network's outputs alone; None for a recipe that never aligns."""

    def to_json(self) -> dict[str, Any]:
        """The single-image scores at the top level, and each predictor's under its own key."""
        scores = asdict(self)
        return dict(scores.pop("single_images")) | scores


def evaluate(
    recording: Recording,
    segmenter: Segmenter,
    *,
    predictions: int = PREDICTIONS,
    on_frame: Callable[[], None] = lambda: None,
) -> Scores:
    """Segment every frame alone, and predict up to `predictions` frames spread over the recording."""
    if predictions < 0:
        raise WhatwhereError(f"The number of predictions cannot be negative: {predictions}.")
    tally = ImageTally()
    for clip in recording.clips:
        tally.begin_clip()
        for frame, truth in zip(clip.frames, read_truth(clip), strict=True):
            tally.add(segmenter(frame.load(), frame.camera), truth, frame.camera)
            on_frame()
    targets = spread_targets(recording, predictions)
    if not targets or segmenter.config.still_camera:
        return Scores(tally.scores(), None, None)
    predictor = Predictor(segmenter)
    unaligned = score_predictions(Predictor(segmenter, align=False), targets) if predictor.aligns else None
    return Scores(tally.scores(), score_predictions(predictor, targets), unaligned)
