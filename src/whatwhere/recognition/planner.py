"""From a belief to the next view, or to the reason for stopping."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.belief import Belief, Inference, Pose
from whatwhere.recognition.limits import Limits
from whatwhere.recognition.listed_moves import ListedMoves, same_view
from whatwhere.recognition.moves import LEAST_PROGRESS, RANGE_SPREAD, FreeMoves, Move
from whatwhere.recognition.orbit import Orbit
from whatwhere.recognition.recipes import Ensemble

GOAL_RANGE_SPREAD = 1.7  # Where sampling is the only way to find the goal's distance.
PATIENCE = 3  # Moves in a row that may bring the camera no closer.
JUMP = 0.05  # Radians. A goal pose that changes by more is a new estimate, and progress is counted afresh.
SETBACKS = 8  # New estimates that may leave the camera farther off than it had been.

Status = Literal["looking", "sure", "exhausted", "reaching", "arrived", "unreachable"]
Policy = Literal["free-energy", "random"]


@dataclass(frozen=True, eq=False)
class Plan:
    """What to do next. There is a view only while the status is "looking" or "reaching"."""

    status: Status
    view: Pose | None = None
    reason: str = ""


@dataclass(frozen=True)
class Tolerance:
    """How near to the goal pose counts as arrived. The defaults leave room for the noise of a robot's poses."""

    turn: float = math.radians(1.5)
    shift: float = 0.02
    """As a share of the goal's distance from the object."""

    def admits(self, turn: float, shift: float, distance: float) -> bool:
        """Whether a camera so far from a goal, which lies `distance` from the object, has arrived."""
        return turn <= self.turn and shift <= self.shift * distance


def check_choosing(policy: Policy, seed: int) -> None:
    """Refuse a policy or a seed with which no views could be chosen."""
    if policy not in get_args(Policy):
        raise WhatwhereError(f"There is no policy {policy!r}. Choose one of: {', '.join(get_args(Policy))}.")
    if seed < 0:
        raise WhatwhereError(f"The seed must not be negative, but is {seed}.")


class Planner:
    """One episode's decisions. It remembers where the camera has been, and where it was heading."""

    def __init__(
        self,
        ensemble: Ensemble,
        inference: Inference,
        limits: Limits,
        policy: Policy,
        tolerance: Tolerance,
        rng: np.random.Generator,
    ) -> None:
        self.ensemble, self.inference, self.limits = ensemble, inference, limits
        self.policy, self.tolerance, self.rng = policy, tolerance, rng
        self._seen: list[Pose] = []
        self.forget_course()

    def forget_course(self) -> None:
        """The goal has changed."""
        self._heading: list[Pose] = []
        self._aim: Pose | None = None
        self._trail: list[Pose] = []
        self._closest, self._stalls, self._setbacks = math.inf, 0, 0

    def record(self, T_world_camera: Pose, camera: Camera, asked: Pose | None) -> None:
        """Note a look. The view asked for counts as seen too, so that one out of reach is not asked for again."""
        self._pose, self._camera = T_world_camera, camera
        self._seen += [T_world_camera] if asked is None else [T_world_camera, asked]

    def identify(self, belief: Belief) -> Plan:
        """Without a goal."""
        if belief.sure:
            return Plan("sure")
        # A random move is to anywhere within the limits, not only to the distance that the recipe suggests.
        anywhere = self.policy == "random" and self.limits.distance is not None and self.limits.distance[1] < math.inf
        moves = self._moves(math.inf if anywhere else RANGE_SPREAD)
        move = self._best(moves, [], may_stay=self.limits.views is None and not anywhere)
        return Plan("looking", move.step) if move else Plan("exhausted", reason="No reachable view is left.")

    def reach(self, belief: Belief, name: str) -> Plan:
        """With a goal that shows the object `name`."""
        present = name in (belief.name, *(other.name for other in belief.others))
        if belief.sure and not present:
            seen = "no known object" if belief.name is None else repr(belief.name)
            return Plan("unreachable", reason=f"The goal image shows {name!r}, but the camera sees {seen}.")
        goal = self.inference.goal_pose()
        if goal is None:
            may_stay = belief.name == name and self.policy != "random"
            move = self._best(self._moves(GOAL_RANGE_SPREAD), [], may_stay=may_stay)
            if move is None:
                return Plan("unreachable", reason="No reachable view is left.")
            return Plan("arrived") if move.stays and belief.sure else Plan("reaching", move.step)
        moves = self._moves()
        turn, shift = float(turn_between(goal, self._pose)), float(np.linalg.norm(goal[:3, 3] - self._pose[:3, 3]))
        distance = float(np.linalg.norm(goal[:3, 3] - moves.orbit.focus))
        if belief.sure and self.tolerance.admits(turn, shift, distance):
            return Plan("arrived")
        if not belief.sure or self.policy == "random":
            # The goal competes with views that would settle the doubt, unless a look from there has failed to.
            self._aim = None
            tried = same_view(np.array(self._seen), goal, distance).any()
            if move := self._best(moves, [] if tried else [goal], may_stay=False):
                return Plan("reaching", move.step)
            return Plan("unreachable", reason="No reachable view is left, and the object is still in doubt.")
        stalled = self._stalled(Orbit(moves.orbit.focus, goal))
        if not stalled and (step := moves.toward(goal)) is not None:
            return Plan("reaching", step)
        if not moves.permits(goal):
            fault = "The goal pose breaks the limits"
        else:
            fault = "The camera does not get closer" if stalled else "No move within the limits gets closer"
        return Plan("unreachable", reason=f"{fault}: it is {math.degrees(turn):.1f} degrees and {shift:.3g} away.")

    def _moves(self, spread: float = RANGE_SPREAD) -> FreeMoves | ListedMoves:
        focus, distance = self.inference.focus()
        orbit = Orbit(np.asarray(focus, np.float64), self._pose)
        if self.limits.views is None:
            return FreeMoves(self.limits, orbit, distance, self.rng, spread)
        return ListedMoves(self.limits, orbit, self._camera, self.rng, np.array(self._seen))

    def _best(self, moves: FreeMoves | ListedMoves, extra: list[Pose], *, may_stay: bool) -> Move | None:
        random = self.policy == "random"
        score = (lambda views: self.rng.random(len(views))) if random else self.inference.expected_free_energy
        move = moves.best(score, self.ensemble.moves, 0, [*extra, *self._heading], may_stay=may_stay)
        # A target several steps away competes again next time, or fresh samples would make the camera dither.
        self._heading = [move.target] if move and not np.array_equal(move.target, move.step) else []
        return move

    def _stalled(self, goal: Orbit) -> bool:
        gap = float(goal.gaps(self._pose))
        if self._aim is None or goal.gaps(self._aim) > JUMP:
            self._setbacks += gap > self._closest
            self._closest, self._trail = math.inf, [self._pose]
        self._aim = goal.pose
        # A route through listed views may have to lead away from the goal for a while.
        en_route = self.limits.views is not None and not same_view(np.array(self._trail), self._pose, goal.range).any()
        self._trail.append(self._pose)
        if en_route or gap < self._closest - LEAST_PROGRESS:
            self._closest, self._stalls = min(gap, self._closest), 0
        else:
            self._stalls += 1
        return self._stalls >= PATIENCE or self._setbacks >= SETBACKS
