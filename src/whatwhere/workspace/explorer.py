"""One agent for a whole table."""

from dataclasses import replace

import numpy as np

from whatwhere.discovery.model import SHIPPED_TABLE_MODEL
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.goal import Goal
from whatwhere.recognition.fast.inference import Ensemble
from whatwhere.recognition.inputs import ImageLike, PoseLike, as_observation, assumed_camera, kept, take_look
from whatwhere.recognition.library import Library
from whatwhere.recognition.limits import Limits
from whatwhere.recognition.planner import Policy, check_choosing
from whatwhere.recordings.observation import MovingCamera, Observation
from whatwhere.workspace.learning import free_name, lesson_of, recall
from whatwhere.workspace.mapper import Mapper
from whatwhere.workspace.pilot import Pilot, Plan
from whatwhere.workspace.reaching import Reaching
from whatwhere.workspace.scene_map import Exploration, SceneMap, Status, Step, posed
from whatwhere.workspace.thing import Thing


class Explorer:
    """Finds the objects in a scene, names and maps them, and chooses where to look: `Explorer(library).run(robot)`.

    `segmenter` should be trained on your own table; the default knows the built-in one. With `learn`, each object that
    stays unknown is studied and added to the library, which may be empty at first.
    """

    def __init__(
        self,
        library: Library | None = None,
        segmenter: Segmenter | None = None,
        limits: Limits | None = None,
        *,
        learn: bool = False,
        seed: int = 0,
        policy: Policy = "free-energy",
    ) -> None:
        if learn and library is None:
            raise WhatwhereError("Learning needs a library to add objects to.")
        for given, kind in ((library, Library), (segmenter, Segmenter), (limits, Limits)):
            if given is not None and not isinstance(given, kind):
                raise WhatwhereError(f"Expected a whatwhere.{kind.__name__} or None, not {type(given).__name__}.")
        check_choosing(policy, seed)
        self.library, self._segmenter = library, segmenter or Segmenter.load(SHIPPED_TABLE_MODEL)
        self._limits, self.learns, self._policy = limits or Limits(), learn, policy
        self._rng = np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        """Forget the scene and the goal, and read the library again."""
        self._mapper = Mapper(self._segmenter)
        self._read_library()
        self._pilot = Pilot(self._mapper, self._limits, self._rng, learns=self.learns, policy=self._policy)
        self._camera: Camera | None = None
        self._goal_image: Observation | None = None
        self._plan: Plan | None = None
        self._map = SceneMap((), None, self._mapper.ground.cloud)
        self.sought: str | None = None
        """The name of the object that is searched for."""
        self.learned: list[str] = []
        """The names that it has added to the library since the last reset."""
        self._unlearned: list[str] = []

    @property
    def map(self) -> SceneMap:
        """After every look so far."""
        return self._map

    @property
    def status(self) -> Status:
        """There is a next view while it is exploring, learning, searching or reaching."""
        return "exploring" if self._camera is None else self._planned().status

    @property
    def reason(self) -> str:
        """Why it has stopped, where the status does not say, and which objects could not be learned."""
        return " ".join(["" if self._plan is None else self._plan.reason, *self._unlearned]).strip()

    def observe(self, image: ImageLike, camera: Camera, T_world_camera: PoseLike) -> SceneMap:
        """Add a look. Nothing is planned until `next_view` or `status` asks."""
        if camera is None or T_world_camera is None:
            raise WhatwhereError("To map a scene, each look needs its camera and T_world_camera.")
        seen = as_observation(image, camera, T_world_camera, None)
        first, self._camera = self._camera is None, camera
        if first and self._goal_image is not None and self._goal_image.camera is None:
            self._read_goal(self._goal_image)
        self._mapper.observe(seen)
        self._pilot.record(*posed(seen))
        self._plan, self._map = None, self._mapper.scene_map(camera)
        return self._map

    def next_view(self) -> Pose | None:
        """The `T_world_camera` to look from next, or None if it has stopped. Learning an object takes seconds here."""
        if self._camera is None:
            raise WhatwhereError("The explorer has seen nothing yet. Call observe first.")
        view = self._planned().view
        return None if view is None else view.copy()

    def find(self, name: str) -> None:
        """Search for a known object from now on, until it is "found" or "not-here"."""
        if self.library is None:
            raise WhatwhereError(f"Without a library, {name!r} is not known.")
        self.sought, self._goal_image, self._plan = self.library.entry(name).name, None, None
        self._pilot.seek((self.sought,))

    def set_goal(self, image: ImageLike, camera: Camera | None = None, mask: ImageLike | None = None) -> str | None:
        """Search for the object in this image, and go to the view that it shows. Returns the object's name."""
        self._goal_image = kept(as_observation(image, camera, None, mask))
        return self._read_goal(self._goal_image)

    def learn_unknown(self) -> list[str]:
        """Add each unknown object to the library from the looks so far, with no further ones. Returns the new names."""
        before = len(self.learned)
        for thing in [each for each in self._mapper.things if each.is_mapped]:
            if thing.name is None:
                self._learn(thing)
        return self.learned[before:]

    def run(self, moving_camera: MovingCamera, looks: int = 500) -> Exploration:
        """Look and move until it stops, or for `looks` looks. Another call goes on from there."""
        if looks < 1:
            raise WhatwhereError(f"An exploration needs at least one look, not {looks}.")
        steps: list[Step] = []
        before, view = len(self.learned), None if self._camera is None else self.next_view()
        while len(steps) < looks and (view is not None or not steps):
            if view is not None:
                moving_camera.move_to(view)
            seen = take_look(moving_camera, masked=False)
            self.observe(seen.image, *posed(seen))
            view = self.next_view()
            steps.append(Step.of(seen, self.map, self.status))
        return Exploration(tuple(steps), self.status, self.reason, tuple(self.learned[before:]))

    def _planned(self) -> Plan:
        while self._plan is None:
            plan = self._pilot.plan()
            if plan.lesson is None:
                self._plan = plan
            else:
                self._learn(plan.lesson)
        return self._plan

    def _learn(self, thing: Thing) -> None:
        if self.library is None:
            raise WhatwhereError("Learning needs a library to add objects to.")
        thing.studied = True
        if not recall(thing, self._mapper):
            try:
                lesson = lesson_of(thing, self._mapper)
            except WhatwhereError as error:
                self._unlearned.append(f"Object {thing.id} could not be learned. {error}")
                return
            self.learned.append(self.library.teach(lesson, free_name(self.library)).name)
            self._read_library()
            recall(thing, self._mapper)
        self._mapper.tidy()
        assert self._camera is not None
        self._plan, self._map = None, self._mapper.scene_map(self._camera)

    def _read_library(self) -> None:
        library, self._mapper.index = self.library, None
        # A folder that does not exist is a typing mistake, unless objects are to be learned into it.
        if library is not None and (library.names or not (self.learns or library.folder.exists())):
            if not isinstance(ensemble := library.ensemble(), Ensemble):
                raise WhatwhereError(f"An explorer needs columns of the fast recipe, and {library.folder} has others.")
            self._mapper.index = ensemble.index

    def _read_goal(self, image: Observation) -> str | None:
        image = replace(image, camera=image.camera or assumed_camera(image.image, self._camera))
        goal = None if self._mapper.index is None else Goal.read(self._mapper.index, image)
        self._plan = None
        self._pilot.seek(() if goal is None else goal.names, None if goal is None else Reaching(goal))
        self.sought = None if goal is None else goal.names[0]
        return self.sought
