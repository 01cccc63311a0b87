"""Scores of a predictor: its next frames, and how fast it says that objects turn."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from whatwhere.discovery.predictor import Cue, Forecast, Predictor
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.evaluation.tally import Mean, ratio
from whatwhere.recordings.recording import Clip, Frame, Recording
from whatwhere.recordings.truth import Truth


@dataclass(frozen=True)
class PredictionScores:
    """Scores over predicted frames. Errors are mean squared, on colours from 0 to 1."""

    frames: int
    error: float | None
    copy_error: float | None
    """The error of taking the last frame for the next."""
    error_ratio: float | None
    object_error: float | None
    """On the pixels of the next frame's true objects."""
    still_object_error: float | None
    """The same with every object's motion set to zero."""
    object_error_ratio: float | None
    yaw_rate_error_degrees: float | None
    """Mean absolute, per frame, on the objects that were found with an IoU over 0.5."""
    zero_yaw_rate_error_degrees: float | None
    """The error of assuming that the same objects do not turn."""


def spread_targets(recording: Recording, limit: int) -> list[tuple[Clip, list[int]]]:
    """At most `limit` frames that can be predicted, evenly spread over the clips that have poses."""
    targets = [
        (number, index)
        for number, clip in enumerate(recording.clips)
        if all(frame.T_world_camera is not None for frame in clip.frames)
        for index in range(2, len(clip.frames))
    ]
    chosen = defaultdict(list)
    for choice in np.linspace(0, len(targets) - 1, min(limit, len(targets))).round().astype(int):
        number, index = targets[choice]
        chosen[number].append(index)
    return [(recording.clips[number], indices) for number, indices in chosen.items()]


class PredictionTally:
    """Gathers one predictor's `PredictionScores`."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._means: dict[str, Mean] = defaultdict(Mean)

    def add(self, cue: Cue, frames: Sequence[Frame], truths: Sequence[Truth]) -> None:
        """Predict one of a clip's frames, and score that."""
        means, forecast = self._means, self.predictor.forecast(cue.seen, cue.T_world_next, ahead=cue.ahead)
        actual, instances = frames[cue.index].load(), truths[cue.index].instances
        means["error"].add(_mean_error(forecast.image, actual))
        means["copy"].add(_mean_error(frames[cue.index - 1].load(), actual))
        if instances is not None and (area := int(np.count_nonzero(on_objects := instances > 0))):
            still = self.predictor.forecast(cue.seen.still(), cue.T_world_next, ahead=cue.ahead)
            means["object"].add(_mean_error(forecast.image, actual, on_objects), area)
            means["still"].add(_mean_error(still.image, actual, on_objects), area)
        for found, true in _yaw_rates(cue, forecast, truths[cue.earlier], truths[cue.index - 1]):
            means["yaw"].add(abs(found - true))
            means["no_yaw"].add(abs(true))

    def scores(self) -> PredictionScores:
        """The scores of the frames so far."""
        means = self._means
        return PredictionScores(
            frames=round(means["error"].weight),
            error=means["error"].value,
            copy_error=means["copy"].value,
            error_ratio=ratio(means["error"].value, means["copy"].value),
            object_error=means["object"].value,
            still_object_error=means["still"].value,
            object_error_ratio=ratio(means["object"].value, means["still"].value),
            yaw_rate_error_degrees=means["yaw"].value,
            zero_yaw_rate_error_degrees=means["no_yaw"].value,
        )


def _mean_error(first: np.ndarray, second: np.ndarray, where: np.ndarray | None = None) -> float:
    """The mean squared difference of two images' colours, from 0 to 1, over all pixels or those `where` is true."""
    total = cv2.norm(first, second, cv2.NORM_L2SQR, None if where is None else where.view(np.uint8))
    return total / 255**2 / (first.size if where is None else 3 * int(np.count_nonzero(where)))


def _yaw_rates(cue: Cue, forecast: Forecast, earlier: Truth, current: Truth) -> list[tuple[float, float]]:
    """The found and the true yaw rate of each detected object, in degrees per frame."""
    if current.instances is None:
        return []
    before, now = ({each.id: each.T_world_object[:3, :3] for each in truth.objects} for truth in (earlier, current))
    detected = score_masks(current.instances, forecast.segmentation.masks).detected
    frames = cue.index - 1 - cue.earlier
    rates = []
    for true_id in detected.keys() & before.keys() & now.keys():
        found = forecast.objects[detected[true_id] - 1].yaw_rate * cue.seen.elapsed
        true = Rotation.from_matrix(now[true_id] @ before[true_id].T).as_rotvec() @ cue.seen.up
        rates.append((math.degrees(found) / frames, math.degrees(true) / frames))
    return rates
