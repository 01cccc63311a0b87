"""Poses that jump while the images do not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whatwhere.recordings.check.pairs import STANDING_TURN, Matcher, Pair, Place, motion_sizes
from whatwhere.recordings.check.witnesses import Matches
from whatwhere.recordings.clip import Clip
from whatwhere.recordings.poses import inverted

SUDDEN = 5.0  # Times the usual step nearby.
NEARBY = 7  # Steps on either side.
LEAST_SHIFT = 0.01  # Metres.
MOST_TESTED = 24
LONGEST_RUN = 5  # Frames between a jump away and a jump back that are all named.
CONFIRMING = 2.0  # Times the allowed error.


@dataclass(frozen=True)
class Jumps:
    """What was found among the steps from one frame to the next."""

    outliers: list[Place]
    """Frames whose poses leave the path and come back."""
    breaks: list[Place]
    """Frames at which the path goes on from somewhere else."""
    share: float
    """Of all steps, estimated from those that were tested."""
    untested: int


def find_jumps(clips: Sequence[Clip], posed: Sequence[Place], matcher: Matcher) -> Jumps:
    """Find sudden steps in the poses, and keep those that the images contradict."""
    poses = np.array([clips[clip].frames[frame].T_world_camera for clip, frame in posed])
    starts = np.flatnonzero((np.diff(np.array(posed), axis=0) == (0, 1)).all(axis=1))
    if len(starts) < 3:
        return Jumps([], [], 0.0, 0)
    shifts, turns = motion_sizes(poses[starts], poses[starts + 1])
    suddenness = np.maximum(_suddenness(shifts, LEAST_SHIFT), _suddenness(turns, STANDING_TURN))
    sudden = [step for step in np.argsort(-suddenness, kind="stable") if suddenness[step] > SUDDEN]

    def matched(step: int) -> Pair | None:
        return next(matcher.ladder(posed[starts[step]], [posed[starts[step] + 1]]), None)

    def is_contradicted(step: int) -> bool:
        if (pair := matched(step)) is None:
            return False
        start, witness = starts[step], Matches([pair])
        error = witness.errors(inverted(poses[[start + 1]]) @ poses[[start]], 1.0)
        if error[0] > CONFIRMING * witness.allowed(1.0)[0]:
            return True
        # A jump along the way keeps every point on its line, but the points move no farther than usual.
        nearby = [each for each in range(max(step - 2, 0), min(step + 3, len(starts))) if suddenness[each] < SUDDEN]
        usual = max(nearby, key=lambda each: shifts[each], default=None)
        if usual is None or pair.object_size or shifts[step] < SUDDEN * max(shifts[usual], LEAST_SHIFT):
            return False
        other = matched(usual)
        same_clip = other is not None and other.places[0].clip == pair.places[0].clip
        return other is not None and same_clip and pair.travel < SUDDEN / 2 * other.travel

    tested = sudden[:MOST_TESTED]
    ends = sorted(starts[step] + 1 for step in tested if is_contradicted(step))
    share = len(ends) / max(len(tested), 1) * len(sudden) / len(starts)
    outliers: list[Place] = []
    breaks = []
    while ends:
        place = posed[end := ends.pop(0)]
        if ends and ends[0] - end <= LONGEST_RUN and posed[ends[0]].clip == place.clip:
            outliers += posed[end : ends.pop(0)]
        elif place.frame == 1:
            outliers.append(posed[end - 1])
        elif place.frame == len(clips[place.clip].frames) - 1:
            outliers.append(place)
        else:
            breaks.append(place)
    return Jumps(outliers, breaks, share, len(sudden) - len(tested))


def _suddenness(steps: np.ndarray, least: float) -> np.ndarray:
    """Each step over the median of those nearby."""
    windows = sliding_window_view(np.pad(steps, NEARBY, mode="symmetric"), 2 * NEARBY + 1)
    return steps / np.maximum(np.median(windows, axis=1), least)
