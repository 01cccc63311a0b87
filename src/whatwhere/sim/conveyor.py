"""A conveyor belt, the part that it carries and the camera above. The belt's top is z = 0, and it runs along +X."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.geometry.camera import Camera
from whatwhere.render.patterns import random_colour
from whatwhere.render.scene import Instance, Light, Material, Mesh
from whatwhere.render.shapes import SHAPES, rectangle, shape
from whatwhere.sim.materials import Finish, built_in_finishes, pick
from whatwhere.sim.settings import Range, check_settings
from whatwhere.sim.surroundings import box_sides
from whatwhere.sim.table import aimed

SCENE_STREAM = 1  # Keeps a scene's random numbers apart from those of the seed with the same number.
PATTERNS = 40
CLEAR_CONTRAST = 15.0  # Grey levels. A flatter pattern is put on the belt only if there is no other.
DISTANCE = 1.0  # Metres from the camera to the middle of the belt.
LIGHT_DISTANCE, LIGHT_ELEVATION = 5.0, (math.radians(45), math.radians(75))
LYING = ("torus", "ell", "arch")  # These would stand on a narrow edge.
PLAIN_SHARE = 0.5
# These are in parts' lengths.
BELT_PATTERN, GROUND_PATTERN, PART_PATTERN = (3.0, 6.0), (3.0, 8.0), (1.5, 3.0)
RAIL_WIDTH, RAIL_HEIGHT, GROUND_DROP = (0.2, 0.45), (0.1, 0.3), (0.3, 1.5)
WEAR_CELL = 0.3
WEAR_CELLS = 4096  # In one turn of the belt.
WEAR = (0.78, 1.08)  # Factors on the pattern's brightness.


@dataclass(frozen=True, kw_only=True)
class BeltSettings:
    """The defaults are the `belt` protocol. `scene` draws one value from each range, and every finish."""

    scene: int = 0
    width: int = 256
    height: int = 192
    frames: int = 200
    fov_x: Range = (math.radians(35), math.radians(55))
    tilt: Range = (math.radians(10), math.radians(30))
    """The camera's angle from straight down."""
    slant: float = math.radians(20)
    """The widest angle between the belt and the image's rows. It runs to the left or to the right."""
    belt_share: Range = (0.55, 0.7)
    """The belt's width, as a share of the frame's height."""
    speed: Range = (2.0, 5.0)
    """Pixels a frame, in the middle of the image."""
    part_pixels: Range = (22.0, 31.0)
    """The longest side of a part, there."""
    parts: Range = (4.5, 5.5)
    """How many parts the image's width holds on average."""
    close_share: float = 0.2
    """The share of parts that nearly touch the one before."""
    noise: float = 0.006
    """The deviation of each pixel's noise, where white is 1."""

    def __post_init__(self) -> None:
        check_settings(self, part_pixels=1, parts=0.1, belt_share=0.01)


@dataclass(frozen=True, eq=False)
class Conveyor:
    """All that the clips of one scene share. Lengths are metres."""

    camera: Camera
    T_world_camera: Float[np.ndarray, "4 4"]
    light: Light
    scenery: tuple[Instance, ...]
    belt_finish: Finish
    belt_material: Material
    pattern_turn: Float[np.ndarray, "2 2"]
    """The pattern lies askew, so that it does not come round again."""
    wear: Float[np.ndarray, "along across"]
    cell: float
    half_width: float
    reach: float
    """Neither a part nor its shadow is seen farther than this from x = 0."""
    speed: float
    spacing: float
    """The mean distance from one part to the next."""
    part_shape: str
    part_finish: Finish
    part: Instance
    """Centred on its box, with the side that it lies on down."""

    def belt(self, travelled: float) -> Instance:
        """The stretch of belt under the camera, after it has run so far."""
        first, last = (math.floor((x - travelled) / self.cell) for x in (-self.reach, self.reach + self.cell))
        cells, across = np.arange(first, last + 1), self.wear.shape[1]
        x, y = np.meshgrid(cells * self.cell, np.linspace(-self.half_width, self.half_width, across), indexing="ij")
        points = np.stack([x, y, np.zeros_like(x)], axis=-1).reshape(-1, 3)
        corner = np.arange(len(points)).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
        faces = np.concatenate([corner + np.array(steps) for steps in ((0, across, 1), (1, across, across + 1))])
        colours = self.wear[cells % len(self.wear)].reshape(-1, 1).repeat(3, axis=1)
        mesh = Mesh(points + np.array([travelled, 0, 0]), faces, points[:, :2] @ self.pattern_turn, colours)
        return Instance(mesh, material=self.belt_material, id=0, casts_shadow=False)


def draw_conveyor(settings: BeltSettings, patterns: Sequence[Finish] | None = None) -> Conveyor:
    """The scene with the number `settings.scene`."""
    rng = np.random.default_rng([SCENE_STREAM, settings.scene, SCENE_STREAM])
    camera = Camera.from_fov(settings.width, settings.height, rng.uniform(*settings.fov_x))
    pixel = DISTANCE / camera.fx
    azimuth = rng.choice([-1, 1]) * math.pi / 2 + settings.slant * rng.uniform(-1, 1)
    T_world_camera = aimed(np.zeros(3), DISTANCE, azimuth, math.pi / 2 - rng.uniform(*settings.tilt), np.zeros(3))
    bearing, height = rng.uniform(0, math.tau), rng.uniform(*LIGHT_ELEVATION)
    light = Light(tuple(aimed(np.zeros(3), LIGHT_DISTANCE, bearing, height, np.zeros(3))[:3, 3]))
    size, half_width = pixel * rng.uniform(*settings.part_pixels), pixel * camera.height / 2
    half_width *= rng.uniform(*settings.belt_share)
    reach = pixel * math.hypot(camera.width, camera.height) * 0.75 + 2 * size

    belt, others = _belt_finish(patterns or built_in_finishes(PATTERNS), rng)
    name = SHAPES[rng.integers(len(SHAPES))]
    finish = Finish("plain", Material(random_colour(rng))) if rng.random() < PLAIN_SHARE else pick(others, rng)
    return Conveyor(
        camera=camera,
        T_world_camera=T_world_camera,
        light=light,
        scenery=_surroundings(half_width, reach, size, others, rng),
        belt_finish=belt,
        belt_material=belt.laid(size * rng.uniform(*BELT_PATTERN), rng),
        pattern_turn=Rotation.from_rotvec((0, 0, rng.uniform(0, math.tau))).as_matrix()[:2, :2],
        wear=rng.uniform(*WEAR, (WEAR_CELLS, round(2 * half_width / (WEAR_CELL * size)) + 2)),
        cell=WEAR_CELL * size,
        half_width=half_width,
        reach=reach,
        speed=pixel * rng.uniform(*settings.speed),
        spacing=pixel * camera.width / rng.uniform(*settings.parts),
        part_shape=name,
        part_finish=finish,
        part=Instance(_part(name, size), material=finish.laid(size * rng.uniform(*PART_PATTERN), rng)),
    )


def _belt_finish(patterns: Sequence[Finish], rng: np.random.Generator) -> tuple[Finish, Sequence[Finish]]:
    """A clear pattern for the belt, and those that are left for all else."""
    contrasts = np.array([finish.contrast for finish in patterns])
    belt = patterns[rng.choice(np.flatnonzero(contrasts >= min(CLEAR_CONTRAST, contrasts.max())))]
    others = [finish for finish in patterns if finish is not belt]
    return belt, others or [finish for finish in built_in_finishes(PATTERNS) if finish is not belt]


def _part(name: str, size: float) -> Mesh:
    mesh = shape(name).scaled(size)
    if name not in LYING or mesh.normals is None:
        return mesh
    over = Rotation.from_rotvec((math.pi / 2, 0, 0))
    return replace(mesh, vertices=over.apply(mesh.vertices), normals=over.apply(mesh.normals))


def _surroundings(
    half_width: float, reach: float, size: float, finishes: Sequence[Finish], rng: np.random.Generator
) -> tuple[Instance, ...]:
    """A rail along each edge, and beyond each another ground."""
    width, height = size * rng.uniform(*RAIL_WIDTH), size * rng.uniform(*RAIL_HEIGHT)
    metal, far, scenery = Material(random_colour(rng)), 4 * reach, []
    for side in (-1, 1):
        drop = size * rng.uniform(*GROUND_DROP)
        inner, outer = side * half_width, side * (half_width + width)
        low, high = np.array([-reach, min(inner, outer), -drop]), np.array([reach, max(inner, outer), height])
        _, _, left, right, _, top = box_sides(low, high)
        # The upright sides throw the same shadow as the whole rail.
        scenery += [Instance(face, material=metal, id=0, casts_shadow=face is not top) for face in (left, right, top)]
        ground = rectangle((-far, 0, -drop), (2 * far, 0, 0), (0, side * far, 0))
        material = pick(finishes, rng).laid(size * rng.uniform(*GROUND_PATTERN), rng)
        scenery.append(Instance(ground, material=material, id=0, casts_shadow=False))
    return tuple(scenery)
