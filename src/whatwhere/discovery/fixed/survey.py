"""A first look at a fixed camera's video: how large and how quick are its objects?"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from whatwhere.discovery.fixed.background import Background, Spans
from whatwhere.discovery.fixed.crowds import Sizes
from whatwhere.discovery.fixed.figures import Figures, find_figures
from whatwhere.discovery.fixed.visits import SPAN_LENGTH, long_clips, visit
from whatwhere.discovery.views import SIDE_MULTIPLE, Views, working_camera
from whatwhere.errors import WhatwhereError

MOST_PIXELS = 384 * 288
GOOD_AREA = 400.0  # Pixels of the usual object. Frames are shrunk until it has about this many.
GOOD_SPEED = 0.15  # Of the root of its area, a stride.
CROP_SIDES = (96, 192)
CROP_ROOM = 1.7  # Times the longer side of a large object.
LEAST_STEADY = 0.25  # Share of the frame.
VISITS = 4  # To find a stretch in which something moves.


@dataclass(frozen=True)
class FixedSurvey:
    views: Views
    sizes: Sizes
    crop: int
    """The side of the squares that the network learns from."""


def survey_fixed(views: Views, least_pixels: int) -> FixedSurvey:
    """`views` are at the largest working size. The result's have at least about `least_pixels`."""
    rng = np.random.default_rng(0)
    spans, figures = _lively_visit(views, rng)
    widest = max(min(views.length(clip) for clip in long_clips(views)) // (2 * SPAN_LENGTH), 1)
    stride = int(np.clip(GOOD_SPEED * math.sqrt(Sizes.of(figures).area) / _speed(spans, figures), 1, widest))
    if stride > 1:
        del spans
        views = replace(views, stride=stride)
        figures = _lively_visit(views, rng)[1]
    sizes, pixels = Sizes.of(figures), figures[0].numbers.size
    camera = working_camera(views.camera, round(max(pixels * GOOD_AREA / sizes.area, least_pixels)))
    zoom = camera.width / views.camera.width
    crop = np.clip(CROP_ROOM * zoom * _large_side(figures), *CROP_SIDES) // SIDE_MULTIPLE * SIDE_MULTIPLE
    side = int(min(crop, camera.width, camera.height))
    return FixedSurvey(replace(views, camera=camera), sizes.zoomed(zoom), side)


def _lively_visit(views: Views, rng: np.random.Generator) -> tuple[Spans, list[Figures]]:
    """A visit in which something moves, with the figures in the first frame of each span, and then in some others."""
    for _ in range(VISITS):
        spans = visit(views, rng)
        background = Background.of(spans)
        if background.support is None and background.steady.mean() < LEAST_STEADY:
            raise WhatwhereError(
                "Most of the picture keeps changing, so the camera does not seem to be still. "
                "For a camera that moves, give its poses and leave out --still-camera."
            )
        images = [span[at] for at in (0, spans.shape[1] // 2, -1) for span in spans]
        figures = [find_figures(background.change(image)) for image in images]
        if any(len(each.areas) > 1 for each in figures):
            return spans, figures
    raise WhatwhereError("Nothing moves in the frames that were sampled, and a still camera learns only what does.")


def _large_side(figures: list[Figures]) -> float:
    sides = [
        max(cv2.boundingRect((each.numbers == number).view(np.uint8))[2:])
        for each in figures
        for number in np.argsort(-each.areas)[: min(len(each.areas) - 1, 8)]
    ]
    return float(np.quantile(sides or [0], 0.8))


def _speed(spans: Spans, figures: list[Figures]) -> float:
    """Pixels a frame, of the figures that do not pause."""
    flow, speeds = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), []
    for span, found in zip(spans, figures, strict=False):
        first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in span[:2])
        speeds += np.linalg.norm(flow.calc(first, second, np.empty(0))[found.numbers > 0], axis=-1).tolist()
    return max(float(np.quantile(speeds or [0], 0.7)), 1e-3)
