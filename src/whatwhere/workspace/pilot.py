"""What to do next: explore, study an unknown object, search, reach, or stop."""

from dataclasses import dataclass

import numpy as np

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.limits import Limits, Poses
from whatwhere.recognition.listed_moves import same_view
from whatwhere.recognition.planner import Policy
from whatwhere.workspace.interest import Focus, Interest, facing, teaching_gains
from whatwhere.workspace.mapper import Mapper
from whatwhere.workspace.navigator import UNSEEN_HEIGHT, Course, Gains, Navigator
from whatwhere.workspace.reaching import Reaching
from whatwhere.workspace.scene_map import Status
from whatwhere.workspace.thing import Thing

LEAST_GAIN = 0.04  # Nats. Where no view promises more, nothing is left to learn.
LEAST_SEARCH_GAIN = 0.015  # Likewise, before it says that an object is not here.
FOCI = 2  # Things round which views are sampled.
OPENING_VIEWS = 5  # That may go to finding the support, before there is taken to be none.
LESSON_VIEWS, MOST_LESSON_TRIES = 28, 48
LESSON_HEIGHT = 0.15  # Usual ranges above the support. By then the neighbours are mapped.
MOST_VIEWS = 400  # That are remembered.


@dataclass(frozen=True, eq=False)
class Plan:
    status: Status
    view: Pose | None = None
    reason: str = ""
    lesson: Thing | None = None
    """A thing that has been studied enough, and is to be learned before anything else."""


class Pilot:
    _camera: Camera

    def __init__(
        self, mapper: Mapper, limits: Limits, rng: np.random.Generator, *, learns: bool, policy: Policy
    ) -> None:
        self._mapper, self._limits, self._rng, self._learns, self._policy = mapper, limits, rng, learns, policy
        self._views: Poses = np.empty((0, 4, 4))
        self._course: Course | None = None
        self._openings = self._departures = 0
        self._pupil: Thing | None = None
        self._tries = 0
        self._sought: tuple[str, ...] | None = None
        self._reaching: Reaching | None = None

    def record(self, camera: Camera, T_world_camera: Pose) -> None:
        """A view that was asked for and not reached counts as seen too, so that it is not asked for again."""
        if self._departures != self._mapper.departures:  # It may have been put anywhere that was seen before.
            self._departures, self._views = self._mapper.departures, self._views[:0]
        asked = np.reshape([] if self._course is None else self._course.step, (-1, 4, 4))
        asked = asked[~same_view(asked, T_world_camera, self._mapper.usual_range)]
        self._camera, self._views = camera, np.array([*self._views[-MOST_VIEWS:], *asked, T_world_camera])

    def seek(self, names: tuple[str, ...], reaching: Reaching | None = None) -> None:
        self._sought, self._reaching, self._course, self._pupil = names, reaching, None, None

    def plan(self) -> Plan:
        navigator = Navigator(self._mapper, self._limits, self._camera, self._views, self._rng)
        if self._sought is not None:
            return self._search(self._sought, navigator)
        if self._pupil is None:
            if (step := self._explore(navigator)) is not None:
                return Plan("exploring", step)
            unknown = (each for each in self._mapper.things if each.is_mapped and not each.name and not each.studied)
            self._pupil, self._tries = next(unknown, None) if self._learns else None, 0
        return Plan("done") if self._pupil is None else self._study(self._pupil, navigator)

    def _search(self, names: tuple[str, ...], navigator: Navigator) -> Plan:
        if not names:
            return Plan("unreachable", reason="The goal image shows no known object.")
        found = [thing for thing in self._mapper.things if thing.is_mapped and thing.name in names]
        # A lookalike of the goal's object will do only once the likeliest is known not to be here.
        sure = [thing for thing in found if thing.is_settled and not thing.suspect and thing.name == names[0]]
        if not sure and (step := self._explore(navigator, names)) is not None:
            return Plan("searching", step)
        if not found:
            return Plan("not-here", reason=f"No view is left that could show {names[0]!r}.")
        if self._reaching is None:
            return Plan("found")
        self._course, plane = None, self._mapper.ground.plane
        up = None if plane is None else plane.normal
        return Plan(*self._reaching.plan(sure or found, self._views[-1], navigator, up))

    def _explore(self, navigator: Navigator, sought: tuple[str, ...] = ()) -> Pose | None:
        mapper, pose = self._mapper, self._views[-1]
        if mapper.ground.plane is None and self._openings < OPENING_VIEWS:
            ahead = Focus(pose[:3, 3] + mapper.usual_range * pose[:3, 2], 1.15 * mapper.usual_range)
            self._steer(navigator, [ahead], navigator.opening)
            self._openings += self._course is None or self._course.step is self._course.target
        else:
            interest = Interest(mapper, self._camera, self._views, sought)
            self._steer(navigator, interest.foci(FOCI), interest.gains)
        return None if self._course is None else self._course.step

    def _study(self, thing: Thing, navigator: Navigator) -> Plan:
        camera, mapper = self._camera, self._mapper
        if thing in mapper.things and thing.is_mapped and not thing.is_settled:
            if len(mapper.clear_glimpses(thing)) < LESSON_VIEWS and self._tries < MOST_LESSON_TRIES:
                foci = [facing(thing, camera)]
                self._steer(
                    navigator, foci, lambda views, _: teaching_gains(thing, mapper, views, camera), LESSON_HEIGHT
                )
                if self._course is not None:
                    self._tries += self._course.step is self._course.target
                    return Plan("learning", self._course.step)
            self._pupil = self._course = None
            return Plan("learning", lesson=thing)
        self._pupil = self._course = None
        return self.plan()

    def _steer(self, navigator: Navigator, foci: list[Focus], gains: Gains, height: float = UNSEEN_HEIGHT) -> None:
        """Go on towards the view that was chosen, or choose another, if any is worth having."""
        course = navigator.continued(self._course, gains)
        if course is None:
            course = navigator.best(foci, gains, height)
            if course is not None and course.gain < (LEAST_GAIN if self._sought is None else LEAST_SEARCH_GAIN):
                course = None
            elif course is not None and self._policy == "random":
                course = navigator.best(foci, lambda views, _: self._rng.random(len(views)), height)
        self._course = course
