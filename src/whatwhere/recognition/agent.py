"""An agent that chooses where to look: to name an object, or to see it as a goal image does."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Belief, Pose
from whatwhere.recognition.inputs import (
    ImageLike,
    PoseLike,
    as_camera,
    as_observation,
    as_pose,
    assumed_camera,
    kept,
    take_look,
)
from whatwhere.recognition.limits import Limits
from whatwhere.recognition.planner import Plan, Planner, Policy, Status, Tolerance, check_choosing
from whatwhere.recordings.observation import MovingCamera, Observation

if TYPE_CHECKING:
    from whatwhere.recognition.library import Library


@dataclass(frozen=True, eq=False)
class Step:
    """One look, and the belief after it."""

    observation: Observation
    belief: Belief
    imagined: UInt8[np.ndarray, "h w 3"]
    """What the agent expected to see there. For an episode's first look, its account of what it saw."""


@dataclass(frozen=True, eq=False)
class Episode:
    """What `Agent.run` did. The status is still "looking" or "reaching" if the looks ran out."""

    steps: tuple[Step, ...]
    belief: Belief
    status: Status
    reason: str


class Agent:
    """Adds up looks at one still scene. It knows the objects that its library had when the episode began."""

    def __init__(
        self,
        library: "Library",
        limits: Limits | None = None,
        *,
        seed: int = 0,
        policy: Policy = "free-energy",
        arrival_turn: float = Tolerance.turn,
        arrival_shift: float = Tolerance.shift,
    ) -> None:
        """Arrival is within `arrival_turn` radians of the goal pose, and `arrival_shift` of its range."""
        check_choosing(policy, seed)
        if not (arrival_turn > 0 and arrival_shift > 0):
            raise WhatwhereError(f"Tolerances of arrival must be positive, not {arrival_turn} and {arrival_shift}.")
        if limits is not None and not isinstance(limits, Limits):
            raise WhatwhereError(f"The limits must be a whatwhere.Limits, not {type(limits).__name__}.")
        self.library, self._limits = library, limits or Limits()
        self._seed, self._policy, self._tolerance = seed, policy, Tolerance(arrival_turn, arrival_shift)
        self._rng = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Forget every look and the goal."""
        self._planner: Planner | None = None
        self._last: Observation | None = None
        self._belief: Belief | None = None
        self._goal: Observation | None = None
        self._goal_names: tuple[str, ...] = ()
        self._plan = Plan("looking")

    @property
    def belief(self) -> Belief | None:
        """After every look so far. None before the first."""
        if self._belief is None or self._last is None:
            return None
        view = self._plan.view
        T_camera_next = None if view is None else np.linalg.solve(_pose_of(self._last), view)
        return _knowable(replace(self._belief, T_camera_next=T_camera_next), self._last)

    @property
    def status(self) -> Status:
        """Without a goal: looking, sure or exhausted. With one: reaching, arrived or unreachable."""
        return self._plan.status

    @property
    def reason(self) -> str:
        """Why the status is "exhausted" or "unreachable"."""
        return self._plan.reason

    @property
    def goal(self) -> str | None:
        """The name of the object in the goal image. Of lookalikes, the one that the camera sees."""
        believed = None if self._belief is None else self._belief.name
        return believed if believed in self._goal_names else next(iter(self._goal_names), None)

    def observe(
        self,
        image: ImageLike,
        camera: Camera | None = None,
        T_world_camera: PoseLike | None = None,
        mask: ImageLike | None = None,
    ) -> Belief:
        """Add a look, and plan the next. A look without intrinsics or a pose cannot be joined to others."""
        seen = as_observation(image, camera, T_world_camera, mask)
        if (self._limits.needs_world or self._goal is not None) and not _is_placed(seen):
            raise WhatwhereError("To keep to limits or to reach a goal, each look needs its camera and T_world_camera.")
        first = self._last is None
        if self._last is not None and not (_is_placed(seen) and _is_placed(self._last)):
            self._planner, self._plan, first = None, Plan("looking"), True
        planner, self._last = self._begun(), seen
        if first and self._goal is not None and self._goal.camera is None:
            self._prefer(self._goal)
        camera, pose = seen.camera or assumed_camera(seen.image), _pose_of(seen)
        self._belief = planner.inference.observe(replace(seen, camera=camera, T_world_camera=pose))
        planner.record(pose, camera, self._plan.view)
        self._plan = self._decide()
        belief = self.belief
        assert belief is not None
        return belief

    def next_view(self) -> Pose | None:
        """The `T_world_camera` to look from next, or None if the agent has stopped. `status` says why."""
        if self._last is None:
            raise WhatwhereError("The agent has seen nothing yet. Call observe first.")
        return None if self._plan.view is None else self._plan.view.copy()

    def set_goal(self, image: ImageLike, camera: Camera | None = None, mask: ImageLike | None = None) -> str | None:
        """Steer towards this view from now on, and name its object. The default camera is the one that looks."""
        goal = kept(as_observation(image, camera, None, mask))
        if self._last is not None and not _is_placed(self._last):
            self.reset()
        self._goal = goal
        self._prefer(goal)
        self._plan = self._decide()
        return self.goal

    def imagine(self, T_world_camera: PoseLike, camera: Camera | None = None) -> UInt8[np.ndarray, "h w 3"]:
        """The likeliest object as it would look from there, on black. The default camera is the last look's."""
        if self._last is None:
            raise WhatwhereError("The agent has seen nothing yet. Call observe first.")
        camera = as_camera(camera or self._last.camera or assumed_camera(self._last.image))
        return self._begun().inference.imagine(as_pose(T_world_camera), camera)

    def run(self, moving_camera: MovingCamera, looks: int = 5) -> Episode:
        """Look and move until the agent stops, or for `looks` looks. Another call goes on from there."""
        if looks < 1:
            raise WhatwhereError(f"An episode needs at least one look, not {looks}.")
        steps: list[Step] = []
        while len(steps) < looks and (self._plan.view is not None or not steps):
            if self._plan.view is not None:
                moving_camera.move_to(self._plan.view.copy())
            seen = take_look(moving_camera, masked=True)
            expected = None if self._last is None else self.imagine(_pose_of(seen), seen.camera)
            belief = self.observe(seen.image, seen.camera, seen.T_world_camera, seen.mask)
            steps.append(Step(seen, belief, self.imagine(_pose_of(seen)) if expected is None else expected))
        return Episode(tuple(steps), steps[-1].belief, self.status, self.reason)

    def _begun(self) -> Planner:
        if self._planner is None:
            ensemble = self.library.ensemble()
            inference = ensemble.begin(self._seed)
            self._planner = Planner(ensemble, inference, self._limits, self._policy, self._tolerance, self._rng)
        return self._planner

    def _prefer(self, goal: Observation) -> None:
        camera = goal.camera or assumed_camera(goal.image, None if self._last is None else self._last.camera)
        planner = self._begun()
        self._goal_names = planner.inference.prefer(replace(goal, camera=camera, T_world_camera=np.eye(4)))
        planner.forget_course()

    def _decide(self) -> Plan:
        if self._goal is not None and not self._goal_names:
            return Plan("unreachable", reason="The goal image shows no known object.")
        if self._belief is None or self._last is None:
            return Plan("reaching")
        if (name := self.goal) is not None:
            return self._begun().reach(self._belief, name)
        if self._last.camera is None and not self._belief.sure:
            return Plan("exhausted", reason="No view can be proposed without the camera's intrinsics.")
        return self._begun().identify(self._belief)


def _is_placed(seen: Observation) -> bool:
    return seen.camera is not None and seen.T_world_camera is not None


def _pose_of(seen: Observation) -> Pose:
    """A lone look's camera is its own world."""
    return np.eye(4) if seen.T_world_camera is None else seen.T_world_camera


def _knowable(belief: Belief, seen: Observation) -> Belief:
    """Without the poses that rest on an assumed camera or an assumed world."""
    if _is_placed(seen):
        return belief
    belief = replace(belief, T_world_object=None, others=tuple(_knowable(other, seen) for other in belief.others))
    return belief if seen.camera else replace(belief, T_object_camera=None, T_camera_next=None, modes=())
