"""The way to the view that a goal image shows."""

import math

import numpy as np

from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.goal import TWIN_NATS, Goal
from whatwhere.recognition.moves import LEAST_PROGRESS
from whatwhere.recognition.orbit import Orbit
from whatwhere.recognition.planner import Tolerance
from whatwhere.workspace.interest import Focus
from whatwhere.workspace.navigator import Navigator
from whatwhere.workspace.scene_map import Status
from whatwhere.workspace.thing import Thing

NEAR_ENOUGH = Tolerance(turn=math.radians(10), shift=0.12)  # Where keeping clear of things forbids the pose itself.
PATIENCE = 4  # Steps in a row that may bring the camera no closer.
DETOURS = 3
DETOUR_RISE = 0.6  # Of the goal's range, for each detour so far.


class Reaching:
    """One goal's progress."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self._aim: Pose | None = None
        self._waypoint: Pose | None = None
        self._closest, self._stalls, self._detours = math.inf, 0, 0

    def pose(self, things: list[Thing], now: Pose, navigator: Navigator) -> tuple[Pose, Focus]:
        """Of the copies and the poses that would look like the goal: one that is permitted, and then the nearest."""
        options = []
        for thing in things:
            assert thing.track is not None
            accounts = [each for each in self.goal.finding.sightings if each.name == thing.name]
            for account in (each for each in accounts if each.nats_behind(accounts[0]) < TWIN_NATS):
                focus = Focus(thing.place.centre, float(np.linalg.norm(account.pose[:3, 3])), thing)
                options.append((thing.track.best.T_world_surface @ np.linalg.inv(account.pose), focus))
        start = now if self._aim is None else self._aim
        return min(options, key=lambda each: (not navigator.permits(*each), Orbit(each[1].point, start).gaps(each[0])))

    def plan(
        self, things: list[Thing], now: Pose, navigator: Navigator, up: np.ndarray | None
    ) -> tuple[Status, Pose | None, str]:
        goal, focus = self.pose(things, now, navigator)
        turn, shift = float(turn_between(goal, now)), float(np.linalg.norm(goal[:3, 3] - now[:3, 3]))
        if Tolerance().admits(turn, shift, focus.distance):
            return "arrived", None, ""
        self._aim = goal
        while (step := self._step(goal if self._waypoint is None else self._waypoint, focus, now, navigator)) is None:
            self._closest, self._stalls = math.inf, 0
            if self._waypoint is not None:
                self._waypoint = None
            elif NEAR_ENOUGH.admits(turn, shift, focus.distance):
                return "arrived", None, "It is as near as it may go."
            elif up is None or self._detours == DETOURS:
                fault = "No move gets closer" if navigator.permits(goal, focus) else "The goal pose is not permitted"
                return "unreachable", None, f"{fault}: it is {math.degrees(turn):.1f} degrees and {shift:.3g} away."
            else:  # Something is in the way, so go over it.
                self._detours += 1
                above = goal[:3, 3] + self._detours * DETOUR_RISE * focus.distance * up
                self._waypoint = Orbit(focus.point, goal).facing(above[None], up)[0]
        return "reaching", step, ""

    def _step(self, target: Pose, focus: Focus, now: Pose, navigator: Navigator) -> Pose | None:
        gap = float(Orbit(focus.point, target).gaps(now))
        self._stalls = 0 if gap < self._closest - 10 * LEAST_PROGRESS else self._stalls + 1
        self._closest = min(gap, self._closest)
        return None if self._stalls >= PATIENCE or gap < LEAST_PROGRESS else navigator.toward(target, focus)
