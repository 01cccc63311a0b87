"""One frame of a clip, with what a model makes of it and the truth beside that."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from whatwhere.discovery.predictor import Forecast, Predictor
from whatwhere.discovery.segmentation import Segmentation
from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.single_images import true_positions
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Clip
from whatwhere.recordings.truth import Truth, read_truth
from whatwhere.report.pictures import Picture


@dataclass(frozen=True, eq=False)
class Scene:
    """What the demo shows of a clip."""

    image: Picture
    camera: Camera
    found: Segmentation
    """From the image alone."""
    depth: Float[np.ndarray, "h w"]
    truth: Truth
    true_positions: dict[int, Float[np.ndarray, "3"]]
    forecast: Forecast
    following: Picture


def study_scene(predictor: Predictor, clip: Clip) -> Scene:
    """Segment the clip's middle frame and predict the one after it."""
    middle = (len(clip.frames) - 1) // 2
    frame, truth = clip.frames[middle], read_truth(clip)[middle]
    if frame.camera is None:
        raise WhatwhereError(f"Frame {frame.name} has no camera, so its positions cannot be drawn.")
    (cue,) = predictor.cues(clip, [middle + 1])
    found = predictor.segmenter(image := frame.load(), frame.camera)
    assert found.depth is not None  # A predictor refuses a model without.
    return Scene(
        image=image,
        camera=frame.camera,
        found=found,
        depth=found.depth,
        truth=truth,
        true_positions=true_positions(truth, frame.camera),
        forecast=predictor.forecast(cue.seen, cue.T_world_next, ahead=cue.ahead),
        following=clip.frames[middle + 1].load(),
    )
