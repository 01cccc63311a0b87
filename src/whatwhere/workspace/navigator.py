"""Moves within the caller's limits that keep clear of the support and of everything on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.limits import Limits, Poses
from whatwhere.recognition.listed_moves import ListedMoves, same_view
from whatwhere.recognition.moves import FreeMoves
from whatwhere.recognition.orbit import Orbit
from whatwhere.workspace.interest import Focus
from whatwhere.workspace.mapper import Mapper

CLEARANCE = 0.08  # From the support and from a known object's box, in usual ranges. Twice that from an unknown one.
UNSEEN_HEIGHT = 0.45  # Above the support, in usual ranges, for views chosen while things may still be unseen.
SAMPLED, REFINEMENTS = 64, 1
RANGE_SPREAD = 1.3
STEP_COST = 0.12  # A view that is several bounded steps away is worth this share less for each.
KEPT_GAIN = 0.4  # A view on the way to which the camera is, stays its aim while it keeps this share of its worth.
FIRST_ARC = math.radians(35)  # Round the scene, for the views that find the support.
FORBIDDEN = -1e3

Gains = Callable[[Poses, Focus], Float[np.ndarray, " n"]]


@dataclass(frozen=True, eq=False)
class Course:
    """A view worth having, and the next pose on the way."""

    focus: Focus
    target: Pose
    step: Pose
    gain: float


class Navigator:
    """One decision, from the last of `views`."""

    def __init__(self, mapper: Mapper, limits: Limits, camera: Camera, views: Poses, rng: np.random.Generator) -> None:
        self._mapper, self._camera, self._views, self._rng = mapper, camera, views, rng
        self._pose, self._plane = views[-1], mapper.ground.plane
        self._margin = CLEARANCE * mapper.usual_range
        things = [thing for thing in mapper.things if thing.presence > 0]
        self._boxes = np.reshape([thing.box(self._plane)[0] for thing in things], (-1, 4, 4))
        self._sizes = np.reshape([thing.box(self._plane)[1] for thing in things], (-1, 1, 3))
        self._margins = self._margin * np.reshape([1 if thing.name else 2 for thing in things], (-1, 1))
        self._slack = min(float(self._room(self._pose[None, :3, 3])[0]), 0.0)  # It may begin too near.
        up = limits.up if limits.up is not None or self._plane is None else self._plane.normal
        self._limits = replace(limits, up=up, allowed=lambda T: self._is_clear(T) and limits.allows(T))

    def best(self, foci: Sequence[Focus], gains: Gains, height: float) -> Course | None:
        """The view of greatest worth that faces one of the foci, and is `height` usual ranges over the support."""
        courses = []
        for focus in foci:

            def worth(views: Poses, focus: Focus = focus) -> np.ndarray:
                usable, result = self._usable(views[:, :3, 3], height), np.full(len(views), FORBIDDEN)
                if usable.any():
                    result[usable] = gains(views[usable], focus) / self._cost(views[usable])
                return result

            move = self._moves(focus).best(lambda views: -worth(views), SAMPLED, REFINEMENTS, [], may_stay=False)
            if move is not None and (found := float(worth(move.target[None])[0])) > FORBIDDEN:
                courses.append((found, Course(focus, move.target, move.step, found * self._cost(move.target[None])[0])))
        return max(courses, key=lambda entry: entry[0])[1] if courses else None

    def continued(self, course: Course | None, gains: Gains) -> Course | None:
        """The next step of a course that is unfinished and still worth while. Choosing afresh would dither."""
        if course is None or np.array_equal(course.step, course.target):
            return None
        if not same_view(course.step[None], self._pose, course.focus.distance).any():
            return None
        moves = self._moves(course.focus)
        if not moves.permits(course.target) or gains(course.target[None], course.focus)[0] < KEPT_GAIN * course.gain:
            return None
        step = moves.toward(course.target)
        return None if step is None else replace(course, step=step)

    def toward(self, goal: Pose, focus: Focus) -> Pose | None:
        """The next pose on the way to a goal, or to the permitted view nearest to it. None if none is nearer."""
        return self._moves(focus).toward(goal)

    def permits(self, goal: Pose, focus: Focus) -> bool:
        return self._moves(focus).permits(goal)

    def opening(self, views: Poses, focus: Focus) -> Float[np.ndarray, " n"]:
        """Gains while the support is unknown: a little way round from the views so far, and not downwards."""
        bearings, before = unit(views[:, :3, 3] - focus.point), unit(self._views[:, :3, 3] - focus.point)
        arcs = np.arccos((bearings @ before.T).max(axis=1).clip(-1, 1))
        return np.exp(-(((arcs - FIRST_ARC) / (FIRST_ARC / 2)) ** 2))

    def _moves(self, focus: Focus) -> FreeMoves | ListedMoves:
        orbit = Orbit(np.asarray(focus.point, np.float64), self._pose)
        if self._limits.views is None:
            return FreeMoves(self._limits, orbit, focus.distance, self._rng, RANGE_SPREAD)
        return ListedMoves(self._limits, orbit, self._camera, self._rng, self._views)

    def _room(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        """By how much each position is clearer than it must be."""
        local = (positions - self._boxes[:, None, :3, 3]) @ self._boxes[:, :3, :3]
        outside = np.maximum(np.abs(local) - self._sizes / 2, 0)
        room = (np.sqrt(np.vecdot(outside, outside)) - self._margins).min(axis=0, initial=np.inf)
        return room if self._plane is None else np.minimum(room, self._plane.heights(positions) - self._margin)

    def _is_clear(self, T_world_camera: Pose) -> bool:
        return self._limits.views is not None or bool(self._room(T_world_camera[None, :3, 3])[0] >= self._slack)

    def _usable(self, positions: Float[np.ndarray, "n 3"], height: float) -> Bool[np.ndarray, " n"]:
        if self._limits.views is not None:  # The caller vouches for those.
            return np.ones(len(positions), bool)
        if self._plane is None:
            up = -self._views[0, :3, 1] if self._limits.up is None else np.asarray(self._limits.up)
            high = (positions - self._views[0, :3, 3]) @ up >= 0
        else:
            high = self._plane.heights(positions) >= height * self._mapper.usual_range
        return np.asarray(high & (self._room(positions) >= 0))

    def _cost(self, views: Poses) -> Float[np.ndarray, " n"]:
        steps = np.linalg.norm(views[:, :3, 3] - self._pose[:3, 3], axis=1) / (self._limits.max_step or math.inf)
        return np.asarray(1 + STEP_COST * steps)
