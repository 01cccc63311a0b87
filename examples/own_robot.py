"""Put your own robot behind the camera protocol, then name an object and return to a taught view of it."""

import math
import tempfile
from pathlib import Path

import numpy as np

from whatwhere import Agent, Camera, Library, Limits, Observation
from whatwhere.geometry.viewpoints import look_at
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import Light, placed

CAMERA = Camera.from_fov(320, 240, math.radians(55))  # From your calibration...
T_FLANGE_CAMERA = np.array([[0, -1, 0, 0.05], [1, 0, 0, 0], [0, 0, 1, 0.02], [0, 0, 0, 1.0]])  # ...and hand-eye's.
REACH = 0.85  # Metres from the base.


class Arm:
    """Stands in for your robot's driver. A mug is half a metre in front of its base."""

    def __init__(self) -> None:
        T_base_mug = np.eye(4)
        T_base_mug[:3, 3] = (0.5, 0.0, 0.05)
        self._scene = placed(built_in_object("mug"), T_base_mug)
        self.go_to(look_at(np.array([0.3, 0.2, 0.3]), T_base_mug[:3, 3]) @ np.linalg.inv(T_FLANGE_CAMERA))

    def can_reach(self, T_base_flange: np.ndarray) -> bool:
        return bool(np.linalg.norm(T_base_flange[:3, 3]) < REACH)

    def go_to(self, T_base_flange: np.ndarray) -> None:
        self.T_base_flange = T_base_flange

    def photograph(self) -> np.ndarray:
        return render(self._scene, CAMERA, self.T_base_flange @ T_FLANGE_CAMERA, Light((0.0, 0.5, 2.0))).colour


class WristCamera:
    """The protocol is `look` and `move_to`. Poses are the camera's, in OpenCV axes; the world is the arm's base."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm

    def look(self) -> Observation:
        return Observation(self.arm.photograph(), CAMERA, self.arm.T_base_flange @ T_FLANGE_CAMERA)

    def move_to(self, T_world_camera: np.ndarray) -> None:
        self.arm.go_to(T_world_camera @ np.linalg.inv(T_FLANGE_CAMERA))

    def can_reach(self, T_world_camera: np.ndarray) -> bool:
        return self.arm.can_reach(T_world_camera @ np.linalg.inv(T_FLANGE_CAMERA))


def main(folder: str | Path) -> None:
    library = Library(folder)
    if "mug" not in library.names:
        library.teach("mug")  # Or the path of your mesh or recording.

    camera = WristCamera(Arm())
    above_the_table = (-math.inf, -math.inf, 0.1)
    limits = Limits(low=above_the_table, allowed=camera.can_reach, max_step=0.15, up=(0, 0, 1))
    agent = Agent(library, limits)

    belief = agent.run(camera, looks=10).belief
    print(f"It is: {belief.name or 'unknown'} ({belief.confidence:.0%})")
    if belief.name is not None:
        print(f"It stands at {belief.T_world_object[:3, 3].round(3)} m")

    # A goal is only an image. This one was taken on another day, by another arm of the same kind.
    other = WristCamera(Arm())
    other.move_to(look_at(np.array([0.62, -0.2, 0.25]), np.array([0.5, 0.0, 0.05])))
    agent.set_goal(other.look().image)
    episode = agent.run(camera, looks=20)
    print(f"After {len(episode.steps)} moves: {episode.status}. {episode.reason}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
