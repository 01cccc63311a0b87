"""The moves of a camera that can take only listed poses."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import turn_between, unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.framing import in_view
from whatwhere.recognition.limits import Limits, Poses
from whatwhere.recognition.moves import LEAST_PROGRESS, NEIGHBOURS, Move, Score
from whatwhere.recognition.orbit import Orbit

SAME_VIEW = math.radians(2)  # Of turn, and of shift over the range: more than a robot's error, less than a new view.
WIDEST_HOP = math.radians(120)  # Round the object, for a bounded step. Its straight line stays at half the range.
UNREACHED, START = -2, -1


class ListedMoves:
    """One decision, from one pose. `seen` are the poses looked from or asked for so far."""

    def __init__(self, limits: Limits, orbit: Orbit, camera: Camera, rng: np.random.Generator, seen: Poses) -> None:
        self.limits, self.orbit, self.camera, self.rng, self.seen = limits, orbit, camera, rng, seen
        self.views: Poses = np.asarray(limits.views)
        self._open = limits.contain(self.views[:, :3, 3], orbit.focus)
        self._allowed: set[int] = set()
        self._before = self._routes()

    def permits(self, T_world_camera: Pose) -> bool:
        """Whether a listed view that the camera may take is about this one."""
        same = same_view(self.views, T_world_camera, self.orbit.range) & self._open
        return any(map(self.limits.allows, self.views[same]))

    def best(self, score: Score, count: int, rounds: int, extra: Sequence[Pose], *, may_stay: bool) -> Move | None:
        """The lowest-scoring view not yet seen, among a sample if there are many, and those nearest to `extra`.

        With `may_stay`, every view competes, seen or not, and so does staying put.
        """
        fresh = np.ones(len(self.views), bool) if may_stay else self._unseen()
        here = same_view(self.views, self.orbit.pose, self.orbit.range) & self._nearest_to(self.orbit.pose)
        fresh &= ~here
        in_sight = in_view(self.orbit.focus[None], self.views, self.camera)[:, 0]
        liked = np.any([self._nearest_to(pose) for pose in extra], axis=0) if extra else np.zeros_like(fresh)
        stay = Move(self.orbit.pose, self.orbit.pose, stays=True) if may_stay else None
        while len(left := self.rng.permutation(np.flatnonzero(fresh & (self._before != UNREACHED)))):
            left = left[in_sight[left]] if in_sight[left].any() else left
            batch = left[np.argsort(~liked[left], kind="stable")][: count + rounds * NEIGHBOURS]
            scores = score(np.concatenate([self.views[batch], self.orbit.pose[None]]))
            for at in np.argsort(scores[:-1], kind="stable"):
                if (step := self._step(batch[at])) is not None:
                    return stay if stay and scores[-1] < scores[at] else Move(self.views[batch[at]], step)
            fresh[batch] = False
        return None

    def toward(self, T_world_goal: Pose) -> Pose | None:
        """The next view on the way to the one nearest to a goal. None if the camera is there, or as near."""
        goal = Orbit(self.orbit.focus, T_world_goal)
        gaps, least = goal.gaps(self.views), goal.gaps(self.orbit.pose) - LEAST_PROGRESS
        for index in np.argsort(gaps)[: np.count_nonzero(gaps < least)]:
            if (step := self._step(index)) is not None:
                return step
        return None

    def _nearest_to(self, pose: Pose) -> Bool[np.ndarray, "n"]:
        apart = _apart(self.views, pose, self.orbit.range)
        return apart <= apart.min(initial=math.inf)

    def _unseen(self) -> Bool[np.ndarray, "n"]:
        apart = _apart(self.views[:, None], self.seen, self.orbit.range)
        return ~(apart <= np.minimum(apart.min(axis=0, initial=math.inf), SAME_VIEW)).any(axis=1)

    def _step(self, index: int) -> Pose | None:
        """The first view of a route whose every view is allowed. Routes are found again round any that is not."""
        while self._before[index] != UNREACHED:
            route = [index]
            while self._before[route[-1]] != START:
                route.append(self._before[route[-1]])
            for hop in route:
                if hop not in self._allowed and not self.limits.allows(self.views[hop]):
                    self._open[hop] = False
                    self._before = self._routes()
                    break
                self._allowed.add(hop)
            else:
                return self.views[route[-1]]
        return None

    def _routes(self) -> Int[np.ndarray, "n"]:
        """For each view, the one before it on a route of fewest moves."""
        limits, views = self.limits, self.views
        if not limits.bounds_steps:
            return np.where(self._open, START, UNREACHED)
        positions, axes = views[:, :3, 3] - self.orbit.focus, views[:, :3, :3].reshape(-1, 9)
        directions, squares = unit(positions), (positions**2).sum(axis=1)
        first = limits.in_one_step(self.orbit.pose, views) & (directions @ -self.orbit.forward >= math.cos(WIDEST_HOP))
        before = np.where(first & self._open, START, UNREACHED)
        frontier = np.flatnonzero(before == START)
        while len(frontier) and len(rest := np.flatnonzero(self._open & (before == UNREACHED))):
            near = directions[frontier] @ directions[rest].T >= math.cos(WIDEST_HOP)
            if limits.max_step is not None:
                shifts = squares[frontier, None] + squares[rest] - 2 * positions[frontier] @ positions[rest].T
                near &= shifts <= limits.max_step**2
            if limits.max_turn is not None and limits.max_turn < math.pi:
                near &= axes[frontier] @ axes[rest].T >= 1 + 2 * math.cos(limits.max_turn)
            found = near.any(axis=0)
            before[rest[found]] = frontier[near.argmax(axis=0)[found]]
            frontier = rest[found]
        return before


def same_view(views: Poses, pose: Pose, distance: float) -> Bool[np.ndarray, "n"]:
    """Which views would show what `pose` does, of an object at about `distance`."""
    return _apart(views, pose, distance) <= SAME_VIEW


def _apart(a: np.ndarray, b: np.ndarray, distance: float) -> np.ndarray:
    return np.maximum(turn_between(a, b), np.linalg.norm(a[..., :3, 3] - b[..., :3, 3], axis=-1) / distance)
