"""Clips of vehicles at a town's junctions, from a camera that follows one of them, with their ground truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.poses import from_rotations
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.truth import TrueObject, Truth
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, Light
from whatwhere.sim.layout import LEVEL_CAMERA, Poses, wander
from whatwhere.sim.materials import Finish
from whatwhere.sim.settings import Range, check_settings
from whatwhere.sim.surroundings import clip_generator, exposed
from whatwhere.sim.table import aimed
from whatwhere.sim.towns import TOWNS, Town, Towns, town
from whatwhere.sim.vehicles import BUILDS, PAINTS, vehicle

LANE = 2.1  # Metres to the right of a road's middle.
TURN_RADII = {-1: 4.5, 1: 7.0}  # To the right and to the left.
APPROACH = 18.0  # In the middle frame a vehicle is within this of its junction, along its route.
GAP = 0.6  # Between vehicles, and from the camera to a vehicle or a building.
SPINE_POINTS, SIGHT_POINTS = 12, 20
SUN_DISTANCE, SUN_ELEVATION = 2000.0, (math.radians(35), math.radians(75))
SHADOW_REACH = 60.0  # A block whose middle is farther from the camera throws no shadow.
SKIES = ((0.45, 0.65, 0.92), (0.85, 0.86, 0.88))  # A sky lies between clear and overcast.
ATTEMPTS, PLACE_ATTEMPTS = 300, 60


@dataclass(frozen=True, kw_only=True)
class StreetSettings:
    """The defaults are the `street` protocol. Lengths are metres, angles radians, and rates are per frame."""

    towns: Towns = "train"
    width: int = 128
    height: int = 128
    fov_x: float = math.radians(90)
    frames: int = 7
    noise: float = 0.004
    """The deviation of each pixel's noise, where white is 1."""

    vehicles: tuple[int, int] = (1, 4)
    speed: Range = (0.12, 0.35)
    farthest: float = 18.0
    """In the middle frame every vehicle is in the field of view, and no farther from the camera than this."""

    camera_distance: Range = (5.0, 9.0)
    """Level distance from the vehicle that it follows, in the middle frame."""
    camera_height: Range = (1.6, 3.4)
    camera_aside: float = math.radians(20)
    """How far to one side of that vehicle it may look."""
    camera_step: float = 0.15
    """The most that its offset from that vehicle changes along each level axis."""
    camera_pan: float = math.radians(3)
    smooth_camera: bool = False
    """Steps and pans change gradually, instead of being drawn afresh each frame."""

    def __post_init__(self) -> None:
        if self.towns not in TOWNS:
            raise WhatwhereError(f"There are no towns {self.towns!r}. They are {', '.join(TOWNS)}.")
        check_settings(self, vehicles=1)


def street_clip(
    settings: StreetSettings, seed: int, index: int, patterns: Sequence[Finish] | None = None
) -> tuple[list[Frame], list[Truth]]:
    """Render clip `index` of the data set `seed` in memory. The camera follows vehicle 1. The sky has no depth."""
    # Each set of towns has its own stream, or one seed would put the same traffic in both.
    rng = clip_generator(seed, index).spawn(len(TOWNS))[list(TOWNS).index(settings.towns)]
    place = town(int(rng.choice(TOWNS[settings.towns])), patterns)
    count = rng.integers(*settings.vehicles, endpoint=True)
    kinds, paints = (rng.choice(list(names), count).tolist() for names in (BUILDS, PAINTS))
    T_world_cameras, routes = _traffic(place, kinds, settings, rng)
    eye = T_world_cameras[settings.frames // 2, :3, 3]
    sun = aimed(eye, SUN_DISTANCE, rng.uniform(0, math.tau), rng.uniform(*SUN_ELEVATION), np.zeros(3))[:3, 3]
    sky = np.average(SKIES, axis=0, weights=rng.dirichlet((1, 1))).astype(np.float32)
    blocks = [replace(one, casts_shadow=math.dist(one.mesh.centre, eye) < SHADOW_REACH) for one in place.blocks]
    camera = Camera.from_fov(settings.width, settings.height, settings.fov_x)

    frames, truths = [], []
    for time, T_world_camera in enumerate(T_world_cameras):
        bodies = [TrueObject(slot + 1, kinds[slot], paints[slot], route[time]) for slot, route in enumerate(routes)]
        instances = [Instance(vehicle(one.shape, one.material), one.T_world_object, id=one.id) for one in bodies]
        view = render([*instances, *blocks, *place.ground], camera, T_world_camera, Light(tuple(sun)))
        image = exposed(view.colour + (1 - view.coverage[..., None]) * sky, settings.noise, rng)
        frames.append(Frame(f"{time:05d}", image.copy, camera, T_world_camera))
        truths.append(Truth(view.depth, view.instances, tuple(bodies)))
    return frames, truths


def _traffic(
    place: Town, kinds: Sequence[str], settings: StreetSettings, rng: np.random.Generator
) -> tuple[Poses, list[Poses]]:
    """The camera's path and each vehicle's. The bearing is drawn once, or those along the road would be favoured."""
    bearing = rng.uniform(0, math.tau)
    for _ in range(ATTEMPTS):
        junction = rng.choice(place.junctions)
        followed = _route(junction, settings, rng)
        cameras = _follow(followed, bearing, settings, rng)
        if place.built_on(cameras[:, :2, 3], GAP):
            continue
        routes: list[Poses] = []
        for _ in kinds:
            tried = (_route(junction, settings, rng) for _ in range(PLACE_ATTEMPTS)) if routes else iter([followed])
            fitting = (
                route
                for route in tried
                if _in_sight(route, cameras, place, settings) and _clear([*routes, route], kinds, cameras)
            )
            if (route := next(fitting, None)) is None:
                break
            routes.append(route)
        else:
            return cameras, routes
    raise WhatwhereError(
        f"{len(kinds)} vehicles cannot drive for {settings.frames} frames in sight of this camera without colliding. "
        "Ask for fewer frames or vehicles, or for another camera distance."
    )


def _route(junction: Float[np.ndarray, "2"], settings: StreetSettings, rng: np.random.Generator) -> Poses:
    """At a steady speed from any side, on the right of the road, and straight on or round a corner."""
    times = np.arange(settings.frames) - settings.frames // 2
    run = rng.triangular(-APPROACH, 0, APPROACH) + rng.uniform(*settings.speed) * times
    # Places are complex numbers, and the vehicle arrives along the real axis.
    places, headings = run - 1j * LANE, np.zeros(len(run))
    if side := int(rng.integers(-1, 2)):
        radius = TURN_RADII[side]
        into = run + radius * math.pi / 4
        arc = into.clip(0, radius * math.pi / 2)
        headings = side * arc / radius
        centre = complex(side * LANE - radius, side * radius - LANE)
        places = centre + np.exp(1j * headings) * (into - arc - 1j * side * radius)
    quarter = rng.integers(4) * math.pi / 2
    places = complex(*junction) + places * np.exp(1j * quarter)
    turns = Rotation.from_rotvec(np.outer(headings + quarter, (0, 0, 1)))
    return from_rotations(turns, np.stack([places.real, places.imag, np.zeros(len(run))], axis=1))


def _follow(route: Poses, bearing: float, settings: StreetSettings, rng: np.random.Generator) -> Poses:
    """A camera that goes with a vehicle, at `bearing` from its nose in the middle frame, and strays."""
    frames, middle = settings.frames, settings.frames // 2
    limits = (settings.camera_step, settings.camera_step, settings.camera_pan)
    walks = np.array([wander(frames, limit, settings.smooth_camera, rng) for limit in limits])
    x, y, pan = walks - walks[:, middle, None]
    outward = math.atan2(route[middle, 1, 0], route[middle, 0, 0]) + bearing
    distance, height = rng.uniform(*settings.camera_distance), rng.uniform(*settings.camera_height)
    offsets = [x + distance * math.cos(outward), y + distance * math.sin(outward), np.full(frames, height)]
    headings = outward + math.pi + settings.camera_aside * rng.uniform(-1, 1) + pan
    pitch = rng.uniform(0, math.atan2(height, distance))
    turns = Rotation.from_euler("ZY", np.stack([headings, np.full(frames, pitch)], axis=1)) * LEVEL_CAMERA
    return from_rotations(turns, route[:, :3, 3] + np.stack(offsets, axis=1))


def _in_sight(route: Poses, cameras: Poses, place: Town, settings: StreetSettings) -> bool:
    """Whether, in the middle frame, a vehicle is near, ahead and behind no building."""
    camera, position = cameras[len(cameras) // 2], route[len(route) // 2, :3, 3]
    x, _, z = (position - camera[:3, 3]) @ camera[:3, :3]
    if math.hypot(x, z) > settings.farthest or abs(math.atan2(x, z)) > settings.fov_x / 2:
        return False
    return not place.built_on(np.linspace(camera[:2, 3], position[:2], SIGHT_POINTS))


def _clear(routes: Sequence[Poses], kinds: Sequence[str], cameras: Poses) -> bool:
    """Whether the last vehicle keeps its gap from the camera and from the others. Each is a line with a width."""
    bodies = [(cameras[:, None, :2, 3], 0.0)]
    for route, kind in zip(routes, kinds, strict=False):
        along = np.linspace(-0.5, 0.5, SPINE_POINTS)[:, None] * BUILDS[kind].length
        bodies.append((route[:, None, :2, 3] + along * route[:, None, :2, 0], BUILDS[kind].width / 2))
    spine, half = bodies.pop()
    return all(
        np.linalg.norm(spine[:, :, None] - other[:, None], axis=-1).min() > half + width + GAP
        for other, width in bodies
    )
