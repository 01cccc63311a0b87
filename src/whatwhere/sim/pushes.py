"""Clips in which objects are pushed over a table while the camera moves, for discovery to learn from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import unit
from whatwhere.recordings.poses import from_rotations
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.truth import TrueObject, Truth
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, bounds, placed
from whatwhere.sim.layout import Poses
from whatwhere.sim.materials import Finish
from whatwhere.sim.settings import Range, check_settings
from whatwhere.sim.surroundings import clip_generator, exposed
from whatwhere.sim.table import aimed, draw_scenery, footprint, standing

Objects = Mapping[str, Sequence[Instance]] | Sequence[Sequence[Instance]]
"""Each object's parts, with its own +Z up. Names, if given, go into the truth."""

CLEARANCE = 0.04  # Metres from the camera to the table or an object.
LEAST_FORESHORTENING = 0.5  # An object that slides along the line of sight is sped up by no more than 1 over this.
AIM_SHARE = 0.25  # The first object is within this share of the camera's distance from its aim.
LAYOUT_ATTEMPTS, PLACE_ATTEMPTS = 200, 100


@dataclass(frozen=True, kw_only=True)
class PushSettings:
    """Lengths are metres, angles radians, and rates per frame. At 128 pixels, 0.009 radians is one pixel."""

    width: int = 128
    height: int = 128
    fov_x: float = math.radians(60)
    frames: int = 7
    noise: float = 0.005
    """The deviation of each pixel's noise, where white is 1."""
    table: float = 1.0
    pattern_metres: Range = (0.3, 0.6)

    distance: Range = (0.25, 0.9)
    """From the camera to the point of the table that it aims at, in the middle frame."""
    elevation: Range = (math.radians(15), math.radians(80))
    roll: float = math.radians(10)
    camera_step: float = 0.035
    """The longest step along each axis, as a share of that distance."""
    camera_turn: float = math.radians(1.5)
    """The widest turn about each axis."""

    objects: tuple[int, int] = (1, 5)
    """The fewest and the most in a clip. They may be copies of one."""
    spread: float = 0.3
    """In the middle frame their centres are within this of the table's."""
    pushed_share: float = 0.85
    object_speed: Range = (0.009, 0.036)
    """As an angle seen from the camera."""
    object_turn: float = math.radians(6)

    def __post_init__(self) -> None:
        check_settings(self, objects=1, distance=CLEARANCE, pattern_metres=0.001)


def push_clip(
    objects: Objects, settings: PushSettings, seed: int, index: int, patterns: Sequence[Finish] | None = None
) -> tuple[list[Frame], list[Truth]]:
    """Render clip `index` of the data set `seed` in memory. Without `patterns`, the built-in ones are used."""
    rng = clip_generator(seed, index)
    named = list(
        objects.items() if isinstance(objects, Mapping) else ((f"object-{n}", o) for n, o in enumerate(objects))
    )
    if not named:
        raise WhatwhereError("A table needs at least one object.")
    cast = [named[at] for at in rng.integers(len(named), size=rng.integers(*settings.objects, endpoint=True))]
    T_world_cameras, T_world_objects = _layout(np.array([bounds(parts) for _, parts in cast]), settings, rng)
    scenery, light = draw_scenery(settings.table, settings.pattern_metres, rng, patterns)
    camera = Camera.from_fov(settings.width, settings.height, settings.fov_x)

    frames, truths = [], []
    for time, T_world_camera in enumerate(T_world_cameras):
        instances, bodies = [], []
        for slot, path in enumerate(T_world_objects):
            name, parts = cast[slot]
            instances += placed(parts, path[time], slot + 1)
            bodies.append(TrueObject(slot + 1, name, name, path[time]))
        view = render([*instances, *scenery], camera, T_world_camera, light)
        frames.append(Frame(f"{time:05d}", exposed(view.colour, settings.noise, rng).copy, camera, T_world_camera))
        truths.append(Truth(view.depth, view.instances, tuple(bodies)))
    return frames, truths


def _layout(
    boxes: Float[np.ndarray, "n 2 3"], settings: PushSettings, rng: np.random.Generator
) -> tuple[Poses, list[Poses]]:
    """The camera's path and each object's. If the objects will not all fit, the last ones are left out."""
    speeds = rng.uniform(*settings.object_speed, len(boxes)) * (rng.random(len(boxes)) < settings.pushed_share)
    times = np.arange(settings.frames) - settings.frames // 2
    for attempt in range(LAYOUT_ATTEMPTS):
        count = len(boxes) - (len(boxes) - settings.objects[0] + 1) * attempt // LAYOUT_ATTEMPTS
        distance = rng.uniform(*settings.distance)
        aim = _in_disc(settings.spread, 1, rng)[0]
        cameras = _camera_path(aim, distance, settings, rng)
        if cameras[:, 2, 3].min() < CLEARANCE:
            continue
        paths: list[np.ndarray] = []
        for slot in range(count):
            places = _in_disc(settings.spread if slot else AIM_SHARE * distance, PLACE_ATTEMPTS, rng)
            tried = _slides(places if slot else aim + places, speeds[slot], times, cameras[len(times) // 2], rng)
            free = _free(tried, boxes[: slot + 1], paths, cameras[:, :3, 3], settings)
            if not free.any():
                break
            paths.append(tried[free][0])
        else:
            turns = settings.object_turn * rng.uniform(-1, 1, count) * (speeds[:count] > 0)
            headings = rng.uniform(0, math.tau, (count, 1)) + turns[:, None] * times
            return cameras, [
                np.array([standing(boxes[slot], *step) for step in zip(paths[slot], headings[slot], strict=True)])
                for slot in range(count)
            ]
    raise WhatwhereError(
        f"These objects cannot slide for {settings.frames} frames on a {settings.table:g} m table without colliding. "
        "Ask for fewer frames, for fewer, smaller or slower objects, or for a larger table."
    )


def _in_disc(radius: float, count: int, rng: np.random.Generator) -> Float[np.ndarray, "count 2"]:
    return unit(rng.normal(size=(count, 2))) * radius * np.sqrt(rng.random((count, 1)))


def _camera_path(
    aim: Float[np.ndarray, "2"], distance: float, settings: PushSettings, rng: np.random.Generator
) -> Poses:
    """Independent steps and turns, to either side of a middle frame that faces `aim`."""
    roll = np.array([0, 0, settings.roll * rng.uniform(-1, 1)])
    middle = aimed(np.append(aim, 0), distance, rng.uniform(0, math.tau), rng.uniform(*settings.elevation), roll)
    walks = np.cumsum(rng.uniform(-1, 1, (2, settings.frames, 3)), axis=1)
    steps, turns = walks - walks[:, settings.frames // 2, None]
    return middle @ from_rotations(
        Rotation.from_rotvec(settings.camera_turn * turns), settings.camera_step * distance * steps
    )


def _slides(
    places: Float[np.ndarray, "n 2"], speed: float, times: np.ndarray, camera: np.ndarray, rng: np.random.Generator
) -> Float[np.ndarray, "n frames 2"]:
    """Straight paths through `places`, in any direction, that the camera sees as the angle `speed` a frame."""
    sight = np.pad(places, ((0, 0), (0, 1))) - camera[:3, 3]
    directions = unit(rng.normal(size=places.shape))
    across = np.sqrt(1 - (unit(sight)[:, :2] * directions).sum(axis=1) ** 2).clip(LEAST_FORESHORTENING)
    steps = directions * (speed * np.linalg.norm(sight, axis=1) / across)[:, None]
    return places[:, None] + times[:, None] * steps[:, None]


def _free(
    tried: Float[np.ndarray, "n frames 2"],
    boxes: Float[np.ndarray, "objects 2 3"],
    paths: Sequence[Float[np.ndarray, "frames 2"]],
    eyes: Float[np.ndarray, "frames 3"],
    settings: PushSettings,
) -> np.ndarray:
    """Which paths keep the last of `boxes` on the table, and clear of the camera and of the others on `paths`."""
    *radii, radius = footprint(boxes)
    free = np.abs(tried).max(axis=2) + radius <= settings.table / 2
    above = eyes[:, 2] > np.ptp(boxes[-1, :, 2]) + CLEARANCE
    free &= above | (np.linalg.norm(tried - eyes[:, :2], axis=2) > radius + CLEARANCE)
    for path, other in zip(paths, radii, strict=True):
        free &= np.linalg.norm(tried - path, axis=2) > radius + other
    return free.all(axis=1) & (np.linalg.norm(tried[:, len(eyes) // 2], axis=1) <= settings.spread)
