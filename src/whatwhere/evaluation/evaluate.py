"""Score a model on a recording, as far as the recording's truth allows."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from whatwhere.discovery.predictor import Predictor
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.discovery.tracking import Tracker
from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.next_frames import PredictionScores, score_predictions, spread_targets
from whatwhere.evaluation.single_images import ImageScores, ImageTally
from whatwhere.evaluation.tracks import TrackScores, TrackTally, boxes_of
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
    tracks: TrackScores | None = None
    """Of the boxes round the masks, with the tracker's ids; None without true masks."""

    def to_json(self) -> dict[str, Any]:
        """The single-image scores at the top level, and the others each under its own key."""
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
    tally, track_tally = ImageTally(), TrackTally()
    for clip in recording.clips:
        tally.begin_clip()
        track_tally.begin_clip()
        tracker = Tracker()
        for frame, truth in zip(clip.frames, read_truth(clip), strict=True):
            found = segmenter(frame.load(), frame.camera)
            tally.add(found, truth, frame.camera)
            tracked = tracker.update(found, frame.camera, frame.T_world_camera)
            if truth.instances is not None:
                track_tally.add(boxes_of(truth.instances), {each.id: each.box for each in tracked.objects})
            on_frame()
    images = tally.scores()
    tracks = track_tally.scores() if images.images_with_masks else None
    targets = spread_targets(recording, predictions)
    if not targets or segmenter.config.still_camera:
        return Scores(images, None, None, tracks)
    predictor = Predictor(segmenter)
    unaligned = score_predictions(Predictor(segmenter, align=False), targets) if predictor.aligns else None
    return Scores(images, score_predictions(predictor, targets), unaligned, tracks)
