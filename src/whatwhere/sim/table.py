"""Objects at rest on a table in a room. The origin is the middle of the table's top, and +Z is up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Clip, Frame, Recording
from whatwhere.render.renderer import Rendering, render
from whatwhere.render.scene import Instance, Light, bounds, placed
from whatwhere.sim.materials import Finish, built_in_finishes
from whatwhere.sim.settings import Range
from whatwhere.sim.surroundings import box_sides, exposed

Pose = Float[np.ndarray, "4 4"]
Numbers = float | Float[np.ndarray, "*batch"]
Box = tuple[float, float, float, float]  # Left, top, width and height in pixels.

ROOM = np.array([(-3.0, -3.0, -0.75), (3.0, 3.0, 2.0)])
TABLE_THICKNESS, LEG_WIDTH = 0.04, 0.05
LIGHT_BOX = ((-1.5, -1.5, 1.2), (1.5, 1.5, 1.9))
PATTERNS = 20
WALL_PATTERN_METRES = 1.5
ORBIT_NODS = 3  # How often the camera rises and sinks on its way round.
ATTEMPTS = 200


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """The defaults are the `clutter` protocol. Lengths are metres and angles radians."""

    width: int = 640
    height: int = 480
    fov_x: float = math.radians(60)
    noise: float = 0.005
    """The deviation of each pixel's noise, where white is 1."""
    table: float = 1.0
    """The side of its square top."""
    pattern_metres: Range = (0.3, 0.6)
    spread: float = 0.22
    """Several objects stand with their centres within this of the table's."""
    centred: bool = True
    """Whether a lone object stands in the middle."""
    elevation: Range = (math.radians(20), math.radians(60))
    wobble: float = math.radians(3)
    """How far the camera may be turned from its aim, about each axis."""
    frames: int = 100
    orbit_diagonals: Range = (2.0, 2.6)
    """The orbit's distance, in diagonals of the box around the objects."""
    distance: Range = (0.6, 0.9)
    """Of a single frame from the middle of the objects."""
    least_visible: float = 0.5
    """The share of each object's silhouette that a single frame shows, inside the frame and unhidden."""

    @property
    def camera(self) -> Camera:
        """The intrinsics of every frame."""
        return Camera.from_fov(self.width, self.height, self.fov_x)


@dataclass(frozen=True, eq=False)
class TableScene:
    """Object `i` has the id `i + 1`, and all else 0. Its pose is the truth, for scoring."""

    settings: TableSettings
    objects: tuple[Sequence[Instance], ...]
    """Each in its own frame."""
    T_world_objects: tuple[Pose, ...]
    scenery: tuple[Instance, ...]
    light: Light

    def parts(self, index: int | None = None) -> list[Instance]:
        """One object, or all of them, in the world's frame."""
        indices = range(len(self.objects)) if index is None else [index]
        return [part for i in indices for part in placed(self.objects[i], self.T_world_objects[i], i + 1)]

    def render(self, T_world_camera: Pose) -> Rendering:
        """Colour, depth and ids, without noise."""
        return render([*self.parts(), *self.scenery], self.settings.camera, T_world_camera, self.light)

    def image(self, T_world_camera: Pose, seed: int = 0) -> UInt8[np.ndarray, "h w 3"]:
        """What the camera records. The seed is the noise's."""
        return exposed(self.render(T_world_camera).colour, self.settings.noise, np.random.default_rng(seed))


@dataclass(frozen=True, eq=False)
class ClutteredFrame:
    """One posed image without a mask, and the truth about each object."""

    observation: Observation
    boxes: tuple[Box, ...]
    """Around its visible pixels."""
    visible: tuple[float, ...]
    """The share of its silhouette that is seen."""


def draw_table(
    objects: Sequence[Sequence[Instance]],
    rng: np.random.Generator,
    settings: TableSettings | None = None,
    finishes: Sequence[Finish] | None = None,
) -> TableScene:
    """Stand each object on the table with its own +Z up, at any heading, and touching no other."""
    settings = settings or TableSettings()
    scenery, light = draw_scenery(settings.table, settings.pattern_metres, rng, finishes)
    return TableScene(settings, tuple(objects), _stand(objects, settings, rng), scenery, light)


def draw_scenery(
    side: float, pattern_metres: Range, rng: np.random.Generator, finishes: Sequence[Finish] | None = None
) -> tuple[tuple[Instance, ...], Light]:
    """An empty table, the room around it, and the light."""
    finishes = finishes or built_in_finishes(PATTERNS)

    def covered(low: np.ndarray, high: np.ndarray, finish: Finish, metres: float) -> list[Instance]:
        material = finish.laid(metres, rng)
        return [Instance(face, material=material, id=0, casts_shadow=False) for face in box_sides(low, high)]

    top, legs, walls, floor = (finishes[index] for index in rng.integers(len(finishes), size=4))
    half, metres = side / 2, rng.uniform(*pattern_metres)
    scenery = covered(np.array([-half, -half, -TABLE_THICKNESS]), np.array([half, half, 0.0]), top, metres)
    for x, y in ((x, y) for x in (-half, half - LEG_WIDTH) for y in (-half, half - LEG_WIDTH)):
        low, high = np.array([x, y, ROOM[0, 2]]), np.array([x + LEG_WIDTH, y + LEG_WIDTH, -TABLE_THICKNESS])
        scenery += covered(low, high, legs, metres)[:4]
    scenery += covered(ROOM[0], ROOM[1], walls, WALL_PATTERN_METRES)[:4]
    scenery += covered(ROOM[0], ROOM[1], floor, WALL_PATTERN_METRES)[4:]
    x, y, z = rng.uniform(*LIGHT_BOX)
    return tuple(scenery), Light((x, y, z))


def footprint(box: Float[np.ndarray, "*batch 2 3"]) -> Float[np.ndarray, "*batch"]:
    """The radius of the circle that holds an upright box at any heading."""
    return np.linalg.norm(box[..., 1, :2] - box[..., 0, :2], axis=-1) / 2


def standing(box: Float[np.ndarray, "2 3"], place: Float[np.ndarray, "2"], heading: float) -> Pose:
    """The pose that stands an object with this box on the table, centred over `place`."""
    T = np.eye(4)
    T[:3, :3] = Rotation.from_rotvec((0, 0, heading)).as_matrix()
    T[:3, 3] = (*place, 0) - T[:3, :3] @ (*box.mean(axis=0)[:2], box[0, 2])
    return T


def orbit(scene: TableScene, rng: np.random.Generator) -> Recording:
    """Once round the objects as a hand would go: up and down, in and out, and never quite on aim.

    Frames have poses but no masks, and are rendered each time they are loaded.
    """
    settings, box = scene.settings, bounds(scene.parts())
    turn = 2 * np.pi * np.arange(settings.frames) / settings.frames

    def wave(limits: Range, cycles: float) -> np.ndarray:
        return np.interp(np.sin(cycles * turn + rng.uniform(0, 2 * np.pi)), (-1, 1), limits)

    distance = np.linalg.norm(box[1] - box[0]) * wave(settings.orbit_diagonals, 2)
    azimuth, elevation = turn + rng.uniform(0, 2 * np.pi), wave(settings.elevation, ORBIT_NODS)
    wobble = np.stack([wave((-settings.wobble, settings.wobble), rng.uniform(3, 7)) for _ in range(3)], axis=-1)
    poses = aimed(box.mean(axis=0), distance, azimuth, elevation, wobble)
    frames = [
        Frame(f"{index:05d}", partial(scene.image, T, int(rng.integers(2**32))), settings.camera, T)
        for index, T in enumerate(poses)
    ]
    return Recording([Clip("", frames)])


def cluttered_frame(scene: TableScene, rng: np.random.Generator) -> ClutteredFrame:
    """A view from any side in which enough of every object is seen."""
    settings, camera = scene.settings, scene.settings.camera
    centre = bounds(scene.parts()).mean(axis=0)
    # Visibility is judged at a quarter of the size, and whole silhouettes in a frame twice as wide and high.
    small = camera.resized(max(camera.width // 4, 1), max(camera.height // 4, 1))
    wide = Camera(2 * small.width, 2 * small.height, small.fx, small.fy, small.width, small.height)
    for _ in range(ATTEMPTS):
        ranges = (settings.distance, (0, 2 * np.pi), settings.elevation)
        distance, azimuth, elevation = (np.array(rng.uniform(*limits)) for limits in ranges)
        T = aimed(centre, distance, azimuth, elevation, rng.uniform(-settings.wobble, settings.wobble, 3))
        ids = render(scene.parts(), small, T).instances
        visible = tuple(
            min(float((ids == i + 1).sum() / max(np.count_nonzero(render(scene.parts(i), wide, T).instances), 1)), 1.0)
            for i in range(len(scene.objects))
        )
        if min(visible) > 0 and min(visible) >= settings.least_visible:
            view = scene.render(T)
            boxes = tuple(_box(view.instances == i + 1) for i in range(len(scene.objects)))
            return ClutteredFrame(Observation(exposed(view.colour, settings.noise, rng), camera, T), boxes, visible)
    raise WhatwhereError(f"No view shows {settings.least_visible:.0%} of every object. Use fewer, or step back.")


def _stand(
    objects: Sequence[Sequence[Instance]], settings: TableSettings, rng: np.random.Generator
) -> tuple[Pose, ...]:
    if not objects:
        raise WhatwhereError("A table needs at least one object.")
    boxes = np.array([bounds(parts) for parts in objects])
    radii = footprint(boxes)
    spread = settings.spread if len(objects) > 1 or not settings.centred else 0.0
    for _ in range(ATTEMPTS):
        places = np.empty((0, 2))
        for index, radius in enumerate(radii):
            tried = rng.uniform(-spread, spread, (ATTEMPTS, 2))
            free = (np.linalg.norm(tried[:, None] - places, axis=-1) >= radius + radii[:index]).all(axis=1)
            free &= (np.linalg.norm(tried, axis=1) <= spread) & (
                np.abs(tried).max(axis=1) + radius <= settings.table / 2
            )
            if not free.any():
                break
            places = np.vstack([places, tried[free][0]])
        else:
            return tuple(standing(*pair, rng.uniform(0, 2 * np.pi)) for pair in zip(boxes, places, strict=True))
    raise WhatwhereError(
        f"These {len(objects)} objects do not fit on the table. Use fewer, or a larger spread or table."
    )


def aimed(
    target: np.ndarray, distance: Numbers, azimuth: Numbers, elevation: Numbers, wobble: np.ndarray
) -> Float[np.ndarray, "*batch 4 4"]:
    """Level cameras that face `target`, each then turned by the rotation vector `wobble`."""
    outward = np.stack(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1
    )
    T = look_at(target + np.asarray(distance)[..., None] * outward, target)
    T[..., :3, :3] = T[..., :3, :3] @ Rotation.from_rotvec(wobble).as_matrix()
    return T


def _box(mask: np.ndarray) -> Box:
    rows, columns = np.nonzero(mask)
    if not len(rows):
        return 0.0, 0.0, 0.0, 0.0
    return float(columns.min()), float(rows.min()), float(np.ptp(columns) + 1), float(np.ptp(rows) + 1)
