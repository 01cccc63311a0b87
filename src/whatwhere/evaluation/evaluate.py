"""Score a model on a recording, as far as the recording's truth allows."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from typing import Any

from whatwhere.discovery.predictor import Predictor
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.discovery.tracking import Tracker
from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.next_frames import PredictionScores, PredictionTally, spread_targets
from whatwhere.evaluation.single_images import ImageScores, ImageTally
from whatwhere.evaluation.tracks import TrackScores, TrackTally, boxes_of
from whatwhere.recordings.clip import Clip, LazySequence
from whatwhere.recordings.recording import Recording
from whatwhere.recordings.truth import Truth, read_truth

PREDICTIONS = 150
KEPT_FRAMES = 8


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
    targets = {} if segmenter.config.still_camera else dict(spread_targets(recording, predictions))
    predictors = [Predictor(segmenter)] if targets else []
    predictors += [Predictor(segmenter, align=False) for each in predictors if each.aligns]
    tally, track_tally, forecasts = ImageTally(), TrackTally(), [PredictionTally(each) for each in predictors]
    for stored in recording.clips:
        tally.begin_clip()
        track_tally.begin_clip()
        tracker, (clip, truths), predicted = Tracker(), _read_once(stored), targets.get(stored, [])
        cues = [each.cues(clip, predicted) for each in predictors]
        for index, (frame, truth) in enumerate(zip(clip.frames, truths, strict=True)):
            found = segmenter(frame.load(), frame.camera)
            tally.add(found, truth, frame.camera)
            tracked = tracker.update(found, frame.camera, frame.T_world_camera)
            if truth.instances is not None:
                track_tally.add(boxes_of(truth.instances), {each.id: each.box for each in tracked.objects})
            if index in predicted:
                for forecast_tally, waiting in zip(forecasts, cues, strict=True):
                    forecast_tally.add(next(waiting), clip.frames, truths)
            on_frame()
    images = tally.scores()
    default, unaligned, *_ = [*(each.scores() for each in forecasts), None, None]
    return Scores(images, default, unaligned, track_tally.scores() if images.images_with_masks else None)


def _read_once(clip: Clip) -> tuple[Clip, Sequence[Truth]]:
    """The clip and its truth, with the latest few of each kept for the predictions that look back at them."""
    stored, indices = read_truth(clip), range(len(clip.frames))
    image = lru_cache(KEPT_FRAMES)(lambda n: clip.frames[n].load())
    frames = LazySequence(lambda n: replace(clip.frames[n], load=partial(image, n)), indices)
    return replace(clip, frames=frames), LazySequence(lru_cache(KEPT_FRAMES)(lambda n: stored[n]), indices)
