"""The paper's camera, its actions, and the views of an object from which a column learns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from time import monotonic
from typing import TypeVar

import numpy as np
import roma
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from whatwhere.geometry.rigid import invert
from whatwhere.geometry.viewpoints import look_at, unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.render.renderer import render

SIZE = 64
STRAIGHT_AHEAD = Fixation(np.eye(3), math.tan(math.radians(42.6) / 2))
CAMERA = STRAIGHT_AHEAD.camera(SIZE)
CLEARANCE = 0.05  # Metres from the sphere around the object's box to the nearest camera.
FARTHEST = 0.5  # Metres.
ZOOM = 1.5  # A photograph stands for views from this many times nearer to this many times farther.
FEWEST_VIEWS = 128  # However short the time.

Picture = UInt8[np.ndarray, "64 64 3"]
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Orbit:
    """Where the training cameras stand, in the object's frame. Each faces `centre`, with no roll about `up`."""

    centre: Float[np.ndarray, "3"]
    up: Float[np.ndarray, "3"]
    near: float
    far: float

    @classmethod
    def of(cls, lesson: Lesson) -> "Orbit":
        """The paper's ranges around a mesh. A recording may have any scale, so its own cameras set them."""
        radius = float(np.linalg.norm(lesson.size)) / 2
        if lesson.parts:
            near = radius + CLEARANCE
            return cls(lesson.centre, np.array([0.0, 0.0, 1.0]), near, max(FARTHEST, 2 * near))
        poses = np.array([view.T_world_camera for view in lesson.views])
        ranges = np.linalg.norm(poses[:, :3, 3] - lesson.centre, axis=1)
        near = min(max(ranges.min() / ZOOM, radius), ranges.min())
        return cls(lesson.centre, _up(poses), float(near), float(ranges.max() * ZOOM))

    def camera(self, rng: np.random.Generator, direction: Float[np.ndarray, "3"] | None = None) -> Pose:
        """`T_object_camera` at a random range, in a direction from the centre or in any."""
        direction = unit(rng.normal(size=3) if direction is None else direction)
        return look_at(self.centre + direction * rng.uniform(self.near, self.far), self.centre, self.up)

    def coordinates(self, T_object_camera: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n 2"]:
        """What the read-out learns: the log of each camera's range over `far`, and its elevation."""
        offsets = T_object_camera[:, :3, 3] - self.centre
        elevations = np.arcsin(np.clip(unit(offsets) @ self.up, -1, 1))
        return np.stack([np.log(np.linalg.norm(offsets, axis=1) / self.far), elevations], axis=1)


def actions(
    T_world_current: Float[Tensor, "*batch 4 4"], T_world_next: Float[Tensor, "*batch 4 4"], far: float
) -> Float[Tensor, "*batch 7"]:
    """The next camera in the current one's frame: its position over `far`, and its xyzw quaternion with w >= 0."""
    T_current_next = invert(T_world_current) @ T_world_next
    xyzw = roma.rotmat_to_unitquat(T_current_next[..., :3, :3])
    return torch.cat([T_current_next[..., :3, 3] / far, torch.where(xyzw[..., 3:] < 0, -xyzw, xyzw)], dim=-1).float()


def object_views(lesson: Lesson, orbit: Orbit, rng: np.random.Generator) -> Iterator[tuple[Picture, Pose]]:
    """Endless unlit views on black, each with its `T_object_camera`: of the mesh, or cut from the masked views."""
    while lesson.parts:
        T_object_camera = orbit.camera(rng)
        yield as_bytes(render(lesson.parts, CAMERA, T_object_camera).colour), T_object_camera
    order = rng.permutation(len(lesson.views))
    for retina, T_object_real in cycle((Retina(lesson.views[i]), lesson.views[i].T_world_camera) for i in order):
        assert T_object_real is not None
        offset = T_object_real[:3, 3] - orbit.centre
        T_object_camera = orbit.camera(rng, offset)
        zoom = np.linalg.norm(offset) / np.linalg.norm(T_object_camera[:3, 3] - orbit.centre)
        turn = T_object_real[:3, :3].T @ T_object_camera[:3, :3]
        yield on_black(retina, Fixation(turn, float(STRAIGHT_AHEAD.spread / zoom))), T_object_camera


def on_black(retina: Retina, fixation: Fixation) -> Picture:
    """What a fixation sees, with black beyond the image and, if there is one, outside the mask."""
    crop = retina.cut(fixation, SIZE)
    return as_bytes(crop[..., :3] * crop[..., 4:] * (crop[..., 3:4] if retina.masked else 1))


def as_bytes(colour: Float[np.ndarray, "*batch 3"]) -> UInt8[np.ndarray, "*batch 3"]:
    """Colours from 0 to 1, rounded to bytes."""
    return (np.clip(colour, 0, 1) * 255 + 0.5).astype(np.uint8)


def affordable(items: Iterator[Item], most: int, deadline: float) -> list[Item]:
    """The items that can be made before `monotonic()` reaches the deadline."""
    made: list[Item] = []
    while len(made) < most and (len(made) < FEWEST_VIEWS or monotonic() < deadline):
        made.append(next(items))
    return made


def _up(T_object_camera: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "3"]:
    """The direction about which the cameras roll least: square to their x axes, and high in their images."""
    rights, mean_up = T_object_camera[:, :3, 0], -T_object_camera[:, :3, 1].mean(axis=0)
    up = unit(np.linalg.solve(rights.T @ rights / len(rights) + 0.01 * np.eye(3), mean_up))
    return up if up.any() else -T_object_camera[0, :3, 1]
