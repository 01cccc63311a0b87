"""The moves of a camera that may take any pose within its limits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from jaxtyping import Float

from whatwhere.geometry.viewpoints import sphere_directions, unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.limits import Limits, Poses
from whatwhere.recognition.orbit import Orbit, angle_between

RANGE_SPREAD = 1.25  # Views lie within this factor of the suggested distance.
CLOSEST = 0.5  # Of the suggested distance. A box does not push views nearer than this.
OVERSAMPLING = 4  # Where a box may rule out many directions.
THOROUGH = 2000  # How many views are tried before concluding that none is allowed.
NEIGHBOURS = 6  # In a round of refinement.
FIRST_SCATTER = 0.3  # Radians, in the first round. Each round halves it.
NEAREST_ROUNDS, NEAREST_NEIGHBOURS = 6, 24  # Of the search for the allowed view nearest to a goal.
ROUTES = 32  # How many targets may prove blocked before the search moves on.
WIDEST_ARC = math.radians(60)  # Of a bounded step, whose straight line then stays at 87 % of the range...
CLEARANCE = 0.8  # ...and must stay at this share when a box bends it.
STEP_SHARES = np.array([0.999, 0.999, 0.5, 0.5, 0.25, 0.25])  # Of the longest step, tried in this order.
CENTRED = np.array([True, False] * 3)  # Whether the gaze goes all the way at once.
LEAST_PROGRESS = 1e-3  # Radians of `Orbit.gaps`.
WORTH_A_MOVE = 0.01  # Likewise, towards a goal that is out of bounds anyway.

Score = Callable[[Poses], Float[np.ndarray, "n"]]


@dataclass(frozen=True, eq=False)
class Move:
    """A view worth having, and the next pose on the way there."""

    target: Pose
    step: Pose
    stays: bool = False


class FreeMoves:
    """One decision, from one pose. `distance` is the one from the focus that the recipe suggests."""

    def __init__(
        self, limits: Limits, orbit: Orbit, distance: float, rng: np.random.Generator, spread: float = RANGE_SPREAD
    ) -> None:
        self.limits, self.orbit, self.rng = limits, orbit, rng
        self._up = None if limits.up is None else np.array(limits.up)
        self._ranges = np.clip([distance / spread, distance * spread], *limits.ranges)
        self._closest = min(CLOSEST * distance, self._ranges[0])

    def permits(self, T_world_camera: Pose) -> bool:
        """Whether the camera may be there, however many moves away it is."""
        return bool(self.limits.contain(T_world_camera[:3, 3], self.orbit.focus)) and self.limits.allows(T_world_camera)

    def best(self, score: Score, count: int, rounds: int, extra: Sequence[Pose], *, may_stay: bool) -> Move | None:
        """The lowest-scoring of `count` sampled views, `extra` ones and staying put. None if it can go nowhere."""
        extra = [pose for pose in extra if self.limits.contain(pose[:3, 3], self.orbit.focus)]
        for batch in self._batches(count):
            targets = np.concatenate([np.reshape(extra, (-1, 4, 4)), batch])
            scores = score(np.concatenate([targets, self.orbit.pose[None]]))
            if found := self._first_open(targets, np.argsort(scores[:-1], kind="stable")):
                index, move = found
                lowest = scores[index]
                if rounds and index >= len(extra):
                    move, lowest = self._refined(move, lowest, score, rounds)
                stays = may_stay and scores[-1] < lowest and self.permits(self.orbit.pose)
                return Move(self.orbit.pose, self.orbit.pose, stays=True) if stays else move
        return None

    def toward(self, T_world_goal: Pose) -> Pose | None:
        """The next pose on the way to a goal, or to the permitted view nearest to it. None if none is nearer."""
        goal = Orbit(self.orbit.focus, T_world_goal)
        target = T_world_goal if self.permits(T_world_goal) else self._nearest(goal)
        if target is None:
            return None
        step = self._step(target)
        return self._detour(Orbit(goal.focus, target)) if step is None else step

    def _batches(self, count: int) -> Iterator[Poses]:
        yield self.orbit.facing(self._positions(count), self._up)
        many = self.orbit.facing(self.rng.permutation(self._positions(THOROUGH)), self._up)
        if allowed := list(islice(filter(self.limits.allows, many), count)):
            yield np.array(allowed)

    def _positions(self, count: int) -> Float[np.ndarray, "n 3"]:
        """Up to `count`, spread evenly. Those that had to be pushed into the box only make up the number."""
        boxed = self.limits.low is not None or self.limits.high is not None
        drawn = count * OVERSAMPLING if boxed else count
        directions = sphere_directions(drawn) @ _random_rotation(self.rng)
        wanted = self.orbit.focus + directions * self.rng.uniform(self._ranges[0], self._ranges[1], (drawn, 1))
        if not boxed:
            return wanted
        positions = self._confined(wanted)
        usable, inside = self._usable(positions), self.limits.contain(wanted, self.orbit.focus)
        own, pushed = positions[usable & inside], np.unique(positions[usable & ~inside], axis=0)
        if len(own) >= count:
            return own[np.arange(count) * len(own) // count]
        return np.concatenate([own, self.rng.permutation(pushed)[: count - len(own)]])

    def _confined(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        """Within the distances, and then in the box: slid along its face where it would push them at the object."""
        focus, box = self.orbit.focus, self.limits.box
        ranges = np.linalg.norm(positions - focus, axis=1, keepdims=True).clip(*self.limits.ranges)
        if self.limits.distance is not None:
            positions = focus + unit(positions - focus) * ranges
        if not (held := (inside := positions.clip(*box)) != positions).any():
            return positions
        fixed, free = (inside - focus) * held, (inside - focus) * ~held
        spare = np.sqrt((ranges**2 - (fixed**2).sum(axis=1, keepdims=True)).clip(min=0))
        slide = (spare - np.linalg.norm(free, axis=1, keepdims=True)).clip(min=0)
        return (inside + slide * unit(free)).clip(*box)

    def _usable(self, positions: Float[np.ndarray, "n 3"]) -> np.ndarray:
        far_enough = np.linalg.norm(positions - self.orbit.focus, axis=1) >= self._closest * (1 - 1e-9)
        return far_enough & self.limits.contain(positions, self.orbit.focus)

    def _around(self, pose: Pose, scatter: float, count: int) -> Float[np.ndarray, "n 3"]:
        offset = pose[:3, 3] - self.orbit.focus
        distance = math.sqrt(offset @ offset)
        directions = unit(offset / distance + scatter * self.rng.standard_normal((count, 3)))
        ranges = distance * np.exp(scatter / 3 * self.rng.standard_normal((count, 1)))
        ranges = ranges.clip(min(self._ranges[0], distance), max(self._ranges[1], distance))
        positions = (self.orbit.focus + directions * ranges).clip(*self.limits.box)
        return positions[self._usable(positions)]

    def _first_open(self, targets: Poses, order: np.ndarray) -> tuple[int, Move] | None:
        for index in islice((index for index in order if self.limits.allows(targets[index])), ROUTES):
            if (step := self._step(targets[index])) is not None:
                return index, Move(targets[index], step)
        return None

    def _refined(self, move: Move, lowest: float, score: Score, rounds: int) -> tuple[Move, float]:
        target, refined = move.target, lowest
        for done in range(rounds):
            if len(positions := self._around(target, FIRST_SCATTER / 2**done, NEIGHBOURS)):
                scores = score(views := self.orbit.facing(positions, self._up))
                better = (at for at in np.argsort(scores) if scores[at] < refined and self.limits.allows(views[at]))
                if (index := next(better, None)) is not None:
                    target, refined = views[index], scores[index]
        step = self._step(target) if refined < lowest else None
        return (move, lowest) if step is None else (Move(target, step), refined)

    def _step(self, target: Pose) -> Pose | None:
        """The longest permitted step towards a permitted target."""
        limits, orbit = self.limits, self.orbit
        if not limits.bounds_steps:
            return target
        arc, distance, roll, bearing = orbit.differences(target)
        if arc <= WIDEST_ARC and limits.in_one_step(orbit.pose, target):
            return target
        length = math.hypot(max(orbit.range, distance) * arc, distance - orbit.range)
        turn = math.hypot(arc, roll) + angle_between(orbit.bearing, bearing)
        needs = (1.0, arc / WIDEST_ARC, length / (limits.max_step or math.inf), turn / (limits.max_turn or math.inf))
        shares = STEP_SHARES / max(needs)
        wanted = orbit.along(target, shares)
        positions = self._confined(wanted)
        bearings = unit(orbit.bearing + np.where(CENTRED, 1.0, shares)[:, None] * (bearing - orbit.bearing))
        steps = orbit.placed(positions, shares * roll, bearings)
        fine = limits.contain(positions, orbit.focus) & limits.in_one_step(orbit.pose, steps)
        if not np.allclose(positions, wanted, rtol=0, atol=1e-9 * orbit.range):
            ranges = np.linalg.norm(positions - orbit.focus, axis=1)
            fine &= (ranges >= min(orbit.range, distance, self._closest)) & (
                orbit.clearance(positions) >= CLEARANCE * ranges.clip(max=orbit.range)
            )
            there = Orbit(orbit.focus, target)
            fine &= there.gaps(steps) < there.gaps(orbit.pose) - LEAST_PROGRESS
        return next(filter(limits.allows, steps[fine]), None)

    def _like(self, goal: Orbit, positions: Float[np.ndarray, "n 3"]) -> Poses:
        """Views from these positions, turned as the goal is and, in case that is not allowed, as the camera is."""
        return np.concatenate([goal.placed(positions, 0.0, goal.bearing), self.orbit.facing(positions, self._up)])

    def _nearest(self, goal: Orbit) -> Pose | None:
        best, least = None, goal.gaps(self.orbit.pose) - WORTH_A_MOVE
        for done in range(NEAREST_ROUNDS):
            start = self.orbit.pose if best is None else best
            positions = self._around(start, FIRST_SCATTER / 2**done, NEAREST_NEIGHBOURS)
            if not done:
                positions = np.concatenate([positions, goal.pose[None, :3, 3], self._positions(THOROUGH // 16)])
            at_its_range = goal.focus + goal.range * unit(positions - goal.focus)
            positions = self._confined(np.concatenate([positions, at_its_range]))
            gaps = goal.gaps(views := self._like(goal, positions[self._usable(positions)]))
            nearer = (at for at in np.argsort(gaps) if gaps[at] < least and self.limits.allows(views[at]))
            if (index := next(nearer, None)) is not None:
                best, least = views[index], gaps[index]
        return best

    def _detour(self, goal: Orbit) -> Pose | None:
        """Where the direct way is blocked, the step in another direction that ends nearest to the goal."""
        targets = self._like(goal, self._positions(ROUTES))
        steps = [step for target in targets if self.permits(target) and (step := self._step(target)) is not None]
        gaps = goal.gaps(np.array([*steps, self.orbit.pose]))
        return steps[gaps.argmin()] if gaps.min() < gaps[-1] - LEAST_PROGRESS else None


def _random_rotation(rng: np.random.Generator) -> Float[np.ndarray, "3 3"]:
    """Up to a reflection, which spreads directions as evenly."""
    left, _, right = np.linalg.svd(rng.standard_normal((3, 3)))
    return left @ right
