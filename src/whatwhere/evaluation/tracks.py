"""Scores of boxes and of the ids that link them over frames."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Integer
from scipy.ndimage import find_objects
from scipy.optimize import linear_sum_assignment

from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.detection import box_iou
from whatwhere.evaluation.tally import ratio
from whatwhere.recordings.limits import check_frames

MATCH_IOU = 0.5

Boxes = Mapping[int, Sequence[float]]
"""One frame's boxes by id, each as left, top, width and height."""


@dataclass(frozen=True)
class TrackScores:
    """Boxes match at an IoU of one half or more. A score that has no boxes to count is None."""

    f1: float | None
    """Of boxes matched one to one in each frame, whatever their ids."""
    precision: float | None
    recall: float | None
    idf1: float | None
    """The F1 when each true id may match only one found id throughout (Ristani et al., 2016)."""
    true_boxes: int
    found_boxes: int
    true_ids: int
    found_ids: int


class TrackTally:
    """Gathers `TrackScores` from frames given in order, clip by clip."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._overlaps: Counter[tuple[int, int]] = Counter()
        self._true_ids: set[int] = set()
        self._found_ids: set[int] = set()

    def begin_clip(self) -> None:
        """Ids from here on have nothing to do with those before."""
        self._counts = self._totals()
        self._overlaps, self._true_ids, self._found_ids = Counter(), set(), set()

    def add(self, true: Boxes, found: Boxes) -> None:
        """Score one frame."""
        pairs = Counter((a, b) for a in true for b in found if box_iou(true[a], found[b]) >= MATCH_IOU)
        self._counts.update(true=len(true), found=len(found), matched=_best_total(pairs))
        self._overlaps.update(pairs)
        self._true_ids.update(true)
        self._found_ids.update(found)

    def scores(self) -> TrackScores:
        """The scores of the frames so far."""
        counts = self._totals()
        both = counts["true"] + counts["found"]
        return TrackScores(
            f1=ratio(2 * counts["matched"], both),
            precision=ratio(counts["matched"], counts["found"]),
            recall=ratio(counts["matched"], counts["true"]),
            idf1=ratio(2 * counts["identified"], both),
            true_boxes=counts["true"],
            found_boxes=counts["found"],
            true_ids=counts["true_ids"],
            found_ids=counts["found_ids"],
        )

    def _totals(self) -> Counter[str]:
        ids = Counter(true_ids=len(self._true_ids), found_ids=len(self._found_ids))
        return self._counts + ids + Counter(identified=_best_total(self._overlaps))


def score_tracks(true: Sequence[Boxes], found: Sequence[Boxes]) -> TrackScores:
    """Score one clip. Each argument has an `{id: (x, y, w, h)}` for every frame."""
    if len(true) != len(found):
        raise WhatwhereError(f"There are true boxes for {len(true)} frames, but found ones for {len(found)}.")
    tally = TrackTally()
    for frame in zip(true, found, strict=True):
        tally.add(*frame)
    return tally.scores()


def boxes_of(masks: Integer[np.ndarray, "h w"]) -> dict[int, tuple[int, int, int, int]]:
    """The box round each id but 0."""
    places = ((number, place) for number, place in enumerate(find_objects(masks), 1) if place)
    return {number: (x.start, y.start, x.stop - x.start, y.stop - y.start) for number, (y, x) in places}


def read_mot(path: str | Path, frames: int | None = None, *, origin: int = 1) -> list[dict[int, tuple[float, ...]]]:
    """The boxes in MOTChallenge text, with its frame 1 at index 0, for `frames` frames or up to the last that has any.

    The format calls the top-left pixel (1, 1); pass `origin=0` for a file that does not. Rows whose seventh value is
    0 are left out, since that is how ground truth marks boxes to ignore.
    """
    try:
        lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise WhatwhereError(f"Cannot read {path}: {error.strerror}.") from error
    boxes: dict[int, dict[int, tuple[float, ...]]] = {}
    for number, line in enumerate(lines, 1):
        if not (words := line.replace(",", " ").replace(";", " ").split()):
            continue
        try:
            frame, track, x, y, w, h, *flag = values = [float(word) for word in words[:7]]
            if not (all(map(math.isfinite, values)) and frame >= 1 and frame.is_integer() and track.is_integer()):
                raise ValueError
        except ValueError:
            raise WhatwhereError(
                f"{path}, line {number}: expected a frame from 1, an id, left, top, width and height."
            ) from None
        if flag == [0]:
            continue
        if int(track) in boxes.setdefault(int(frame), {}):
            raise WhatwhereError(f"{path}, line {number}: frame {frame:.0f} has the id {track:.0f} twice.")
        boxes[int(frame)][int(track)] = (x - origin, y - origin, w, h)
    frames = max(boxes, default=0) if frames is None else frames
    check_frames(frames, Path(path))
    return [boxes.get(frame, {}) for frame in range(1, frames + 1)]


def _best_total(weights: Mapping[tuple[int, int], int]) -> int:
    """The greatest sum of weights over pairs that share neither their first id nor their second."""
    if not weights:
        return 0
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in zip(*weights, strict=True))
    table = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    table[rows, columns] = list(weights.values())
    return int(table[linear_sum_assignment(table, maximize=True)].sum())
