"""Where the camera and the objects of a room go. The floor is z = 0, with the origin at its centre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.poses import from_rotations
from whatwhere.render.scene import Mesh
from whatwhere.render.shapes import SHAPES, shape
from whatwhere.sim.settings import RoomSettings

Poses = Float[np.ndarray, "frames 4 4"]

CAMERA_CLEARANCE = 0.4  # Metres from the camera to any wall or object.
SMOOTHNESS = 0.9  # The correlation of a smooth camera's successive steps.
# Shapes, sizes and speeds are redrawn only when no camera suits them, or small, slow objects would be favoured.
CAST_ATTEMPTS, CAMERA_ATTEMPTS, PLACE_ATTEMPTS = 20, 100, 6
LEVEL_CAMERA = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # OpenCV axes, looking along +X.


@dataclass(frozen=True, eq=False)
class Body:
    """An object before it is placed."""

    shape: str
    mesh: Mesh
    speed: float
    radius: float  # Of the sphere, or for a sliding object the upright cylinder, that holds it however it turns.


@dataclass(frozen=True, eq=False)
class Layout:
    """The poses of the camera and of each body in every frame."""

    T_world_camera: Poses
    bodies: Sequence[Body]
    T_world_bodies: Sequence[Poses]


def draw_layout(settings: RoomSettings, rng: np.random.Generator) -> Layout:
    """Draw paths along which nothing touches a wall, the camera or another object."""
    for _ in range(CAST_ATTEMPTS):
        bodies = [_draw_body(settings, rng) for _ in range(settings.objects)]
        for _ in range(CAMERA_ATTEMPTS):
            eyes, headings = _camera_path(settings, rng)
            if not _inside(eyes, CAMERA_CLEARANCE, settings):
                continue
            paths = _place(bodies, eyes, headings[settings.frames // 2], settings, rng)
            if paths is not None:
                T_world_camera = from_rotations(_camera_turns(headings, settings, rng), eyes)
                poses = [from_rotations(_body_turns(settings, rng), path) for path in paths]
                return Layout(T_world_camera, bodies, poses)
    raise WhatwhereError(
        f"{settings.objects} objects cannot move for {settings.frames} frames in this room without colliding. "
        "Ask for fewer frames, for fewer, smaller or slower objects, or for a larger room."
    )


def _draw_body(settings: RoomSettings, rng: np.random.Generator) -> Body:
    name = SHAPES[rng.integers(len(SHAPES))]
    mesh = shape(name).scaled(rng.uniform(*settings.object_size))
    radius = mesh.radius if settings.tumbling else np.linalg.norm(mesh.vertices[:, :2], axis=1).max()
    return Body(name, mesh, rng.uniform(*settings.object_speed), radius)


def wander(frames: int, limit: float, smooth: bool, rng: np.random.Generator) -> Float[np.ndarray, " frames"]:
    """A random walk whose steps are uniform within `limit`, whether independent or smooth."""
    draws = rng.normal(size=frames)
    if smooth:
        for frame in range(1, frames):
            draws[frame] = SMOOTHNESS * draws[frame - 1] + math.sqrt(1 - SMOOTHNESS**2) * draws[frame]
    return np.cumsum([limit * math.erf(draw / math.sqrt(2)) for draw in draws])


def _camera_path(
    settings: RoomSettings, rng: np.random.Generator
) -> tuple[Float[np.ndarray, "frames 3"], Float[np.ndarray, " frames"]]:
    frames, smooth = settings.frames, settings.smooth_camera
    x, y = (
        rng.uniform(-side / 2, side / 2) + wander(frames, settings.camera_step, smooth, rng)
        for side in settings.room[:2]
    )
    eyes = np.stack([x, y, np.full(frames, rng.uniform(*settings.camera_height))], axis=1)
    return eyes, rng.uniform(0, math.tau) + wander(frames, settings.camera_pan, smooth, rng)


def _camera_turns(headings: Float[np.ndarray, " frames"], settings: RoomSettings, rng: np.random.Generator) -> Rotation:
    # The sine folds a walk into the allowed tilt, and at this step the camera tilts no faster than it pans.
    step = settings.camera_pan / max(settings.camera_tilt, settings.camera_pan, 1e-9)
    phases = [rng.uniform(0, math.tau) + wander(settings.frames, step, settings.smooth_camera, rng) for _ in range(2)]
    pitch, roll = settings.camera_tilt * np.sin(phases)
    return Rotation.from_euler("ZYX", np.stack([headings, pitch, roll], axis=1)) * LEVEL_CAMERA


def _place(
    bodies: Sequence[Body],
    eyes: Float[np.ndarray, "frames 3"],
    heading: float,
    settings: RoomSettings,
    rng: np.random.Generator,
) -> list[Float[np.ndarray, "frames 3"]] | None:
    """A free straight path for each body, or None if one is not found soon."""
    axes = 3 if settings.tumbling else 2
    middle = settings.frames // 2
    times = np.arange(settings.frames)[:, None] - middle
    taken = [(eyes, CAMERA_CLEARANCE)]
    for body in bodies:
        for _ in range(PLACE_ATTEMPTS):
            bearing = heading + settings.object_bearing * rng.uniform(-1, 1)
            x, y = eyes[middle, :2] + rng.uniform(*settings.object_distance) * np.array(
                [np.cos(bearing), np.sin(bearing)]
            )
            z = rng.uniform(0, settings.room[2]) if settings.tumbling else -body.mesh.vertices[:, 2].min()
            direction = rng.normal(size=3) * (1, 1, settings.tumbling)
            path = (x, y, z) + times * body.speed * direction / np.linalg.norm(direction)
            gaps = (np.linalg.norm((path - other)[:, :axes], axis=1).min() - radius for other, radius in taken)
            if _inside(path[:, :axes], body.radius, settings) and min(gaps) > body.radius:
                taken.append((path, body.radius))
                break
        else:
            return None
    return [path for path, _ in taken[1:]]


def _inside(path: Float[np.ndarray, "frames axes"], margin: float, settings: RoomSettings) -> bool:
    """Whether a path of (x, y) or (x, y, z) keeps `margin` from the room's sides."""
    half = np.array(settings.room[: path.shape[1]]) / 2
    centre = half * (0, 0, 1)[: path.shape[1]]
    return bool((np.abs(path - centre) <= half - margin).all())


def _body_turns(settings: RoomSettings, rng: np.random.Generator) -> Rotation:
    if settings.tumbling:
        axis, start = rng.normal(size=3), Rotation.from_quat(rng.normal(size=4))
    else:
        axis, start = (np.array([0.0, 0.0, 1.0]), Rotation.from_rotvec([0, 0, rng.uniform(0, math.tau)]))
    turn = settings.object_turn * rng.uniform(-1, 1) * axis / np.linalg.norm(axis)
    return Rotation.from_rotvec(np.arange(settings.frames)[:, None] * turn) * start
