"""Objects on a table, and a camera that an agent can move above it. Lengths are metres and angles radians."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.observation import Observation
from whatwhere.render.renderer import render, still_shadows
from whatwhere.render.scene import Instance, bounds
from whatwhere.sim.materials import Finish
from whatwhere.sim.settings import Range
from whatwhere.sim.single import checked_pose, random_frame
from whatwhere.sim.surroundings import exposed
from whatwhere.sim.table import Pose, TableSettings, aimed, draw_table, footprint, standing

WORKSPACE = TableSettings(
    width=256,
    height=256,
    spread=0.3,
    centred=False,
    distance=(0.3, 0.8),
    elevation=(math.radians(20), math.radians(70)),
)
REACH = 0.9  # From the middle of the table.
CLEARANCE = 0.03  # From the camera to the table or to an object's box.
GOAL_DISTANCE = (0.25, 0.45)
GOAL_DIAGONALS = 1.2  # A goal is no nearer than this many diagonals of its object, so that the frame holds it.
LEAST_MOVE = 0.1  # Of an object that is moved.
STOPS = 100  # The places along a move at which the camera can stop short.
ATTEMPTS = 1000


class TableWorld:
    """A `MovingCamera` for one episode, which starts at a random view of the table's middle.

    The world's frame is turned and shifted at random. `T_world_table`, `T_world_objects`, `T_world_camera`, `centres`,
    `present` and `instances` are the truth, for scoring. Object `i` has the id `i + 1`, whatever is removed.
    """

    def __init__(
        self,
        objects: Sequence[Sequence[Instance]],
        seed: int | Sequence[int] = 0,
        settings: TableSettings = WORKSPACE,
        finishes: Sequence[Finish] | None = None,
    ) -> None:
        if np.min(seed) < 0:
            raise WhatwhereError(f"The seed must not be negative, but is {seed}.")
        frame, self._views, scenery, self._noise = np.random.default_rng(seed).spawn(4)
        self.settings, self.camera = settings, settings.camera
        self._scene = draw_table(objects, scenery, settings, finishes)
        self._shadows = still_shadows(self._scene.parts(), self.camera, self._scene.light)
        self._boxes = np.array([bounds(parts) for parts in objects])
        self.T_world_table = random_frame(frame)
        """The table's origin is the middle of its top, and its +Z is up."""
        self._T_table_world = np.linalg.inv(self.T_world_table)
        self.present = list(range(len(objects)))
        """The indices of the objects that have not been removed."""
        self.collisions = 0
        """How many moves were asked to end in or too near the table or an object."""
        self.T_world_camera = self._start = self.random_view()

    @property
    def T_world_objects(self) -> Float[np.ndarray, "n 4 4"]:
        """Each object's pose. That of a removed one is NaN."""
        return self.T_world_table @ np.array(self._scene.T_world_objects)

    @property
    def centres(self) -> Float[np.ndarray, "n 3"]:
        """The centre of each object's box in the world. That of a removed one is NaN."""
        return self._table_centres @ self.T_world_table[:3, :3].T + self.T_world_table[:3, 3]

    def look(self) -> Observation:
        """What the camera sees now."""
        return self.render(self.T_world_camera)

    def render(self, T_world_camera: Pose) -> Observation:
        """The view from any pose, with pixel noise and no mask. The camera stays where it is."""
        T = checked_pose(T_world_camera)
        instances, light = [*self._scene.parts(), *self._scene.scenery], self._scene.light
        colour = render(instances, self.camera, self._T_table_world @ T, light, shadows=self._shadows).colour
        return Observation(exposed(colour, self.settings.noise, self._noise), self.camera, T)

    def instances(self, T_world_camera: Pose) -> Int[np.ndarray, "h w"]:
        """The id that each pixel shows from a pose above the table, with 0 for all but the objects."""
        return render(self._scene.parts(), self.camera, self._T_table_world @ checked_pose(T_world_camera)).instances

    def within_reach(self, T_world_camera: Pose) -> bool:
        """Whether the camera could be there if the table were empty. It tells nothing of the objects."""
        return bool(_within_reach(self._position(T_world_camera)))

    def reachable(self, T_world_camera: Pose) -> bool:
        """Whether the camera can be there."""
        return bool(self._free(self._position(T_world_camera)))

    def move_to(self, T_world_camera: Pose) -> None:
        """Turn as asked, and go there; or, if that is not reachable, as far along the straight line as is.

        Only where the camera stops is checked, as if an arm found its own way there.
        """
        T = checked_pose(T_world_camera)
        goal = self._position(T)
        if not self._free(goal):
            on_table = goal[2] < CLEARANCE and np.abs(goal[:2]).max() < self.settings.table / 2 + CLEARANCE
            self.collisions += bool(on_table or self._touches(goal))
            free = self._free(np.linspace(self._position(self.T_world_camera), goal, STOPS))
            stop = np.flatnonzero(free).max(initial=0)
            T[:3, 3] = np.linspace(self.T_world_camera[:3, 3], T[:3, 3], STOPS)[stop]
        self.T_world_camera = T

    def random_view(self) -> Pose:
        """A reachable `T_world_camera` that faces about the table's middle."""
        return self._view_of(np.zeros(3), self.settings.distance, self.settings.wobble, self._views)

    def circling(self, count: int) -> list[Pose]:
        """The start, and the views that follow it evenly round the table's middle. They may meet an object."""
        turns = [standing(np.zeros((2, 3)), np.zeros(2), math.tau * step / count) for step in range(count)]
        return [self.T_world_table @ turn @ self._T_table_world @ self._start for turn in turns]

    def goal(self, index: int, rng: np.random.Generator) -> tuple[UInt8[np.ndarray, "h w 3"], Pose]:
        """An image of one object alone on black, and the reachable `T_world_camera`, facing it, that took it."""
        self._check(index)
        near, far = GOAL_DISTANCE
        back = max(GOAL_DIAGONALS * float(np.linalg.norm(np.ptp(self._boxes[index], axis=0))) - near, 0.0)
        T = self._view_of(self._table_centres[index], (near + back, far + back), 0.0, rng)
        view = render(self._scene.parts(index), self.camera, self._T_table_world @ T, self._scene.light)
        return exposed(view.colour, 0.0, rng), T

    def move_object(self, index: int, rng: np.random.Generator) -> None:
        """Stand an object somewhere else, at any heading, and clear of the others and of the camera."""
        self._check(index)
        radii, places, spread = footprint(self._boxes), self._table_centres[:, :2], self.settings.spread
        gaps = radii + radii[index]
        gaps[index] = LEAST_MOVE
        tried = rng.uniform(-spread, spread, (ATTEMPTS, 2))
        free = (np.linalg.norm(tried[:, None] - places, axis=2) >= gaps)[:, self.present].all(axis=1)
        free &= np.linalg.norm(tried, axis=1) <= spread
        free &= np.abs(tried).max(axis=1) + radii[index] <= self.settings.table / 2
        free &= np.linalg.norm(tried - self._position(self.T_world_camera)[:2], axis=1) > radii[index] + CLEARANCE
        if not free.any():
            raise WhatwhereError(f"There is no other free place for object {index} on the table.")
        pose = standing(self._boxes[index], tried[free][0], rng.uniform(0, math.tau))
        self._put(index, self._scene.objects[index], pose)

    def remove_object(self, index: int) -> None:
        """Take an object away. The others keep their indices."""
        self._check(index)
        self._put(index, (), np.full((4, 4), np.nan))
        self.present.remove(index)

    @property
    def _table_centres(self) -> Float[np.ndarray, "n 3"]:
        poses = np.array(self._scene.T_world_objects)
        return np.einsum("nij,nj->ni", poses[:, :3, :3], self._boxes.mean(axis=1)) + poses[:, :3, 3]

    def _put(self, index: int, parts: Sequence[Instance], T_table_object: Pose) -> None:
        objects, poses = list(self._scene.objects), list(self._scene.T_world_objects)
        objects[index], poses[index] = parts, T_table_object
        self._scene = replace(self._scene, objects=tuple(objects), T_world_objects=tuple(poses))
        self._shadows = still_shadows(self._scene.parts(), self.camera, self._scene.light)

    def _check(self, index: int) -> None:
        if index not in self.present:
            raise WhatwhereError(f"There is no object {index} on the table. Those there are {self.present}.")

    def _position(self, T_world_camera: Pose) -> Float[np.ndarray, "3"]:
        return (self._T_table_world @ T_world_camera)[:3, 3]

    def _touches(self, positions: Float[np.ndarray, "*n 3"]) -> np.ndarray:
        """Which positions, in the table's frame, are in or too near an object's box."""
        touches = np.zeros(positions.shape[:-1], bool)
        for index in self.present:
            T, (low, high) = self._scene.T_world_objects[index], self._boxes[index]
            local = (positions - T[:3, 3]) @ T[:3, :3]
            touches |= np.linalg.norm(local - local.clip(low, high), axis=-1) < CLEARANCE
        return touches

    def _free(self, positions: Float[np.ndarray, "*n 3"]) -> np.ndarray:
        return _within_reach(positions) & ~self._touches(positions)

    def _view_of(self, target: np.ndarray, distances: Range, wobble: float, rng: np.random.Generator) -> Pose:
        """A reachable `T_world_camera` that faces a point in the table's frame."""
        for _ in range(ATTEMPTS):
            distance, elevation = rng.uniform(*distances), rng.uniform(*self.settings.elevation)
            T = aimed(target, distance, rng.uniform(0, math.tau), elevation, rng.uniform(-wobble, wobble, 3))
            if self._free(T[:3, 3]):
                return self.T_world_table @ T
        raise WhatwhereError(
            f"The camera can reach no view from {distances[0]:.2g} to {distances[1]:.2g} m away. It stays within "
            f"{REACH} m of the table's middle, so use smaller objects or a shorter distance."
        )


def _within_reach(positions: Float[np.ndarray, "*n 3"]) -> np.ndarray:
    return (positions[..., 2] >= CLEARANCE) & (np.linalg.norm(positions, axis=-1) <= REACH)
