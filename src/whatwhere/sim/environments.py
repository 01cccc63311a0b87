"""Gymnasium environments: fly a camera to the viewpoint of a goal image. Importing this module registers them."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recordings.poses import from_rotations
from whatwhere.render.mesh_files import MESH_SUFFIXES, load_mesh
from whatwhere.render.objects import built_in_object
from whatwhere.render.scene import Instance
from whatwhere.sim.single import YCB77, SingleObjectWorld, SingleSettings
from whatwhere.sim.table import Pose, TableSettings
from whatwhere.sim.workspace import WORKSPACE, TableWorld

try:
    import gymnasium
    from gymnasium import spaces
except ImportError as error:
    raise WhatwhereError("The environments need Gymnasium. Install it with: pip install 'whatwhere[gym]'") from error

Image = UInt8[np.ndarray, "h w 3"]
Seen = dict[str, Any]
Source = str | Path | Sequence[Instance]
"""A built-in object's name, a mesh file in metres, or parts."""

OBJECTS = ("tea-box", "mug", "can", "ball", "house", "bookend")  # No two are alike, and none is symmetric.
MOST_OBJECTS = 5
STEPS = 350
ARRIVAL_REWARD, COLLISION_COST = 10.0, 1.0
LARGEST_COORDINATE = 1000.0  # A space needs bounds. No world comes near these.
ATTEMPTS = 100


class GoalViewEnv(gymnasium.Env[Seen, np.ndarray]):
    """An action is a shift and a rotation vector in the camera's own axes, as shares of `max_step` and `max_turn`.

    The reward is the fall in the camera's distance from the goal plus that in its angle, each counted in its
    tolerance. An episode ends, with `ARRIVAL_REWARD`, when both are within it. Lengths are metres and angles radians.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012  Gymnasium's own is no ClassVar.

    def __init__(
        self,
        objects: Sequence[Source],
        size: tuple[int, int],
        *,
        max_step: float = 0.05,
        max_turn: float = 0.2,
        shift_tolerance: float = 0.075,
        turn_tolerance: float = 0.5,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise WhatwhereError(f"There is no render mode {render_mode!r}. The only one is 'rgb_array'.")
        if not all(0 < value < math.inf for value in (max_step, max_turn, shift_tolerance, turn_tolerance)):
            raise WhatwhereError("max_step, max_turn, shift_tolerance and turn_tolerance must be finite and positive.")
        self.objects = [_parts(source) for source in ([objects] if isinstance(objects, str | Path) else objects)]
        if not self.objects:
            raise WhatwhereError("An environment needs at least one object.")
        self.max_step, self.max_turn, self.render_mode = max_step, max_turn, render_mode
        self._tolerances = np.array([shift_tolerance, turn_tolerance])
        self.action_space = spaces.Box(-1, 1, (6,), np.float32)
        self.observation_space: spaces.Space[Any] = spaces.Dict(
            image=spaces.Box(0, 255, (*size, 3), np.uint8),
            goal=spaces.Box(0, 255, (*size, 3), np.uint8),
            T_world_camera=spaces.Box(-LARGEST_COORDINATE, LARGEST_COORDINATE, (4, 4), np.float64),
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Seen, dict[str, Any]]:
        """Draw a world and a goal that is not met yet. `world` and `T_world_goal` are then the truth, for scoring."""
        super().reset(seed=seed)
        for _ in range(ATTEMPTS):
            self.world, self._goal, self.T_world_goal = self._episode(self.np_random)
            if (self._errors() > self._tolerances).any():
                return self._look(), self._info(collided=False)
        raise WhatwhereError("Every start already meets its goal. Lower shift_tolerance or turn_tolerance.")

    def step(self, action: np.ndarray) -> tuple[Seen, float, bool, bool, dict[str, Any]]:
        """Move, as far as the world allows. A shift or a turn longer than 1 is shortened to that."""
        move = np.asarray(action, np.float64)
        if move.shape != (6,) or not np.isfinite(move).all():
            raise WhatwhereError(f"An action must be 6 finite numbers, but is {action}.")
        shift, turn = (part / np.maximum(np.linalg.norm(part), 1.0) for part in move.reshape(2, 1, 3))
        T_now_next = from_rotations(Rotation.from_rotvec(self.max_turn * turn), self.max_step * shift)[0]
        errors, collisions = self._errors(), self._collisions()
        self.world.move_to(self.world.T_world_camera @ T_now_next)
        info = self._info(collided=self._collisions() > collisions)
        reward = float(((errors - self._errors()) / self._tolerances).sum())
        reward += ARRIVAL_REWARD * info["is_success"] - COLLISION_COST * info["collided"]
        return self._look(), reward, info["is_success"], False, info

    def render(self) -> Any:
        """The last image, with the goal to its right."""
        return np.hstack([self._image, self._goal]) if self.render_mode == "rgb_array" else None

    @abstractmethod
    def _episode(self, rng: np.random.Generator) -> tuple[SingleObjectWorld | TableWorld, Image, Pose]:
        """A new world, the goal image and its `T_world_camera`."""

    def _collisions(self) -> int:
        return self.world.collisions if isinstance(self.world, TableWorld) else 0

    def _errors(self) -> np.ndarray:
        now, goal = self.world.T_world_camera, self.T_world_goal
        return np.array([np.linalg.norm(now[:3, 3] - goal[:3, 3]), turn_between(now, goal)])

    def _info(self, collided: bool) -> dict[str, Any]:
        errors = self._errors()
        arrived = bool((errors <= self._tolerances).all())
        return {"distance": float(errors[0]), "angle": float(errors[1]), "is_success": arrived, "collided": collided}

    def _look(self) -> Seen:
        seen = self.world.look()
        self._image = seen.image
        return {"image": seen.image.copy(), "goal": self._goal.copy(), "T_world_camera": np.array(seen.T_world_camera)}


class SingleObjectEnv(GoalViewEnv):
    """One of `objects` in empty space. The goal is another view of it."""

    def __init__(self, objects: Sequence[Source] = OBJECTS, settings: SingleSettings = YCB77, **options: Any) -> None:
        super().__init__(objects, (settings.height, settings.width), **options)
        self.settings = settings

    def _episode(self, rng: np.random.Generator) -> tuple[SingleObjectWorld, Image, Pose]:
        world = SingleObjectWorld(self.objects[rng.integers(len(self.objects))], self.settings, _seed(rng))
        T_world_goal = world.random_view()
        return world, world.render(T_world_goal).image, T_world_goal


class TableEnv(GoalViewEnv):
    """One to five different `objects` on a table. The goal shows one of them alone."""

    def __init__(
        self, objects: Sequence[Source] = OBJECTS, settings: TableSettings = WORKSPACE, **options: Any
    ) -> None:
        super().__init__(objects, (settings.height, settings.width), **options)
        self.settings = settings

    def _episode(self, rng: np.random.Generator) -> tuple[TableWorld, Image, Pose]:
        count = rng.integers(1, min(len(self.objects), MOST_OBJECTS), endpoint=True)
        chosen = [self.objects[index] for index in rng.permutation(len(self.objects))[:count]]
        world = TableWorld(chosen, _seed(rng), self.settings)
        return world, *world.goal(int(rng.integers(count)), rng)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def _parts(source: Source) -> Sequence[Instance]:
    if not isinstance(source, str | Path):
        return source
    return load_mesh(source) if Path(source).suffix.lower() in MESH_SUFFIXES else built_in_object(str(source))


gymnasium.register("whatwhere/SingleObject-v0", f"{__name__}:SingleObjectEnv", max_episode_steps=STEPS)
gymnasium.register("whatwhere/Table-v0", f"{__name__}:TableEnv", max_episode_steps=STEPS)
