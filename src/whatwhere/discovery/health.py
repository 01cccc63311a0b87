"""Has training worked? A check that needs no ground truth."""

import math
import time
from dataclasses import dataclass
from functools import partial
from itertools import islice

import cv2
import numpy as np
from jaxtyping import UInt8

from whatwhere.discovery.predictor import Forecast, Predictor
from whatwhere.discovery.segmentation import Segmentation
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.discovery.views import Views
from whatwhere.recordings.recording import Frame

MOST_TRIALS = 32
NO_GAIN = 0.9  # A prediction with this share of the error of copying has learned nothing.
CLEAR_GAIN = 0.25  # One this good vouches for its depth even if that is flat, as over a table top.
FLAT_DEPTH = 0.03
SWAMPED = 0.9  # With this share of the pixels called objects, there is no background left to tell them from.
FEW_OBJECTS = 0.1  # Per image.
MANY_BODIES = 1.0  # Per frame: more than the search's false alarms, so things do move.
BODIES_FIGURE = "bodies a frame"  # As the fast learner logs it.
SQUARES = np.square(np.arange(256, dtype=np.float32) / 255)


@dataclass(frozen=True, eq=False)
class Trial:
    """What a model finds in a frame and, if it knows depth, what it predicts of the frame that followed."""

    current: UInt8[np.ndarray, "h w 3"]
    found: Segmentation
    forecast: Forecast | None = None
    following: UInt8[np.ndarray, "h w 3"] | None = None


@dataclass(frozen=True)
class Health:
    """Signs of learning on frames of the training recording."""

    objects_per_image: float
    object_share: float
    """Of all pixels."""
    depth_spread: float | None
    """From an image's 10th to its 90th percentile of depth, over its median. None for a model without depth."""
    error_ratio: float | None
    """The mean squared error of the predicted next frame, over that of copying the last. Likewise."""
    searched_bodies: float = 0.0
    """Moving bodies a frame that the recipe's search last found; 0 if it has no search."""

    @property
    def failures(self) -> tuple[str, ...]:
        """Why the model should not be trusted; empty if it looks sound."""
        findings = {}
        if self.depth_spread is not None and self.error_ratio is not None:
            if not (math.isfinite(self.depth_spread) and math.isfinite(self.error_ratio)):
                return ("The network's outputs are not finite.",)
            findings = {
                f"Its next frames have {self.error_ratio:.0%} of the error of copying the last frame.": (
                    self.error_ratio > NO_GAIN
                ),
                f"Its depth is flat: it varies by {self.depth_spread:.1%} within an image.": (
                    self.depth_spread < FLAT_DEPTH and self.error_ratio > CLEAR_GAIN
                ),
            }
        findings |= {
            f"Its masks have collapsed: {self.object_share:.0%} of all pixels are called objects.": (
                self.object_share > SWAMPED
            ),
            f"It finds almost no objects, although about {self.searched_bodies:.1f} bodies move in each frame.": (
                self.objects_per_image < FEW_OBJECTS and self.searched_bodies >= MANY_BODIES
            ),
        }
        return tuple(finding for finding, holds in findings.items() if holds)

    @property
    def notices(self) -> tuple[str, ...]:
        """What is worth knowing but need not be wrong."""
        notices = {
            "The camera does not travel, so the model gives masks but no depth or positions.": self.depth_spread
            is None,
            "The model finds almost no objects. That is right if nothing moves in the recording; else train longer.": (
                self.objects_per_image < FEW_OBJECTS and self.searched_bodies < MANY_BODIES
            ),
        }
        return tuple(notice for notice, holds in notices.items() if holds)


def run_trials(segmenter: Segmenter, views: Views, *, seconds: float, seed: int = 0) -> list[Trial]:
    """Try randomly drawn frames for about `seconds`, and at least one."""
    deadline, trials = time.monotonic() + seconds, []
    for clip, middle in islice(views.shuffled(np.random.default_rng(seed), views.stride), MOST_TRIALS):
        image = views.image(clip, middle)
        still = segmenter.config.still_camera
        trials.append(Trial(image, segmenter(image)) if still else _predicted(segmenter, views, clip, middle))
        if time.monotonic() > deadline:
            break
    return trials


def _predicted(segmenter: Segmenter, views: Views, clip: int, middle: int) -> Trial:
    predictor = Predictor(segmenter, align=False)  # Aligning would hide the network's own faults.
    times, stride = views.times(clip), views.stride
    previous, current, following = (
        Frame(str(i), partial(views.image, clip, i), views.camera, views.pose(clip, i), float(times[i]))
        for i in (middle - stride, middle, middle + stride)
    )
    seen = predictor.observe(previous, current, up=views.up(clip))
    ahead = float(times[middle + stride] - times[middle])
    forecast = predictor.forecast(seen, views.pose(clip, middle + stride), ahead=ahead)
    return Trial(current.load(), forecast.segmentation, forecast, following.load())


def check_health(trials: list[Trial], history: list[dict[str, float]]) -> Health:
    """Sum up trials, beside what the learner logged last."""
    spreads, predicted, copied = [], 0.0, 0.0
    for trial in trials:
        if trial.forecast is not None and trial.following is not None and trial.found.depth is not None:
            near, median, far = np.percentile(trial.found.depth, (10, 50, 90))
            spreads.append((far - near) / median)
            predicted += squared_error(trial.forecast.image, trial.following).mean()
            copied += squared_error(trial.current, trial.following).mean()
    return Health(
        objects_per_image=float(np.mean([len(trial.found.objects) for trial in trials])),
        object_share=float(np.mean([trial.found.masks > 0 for trial in trials])),
        depth_spread=float(np.mean(spreads)) if spreads else None,
        error_ratio=float(predicted / max(copied, 1 / 255**2)) if spreads else None,
        searched_bodies=history[-1].get(BODIES_FIGURE, 0.0) if history else 0.0,
    )


def squared_error(first: UInt8[np.ndarray, "h w 3"], second: UInt8[np.ndarray, "h w 3"]) -> np.ndarray:
    """Each pixel's mean squared difference over its colours, which range from 0 to 1."""
    squares = cv2.LUT(cv2.absdiff(first, second), SQUARES)
    return np.asarray((squares[..., 0] + squares[..., 1] + squares[..., 2]) / 3)  # NumPy's mean is slow on short axes.
