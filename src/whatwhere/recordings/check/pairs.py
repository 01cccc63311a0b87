"""A bounded sample of frame pairs at several spacings, with their matches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.check.matching import (
    FEWEST_MATCHES,
    NO_POINTS,
    STILL_PIXELS,
    Points,
    View,
    described,
    rigid_part,
    tracked,
    travel,
)
from whatwhere.recordings.clip import Clip, Frame
from whatwhere.recordings.poses import Matrices, inverted

SPACINGS = (1, 2, 4, 8, 16, 32, 64)
KEPT_SPACINGS = 4  # The widest that match, since they show the most.
START_PIXELS = 800_000  # Smaller images get more starting frames...
STARTS = (8, 32)  # ...within these bounds.
ENOUGH_TRACKS = 30
FAR_ENOUGH = 0.12  # Of the image's diagonal. Once points have moved so far, no wider spacing is tried.
STILL_SHARE = 0.15  # Of the points. The rest may lie on things that move before a standing camera.
STANDING_TURN = math.radians(1)
STANDING_SHIFT = 0.1  # Metres.


class Place(NamedTuple):
    """Where a frame is in a recording."""

    clip: int
    frame: int


@dataclass(frozen=True, eq=False)
class Pair:
    """Two frames of one clip and their matches, in the pixels of `cameras`."""

    places: tuple[Place, Place]
    cameras: tuple[Camera, Camera]
    points: Points
    still_share: float
    """Of all that was matched."""
    standing: bool
    """The poses and the images both say that the camera stood."""
    object_size: float
    """The diameter of the mask, or 0."""
    step_turn: float
    """The angle between the poses, for each frame between them. No convention changes it."""

    @property
    def travel(self) -> float:
        """How far the median point moves."""
        return float(np.median(travel(self.points)))


def is_posed(frame: Frame) -> bool:
    """Whether a frame has all that is checked."""
    return frame.camera is not None and frame.T_world_camera is not None


def spread(count: int, most: int) -> list[int]:
    """Up to `most` indices below `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def motion_sizes(first: Matrices, second: Matrices) -> tuple[np.ndarray, np.ndarray]:
    """The distance and the angle between poses."""
    motion = inverted(first) @ second
    cosine = (np.trace(motion[:, :3, :3], axis1=1, axis2=2) - 1) / 2
    return np.linalg.norm(motion[:, :3, 3], axis=1), np.arccos(cosine.clip(-1, 1))


def poses_stand(first: Frame, second: Frame) -> bool:
    """Whether two frames' poses differ by no more than a standing camera's may."""
    shift, turn = _motion_size(first, second)
    return shift < STANDING_SHIFT and turn < STANDING_TURN


def _motion_size(first: Frame, second: Frame) -> tuple[float, float]:
    shifts, turns = motion_sizes(np.array([first.T_world_camera]), np.array([second.T_world_camera]))
    return float(shifts[0]), float(turns[0])


class Matcher:
    """Matches frames of a recording, and keeps the last few that it loaded."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips = clips
        self._view: Callable[[Place], View] = lru_cache(64)(lambda place: View.of(self._frame(place)))

    def sample(self, posed: Sequence[Place]) -> list[Pair]:
        """Pairs that begin at frames spread over `posed`, and run towards the farther end of their clip."""
        count = int(np.clip(min(START_PIXELS // self._view(posed[0]).grey.size, len(posed) // 3), *STARTS))
        pairs: dict[frozenset[Place], Pair] = {}
        for index in spread(len(posed), count):
            start, rungs = posed[index], self._rungs(posed[index])
            found = list(self.ladder(start, rungs))
            if len(posed) <= count:  # A few photographs may come in any order, and are all loaded anyway.
                found += [pair for rung in rungs[len(found) :] for pair in self.ladder(start, [rung])]
            pairs |= {frozenset(pair.places): pair for pair in found[-KEPT_SPACINGS:]}
        return list(pairs.values())

    def ladder(self, start: Place, rungs: Sequence[Place]) -> Iterator[Pair]:
        """Match a frame to ever farther ones, until one fails."""
        first = last = self._view(start)
        # Tracks slide along a plain object's outline and highlights.
        tracks = first.corners() if first.mask is None else NO_POINTS
        for place in rungs:
            view = self._view(place)
            tracks, last = tracked(tracks, last, view), view
            pair = self._pair(start, place, tracks)
            if pair is None or len(tracks) < ENOUGH_TRACKS:
                other = self._pair(start, place, described(first, view))
                pair = other if pair is None or (other and len(other.points) > len(pair.points)) else pair
            if pair is None:
                return
            yield pair
            if pair.travel > FAR_ENOUGH * math.hypot(*view.grey.shape) and abs(place.frame - start.frame) > 2:
                return

    def _frame(self, place: Place) -> Frame:
        return self._clips[place.clip].frames[place.frame]

    def _rungs(self, start: Place) -> list[Place]:
        last = len(self._clips[start.clip].frames) - 1
        way = 1 if start.frame <= last / 2 else -1
        indices = dict.fromkeys(min(max(start.frame + way * spacing, 0), last) for spacing in SPACINGS)
        places = (Place(start.clip, index) for index in indices if index != start.frame)
        return [place for place in places if is_posed(self._frame(place))]

    def _pair(self, start: Place, end: Place, points: Points) -> Pair | None:
        if len(points) < FEWEST_MATCHES:
            return None
        first, second = self._view(start), self._view(end)
        still = travel(points) < STILL_PIXELS
        share = float(still.mean())
        frames = self._frame(start), self._frame(end)
        standing = share >= STILL_SHARE and poses_stand(*frames)
        # What is fixed to the camera, such as a gripper or a caption, says nothing of its motion.
        kept = points[still] if standing else rigid_part(points[~still])
        if not len(kept):
            kept = points[still] if share > 0.5 else rigid_part(points)
        if not len(kept):
            return None
        size = 0.0 if first.mask is None else 2 * math.sqrt(first.mask.sum() / math.pi)
        step_turn = _motion_size(*frames)[1] / abs(end.frame - start.frame)
        return Pair((start, end), (first.camera, second.camera), kept, share, standing, size, step_turn)
