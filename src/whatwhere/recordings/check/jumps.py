"""Poses that jump while the images do not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whatwhere.recordings.check.matching import STILL_PIXELS
from whatwhere.recordings.check.pairs import STANDING_SHIFT, STANDING_TURN, Matcher, Place, motion_sizes
from whatwhere.recordings.check.witnesses import Matches
from whatwhere.recordings.clip import Clip
from whatwhere.recordings.poses import inverted

SUDDEN = 5.0  # Times the usual step nearby.
SUDDEN_TURN = math.radians(8)  # A turn is also sudden if it is this much over twice the usual one.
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
    usual_shifts, usual_turns = _usual(shifts, LEAST_SHIFT), _usual(turns, STANDING_TURN)
    sudden_turns = np.minimum(SUDDEN * usual_turns, 2 * usual_turns + SUDDEN_TURN)
    suddenness = np.maximum(shifts / (SUDDEN * usual_shifts), turns / sudden_turns)
    sudden = [step for step in np.argsort(-suddenness, kind="stable") if suddenness[step] > 1]

    def measured(step: int) -> tuple[float, float, float]:
        """The error, the parallax and the allowance. NaN if the frames do not match."""
        start = starts[step]
        if (pair := next(matcher.ladder(posed[start], [posed[start + 1]]), None)) is None:
            return math.nan, math.nan, math.nan
        witness, motion = Matches([pair]), inverted(poses[[start + 1]]) @ poses[[start]]
        return witness.errors(motion, 1.0)[0], witness.parallax(motion)[0], witness.allowed(1.0)[0]

    def is_contradicted(step: int) -> bool:
        error, parallax, allowed = measured(step)
        if error > CONFIRMING * allowed or (parallax < STILL_PIXELS and shifts[step] > STANDING_SHIFT):
            return True
        # A jump along the way keeps every point on its line, but the points move no farther than usual.
        nearby = [
            each
            for each in range(max(step - 2, 0), min(step + 3, len(starts)))
            if SUDDEN * shifts[each] < shifts[step] and posed[starts[each]].clip == posed[starts[step]].clip
        ]
        if not nearby or math.isnan(error):
            return False
        usual = max(nearby, key=lambda each: shifts[each])
        usual_error, usual_parallax, _ = measured(usual)
        expected = (usual_parallax - CONFIRMING * usual_error) * shifts[step] / max(shifts[usual], LEAST_SHIFT)
        return expected > SUDDEN / 2 * max(parallax, allowed)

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


def _usual(steps: np.ndarray, least: float) -> np.ndarray:
    """The median of the steps near each."""
    windows = sliding_window_view(np.pad(steps, NEARBY, mode="symmetric"), 2 * NEARBY + 1)
    return np.maximum(np.median(windows, axis=1), least)
