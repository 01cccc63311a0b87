"""Lessons from a fixed camera: squares cut round the figures that are one object each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import cv2
import numpy as np
import torch
from jaxtyping import UInt8

from whatwhere.discovery.fast.cutouts import SIDE, portrait
from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.teacher import guides
from whatwhere.discovery.fixed.background import Background
from whatwhere.discovery.fixed.crowds import links, singles
from whatwhere.discovery.fixed.figures import DISC, Figures, find_figures
from whatwhere.discovery.fixed.survey import FixedSurvey
from whatwhere.discovery.fixed.visits import visit
from whatwhere.geometry.camera import Camera

MOST_CROPS = 4  # Round figures, in one frame. One more is cut anywhere.
MOST_MISTAKES = 3  # Places in a frame where the network sees an object that is none. Each gets a square.
MISTAKE_ODDS = -1.5
MISTAKE_STRIDES = 16
ASIDE = (
    0.08,
    0.2,
)  # Shares of its side by which a square may be off centre, down and across. Pasted objects then meet.
PAIR_STRIDES = 6  # Between two portraits of an object, at most.
LEAST_BACKGROUND = 0.1  # Weight of background that has changed.
CROP_VIEW = 1.0  # Radians. It only shapes the warps that vary the lessons.
MOST_NUMBERS = 200


class FixedTeacher:
    """Visits random stretches of the recording, one after another."""

    def __init__(self, survey: FixedSurvey, seed: int) -> None:
        self.survey, self.seed = survey, seed
        self.camera = Camera.from_fov(survey.crop, survey.crop, CROP_VIEW)
        self.size = survey.views.recording.frame_count // survey.views.stride
        self._network: FastNetwork | None = None
        self._lessons: Iterator[Lesson] | None = None

    def teach(self, first: int, count: int, network: FastNetwork | None) -> list[Lesson]:
        """The next lessons. `first` is their number, from which a resumed run draws other visits."""
        self._network = network
        self._lessons = self._lessons or self._all_lessons(np.random.default_rng([self.seed, first]))
        return list(islice(self._lessons, count))

    def _all_lessons(self, rng: np.random.Generator) -> Iterator[Lesson]:
        for _ in count():
            spans = visit(self.survey.views, rng)
            background = Background.of(spans)
            for span in rng.permutation(len(spans)):
                with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                    figures = list(pool.map(find_figures, pool.map(background.change, spans[span])))
                yield from self._from_span(spans[span].copy(), figures, rng)
            del spans, background

    def _from_span(
        self, images: UInt8[np.ndarray, "n h w 3"], figures: list[Figures], rng: np.random.Generator
    ) -> Iterator[Lesson]:
        single = singles(figures, self.survey.sizes)
        for at in range(int(rng.integers(2)), len(images), 2):  # The next frame adds little.
            found = figures[at]
            for number in rng.permutation(np.flatnonzero(single[at]))[:MOST_CROPS]:
                pair = _pair(images, figures, single, at, number, int(rng.integers(1, PAIR_STRIDES + 1)))
                yield self._cut(images[at], found, single[at], np.argwhere(found.numbers == number).mean(0), pair, rng)
            mistakes = self._mistakes(images[at], found, rng) if at % MISTAKE_STRIDES < 2 else []
            for middle in (rng.random(2) * found.numbers.shape, *mistakes):
                yield self._cut(images[at], found, single[at], middle, [], rng)

    def _mistakes(self, image: np.ndarray, figures: Figures, rng: np.random.Generator) -> list[np.ndarray]:
        """Squares cut at random seldom hold the one parked car that looks like an object."""
        if self._network is None:
            return []
        (guide,) = guides(image[None], self._network, self.survey.views.camera)
        clear = cv2.dilate((figures.numbers > 0).view(np.uint8), DISC, iterations=4) == 0
        places = np.argwhere(clear & (guide.object_odds > MISTAKE_ODDS) & (figures.doubt < 0.5))
        return list(rng.permutation(places)[:MOST_MISTAKES])

    def _cut(
        self,
        image: np.ndarray,
        figures: Figures,
        single: np.ndarray,
        middle: np.ndarray,
        pair: list[np.ndarray],
        rng: np.random.Generator,
    ) -> Lesson:
        side, shape = self.survey.crop, np.array(figures.numbers.shape)
        top, left = np.clip(middle + side * (rng.uniform(-1, 1, 2) * ASIDE - 0.5), 0, shape - side).astype(int)
        square = np.s_[top : top + side, left : left + side]
        numbers = figures.numbers[square]
        shown = single & (np.bincount(numbers.ravel(), minlength=len(single)) > 0)
        masks = np.minimum(shown * shown.cumsum(), MOST_NUMBERS).astype(np.uint8)[numbers]
        weight = np.where(masks > 0, 1, np.maximum(1 - figures.doubt[square], LEAST_BACKGROUND))
        weight[(cv2.dilate(masks, DISC) > 0) & (masks == 0)] = 0.5
        weight[(cv2.dilate(((numbers > 0) & (masks == 0)).view(np.uint8), DISC) > 0) & (masks == 0)] = 0
        # Of two objects that are pasted together, the one that reaches lower in the picture is in front.
        feet = np.zeros(MOST_NUMBERS + 1)
        feet[masks[masks > 0]] = np.nonzero(masks)[0]
        return Lesson(
            image=image[square],
            masks=masks,
            mask_weight=(255 * weight).astype(np.uint8),
            log_depth=(-feet[masks] / side).astype(np.float16),
            depth_weight=np.zeros_like(masks),
            pairs=np.array(pair, np.uint8).reshape(-1, 2, SIDE, SIDE, 4),
            turns=np.zeros(len(pair) // 2, np.float32),
        )


def _pair(
    images: np.ndarray, figures: list[Figures], single: list[np.ndarray], at: int, number: int, strides: int
) -> list[np.ndarray]:
    """Portraits of a figure now and up to `strides` later, as far as it can be followed; none if it cannot."""
    later, same = at, number
    while later < min(at + strides, len(images) - 1):
        following = np.flatnonzero(links(figures[later], figures[later + 1])[same])
        if len(following) != 1 or not single[later + 1][following[0]]:
            break
        later, same = later + 1, following[0]
    if later == at:
        return []
    return [portrait(images[when], figures[when].numbers == which) for when, which in ((at, number), (later, same))]
