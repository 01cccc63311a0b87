"""`whatwhere reach`."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tyro.conf import Positional

from whatwhere.commands.console import counted, say
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    import numpy as np

    from whatwhere.recordings.observation import MovingCamera, Observation

NOT_REACHED = 4
STEPS, STRIP = "reach.json", "reach.png"


@dataclass(frozen=True)
class Reach:
    """Steer a simulated or recorded camera until it sees an object as a goal image does."""

    scene: Positional[Path]
    """A mesh or a built-in object, round which a camera is simulated, or a recording, whose frames are its views."""
    library: Path
    """A folder that `teach` wrote to."""
    goal: Path | None = None
    """An image of a known object. The default is a random view of the scene, whose true pose scores the result."""
    out: Path = Path("reach")
    """Gets reach.json and reach.png."""
    camera: Path | None = None
    """A transforms.json with the goal image's intrinsics. The default is the scene's camera."""
    looks: int = 20
    """Give up after this many."""
    max_step: float | None = None
    """The farthest that one move may shift the camera."""
    max_turn_degrees: float | None = None
    """The most that one move may turn it."""
    arrival_degrees: float = 1.5
    """Arrival is within this of the goal pose..."""
    arrival_share: float = 0.02
    """...and within this share of its distance from the object."""
    start: int = 0
    """The frame of a recording to start from."""
    units: Literal["m", "cm", "mm", "in"] | None = None
    """Of a mesh's numbers."""
    seed: int = 0
    """For the simulated start, a random goal and the sampling of views."""
    overwrite: bool = False
    """Replace earlier results. The goal image is never replaced."""
    json: bool = False
    """Also print reach.json."""

    def run(self) -> int:
        import numpy as np

        from whatwhere.commands.files import write_json
        from whatwhere.commands.objects import belief_json, belief_text, pose_json
        from whatwhere.geometry.viewpoints import turn_between
        from whatwhere.recognition.agent import Agent
        from whatwhere.recognition.library import Library
        from whatwhere.recognition.limits import Limits
        from whatwhere.recordings.images import write_image
        from whatwhere.report.episodes import episode_strip

        self._check()
        given = self._given_goal()
        library = Library(self.library)
        camera, views, drawn = self._scene(
            plain=any(library.entry(name).recipe == "paper" for name in library.names[:1])
        )
        goal = given or drawn
        max_turn = None if self.max_turn_degrees is None else math.radians(self.max_turn_degrees)
        agent = Agent(
            library,
            Limits(views=views, max_step=self.max_step, max_turn=max_turn),
            seed=self.seed,
            arrival_turn=math.radians(self.arrival_degrees),
            arrival_shift=self.arrival_share,
        )
        agent.set_goal(goal.image, goal.camera)
        episode = agent.run(camera, self.looks)
        poses = [np.asarray(step.observation.T_world_camera) for step in episode.steps]
        late = f"It had not arrived after {counted(self.looks, 'look')}."
        reason = late if episode.status == "reaching" else episode.reason
        result: dict[str, Any] = {"goal": agent.goal, "status": episode.status, "reason": reason or None, "error": None}
        if goal.T_world_camera is not None:
            degrees = math.degrees(turn_between(poses[-1], goal.T_world_camera))
            distance = float(np.linalg.norm((poses[-1] - goal.T_world_camera)[:3, 3]))
            result["error"] = {"degrees": degrees, "distance": distance}
        result["steps"] = [
            {"T_world_camera": pose_json(pose)} | belief_json(step.belief)
            for pose, step in zip(poses, episode.steps, strict=True)
        ]
        self.out.mkdir(parents=True, exist_ok=True)
        write_json(self.out / STEPS, result)
        write_image(self.out / STRIP, episode_strip(episode, goal.image))
        if self.json:
            print(json.dumps(result))
        for number, step in enumerate(episode.steps, start=1):
            say(f"Look {number}: {belief_text(step.belief)}")
        say(f"Arrived at look {len(poses)}." if episode.status == "arrived" else f"The goal was not reached. {reason}")
        if error := result["error"]:
            say(f"The true goal pose is {error['degrees']:.2f} degrees and {error['distance']:.2g} away.")
        say(f"Wrote {self.out / STEPS} and {self.out / STRIP}.")
        return 0 if episode.status == "arrived" else NOT_REACHED

    def _check(self) -> None:
        from whatwhere.commands.files import check_paths
        from whatwhere.discovery.run_folder import check_writable

        if self.seed < 0:
            raise WhatwhereError(f"--seed must not be negative, but is {self.seed}.")
        if self.camera is not None and self.goal is None:
            raise WhatwhereError("--camera describes the goal image, so it needs --goal.")
        check_writable(self.out)
        inputs = [path for path in (self.goal, self.camera, self.scene) if path is not None]
        check_paths(inputs, None, (self.out / STEPS, self.out / STRIP), overwrite=self.overwrite)

    def _given_goal(self) -> "Observation | None":
        from whatwhere.commands.objects import CameraFile
        from whatwhere.recordings.clip import Frame
        from whatwhere.recordings.images import read_image
        from whatwhere.recordings.observation import Observation

        if self.goal is None:
            return None
        frame = Frame(self.goal.stem, read_image(self.goal).copy)
        if self.camera is not None:
            frame = CameraFile(self.camera).lend(frame, self.goal)
        return Observation(frame.load(), frame.camera)

    def _scene(self, *, plain: bool) -> "tuple[MovingCamera, np.ndarray | None, Observation]":
        """The camera, its views if they are listed, and a random one of them."""
        import numpy as np

        from whatwhere.recognition.sources import open_source
        from whatwhere.recordings.recorded_camera import RecordedCamera
        from whatwhere.recordings.recording import Recording
        from whatwhere.report.active import ARM, PLAIN_ARM, arm_world

        scene = open_source(self.scene, self.units)
        if not isinstance(scene, Recording):
            world, drawn = arm_world(scene, self.seed, PLAIN_ARM if plain else ARM)
            return world, None, drawn
        camera = RecordedCamera(scene, self.start)
        others = [index for index in range(len(camera.frames)) if index != self.start] or [self.start]
        return camera, camera.views, RecordedCamera(scene, np.random.default_rng(self.seed).choice(others)).look()
