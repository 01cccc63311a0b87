"""One object in empty space, and a camera that flies around it. Lengths are metres and angles radians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, sphere_directions, unit
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.truth import TrueObject, Truth
from whatwhere.render.patterns import random_colour
from whatwhere.render.renderer import UNLIT, Rendering, render
from whatwhere.render.scene import Instance, Light, bounds, placed
from whatwhere.sim.materials import built_in_finishes, tile_finishes
from whatwhere.sim.surroundings import box_sides, exposed

Pose = Float[np.ndarray, "4 4"]
Backdrop = Literal["black", "plain", "pattern", "tile"]

WORLD_SHIFT = 1.0  # The object's centre lies within this of the world's origin, along each axis.
LIGHT_DIAGONALS = 100  # So far away that only its direction matters.
BACKDROP_REACHES = 2.0  # The walls stand this many times farther from the object than the camera may go.
BACKDROP_PATTERNS, BACKDROP_TILES = 20, 100
CLIP_FRAMES = 60

_tiles = cache(tile_finishes)


@dataclass(frozen=True, kw_only=True)
class SingleSettings:
    """The defaults are the `ycb77` protocol."""

    width: int = 128
    height: int = 128
    fov_x: float = math.radians(42.6)
    diagonals: tuple[float, float] = (1.5, 3.0)
    """The camera's least and greatest distance from the centre of the object's box, in diagonals of that box."""
    metres: tuple[float, float] = (0.0, 0.0)
    """Added to each."""
    roll: bool = True
    """Whether a random view has any roll, or has the object's +Z up. A move may always have any roll."""
    off_centre: float = 0.1
    """How far the object's centre may be from a random view's, as a share of the frame's width and of its height."""
    lit: bool = True
    """By a distant light from a random direction, which stays put for the episode."""
    noise: float = 0.02
    """The deviation of each pixel's noise, where white is 1."""
    position_noise: float = 0.002
    """The deviation of a reported pose along each axis, drawn afresh for each look."""
    turn_noise: float = math.radians(0.5)
    """The same, about each axis."""
    backdrop: Backdrop = "black"
    """A plain one has a random colour. Patterns and tiles are on distant walls, so they move as the camera does."""
    textures: Path | None = None
    """The folder of images for `tile`."""

    def __post_init__(self) -> None:
        if self.backdrop not in get_args(Backdrop):
            raise WhatwhereError(f"There is no backdrop {self.backdrop!r}. They are {', '.join(get_args(Backdrop))}.")
        if self.backdrop == "tile" and self.textures is None:
            raise WhatwhereError("The backdrop 'tile' needs a folder of images as `textures`.")
        for name in ("diagonals", "metres", "off_centre", "noise", "position_noise", "turn_noise"):
            if not all(0 <= value < math.inf for value in np.ravel(getattr(self, name))):
                raise WhatwhereError(f"{name} must be finite and at least 0, but is {getattr(self, name)}.")
        if not 0 < self.fov_x < math.pi:
            raise WhatwhereError(f"fov_x must be between 0 and pi radians, but is {self.fov_x}.")


YCB77 = SingleSettings()
YCB14 = SingleSettings(
    width=64,
    height=64,
    diagonals=(0.5, 0.0),
    metres=(0.05, 0.5),
    roll=False,
    off_centre=0.0,
    lit=False,
    noise=0.0,
    position_noise=0.0,
    turn_noise=0.0,
)


class SingleObjectWorld:
    """A `MovingCamera` for one episode, which starts at a random view.

    The world's frame is turned and shifted at random, and where the camera may go is a shell with no preferred axis
    or roll, so neither poses nor limits tell how the object is turned. `T_world_object`, `T_world_camera`,
    `T_object_camera` and `centre` are the truth, for scoring.
    """

    def __init__(
        self, parts: Sequence[Instance], settings: SingleSettings = YCB77, seed: int | Sequence[int] = 0
    ) -> None:
        if np.min(seed) < 0:
            raise WhatwhereError(f"The seed must not be negative, but is {seed}.")
        # Separate streams: the views do not depend on the backdrop, nor on how many looks were taken.
        frame, self._views, scenery, self._noise = np.random.default_rng(seed).spawn(4)
        self.settings, self.camera = settings, Camera.from_fov(settings.width, settings.height, settings.fov_x)
        box = bounds(parts)
        diagonal = float(np.linalg.norm(box[1] - box[0]))
        near, far = (share * diagonal + more for share, more in zip(settings.diagonals, settings.metres, strict=True))
        if not 0 < near <= far:
            raise WhatwhereError(f"For this object the camera's distance would run from {near:.3g} to {far:.3g} m.")
        self.distances = (near, far)
        """The camera's least and greatest distance from the object's centre."""
        self.T_world_object = random_frame(frame)
        self.centre = self.T_world_object[:3, 3].copy()
        self.T_world_object[:3, 3] = self.centre - self.T_world_object[:3, :3] @ box.mean(axis=0)
        self._parts = placed(parts, self.T_world_object)
        x, y, z = self.centre + LIGHT_DIAGONALS * diagonal * unit(scenery.normal(size=3))
        self._light = Light((x, y, z)) if settings.lit else UNLIT
        self._ground = np.array(random_colour(scenery) if settings.backdrop == "plain" else (0, 0, 0), np.float32)
        self._walls = self._draw_walls(scenery)
        self.T_world_camera = self.random_view()

    @property
    def T_object_camera(self) -> Pose:
        """Where the camera really is, in the mesh's frame."""
        return np.linalg.inv(self.T_world_object) @ self.T_world_camera

    def random_view(self, direction: Float[np.ndarray, "3"] | None = None) -> Pose:
        """A reachable `T_world_camera` that shows the object, from any direction or from this one in the world."""
        rng, settings, camera = self._views, self.settings, self.camera
        outward = unit(rng.normal(size=3) if direction is None else direction)
        up = rng.normal(size=3) if settings.roll else self.T_world_object[:3, 2]
        T_world_facing = look_at(self.centre + rng.uniform(*self.distances) * outward, self.centre, up)
        x, y = rng.uniform(-settings.off_centre, settings.off_centre, 2)
        ray = np.array([x * camera.width / camera.fx, y * camera.height / camera.fy, 1.0])
        return T_world_facing @ look_at(np.zeros(3), ray, (0.0, -1.0, 0.0)).T

    def reachable(self, T_world_camera: Pose) -> bool:
        """Whether the camera can be there."""
        distance = np.linalg.norm(T_world_camera[:3, 3] - self.centre)
        return bool(self.distances[0] * (1 - 1e-9) <= distance <= self.distances[1] * (1 + 1e-9))

    def move_to(self, T_world_camera: Pose) -> None:
        """Turn as asked, and go to the nearest reachable position."""
        T = checked_pose(T_world_camera)
        offset = T[:3, 3] - self.centre
        outward = unit(offset) if offset.any() else -T[:3, 2]
        T[:3, 3] = self.centre + outward * np.clip(np.linalg.norm(offset), *self.distances)
        self.T_world_camera = T

    def look(self) -> Observation:
        """What the camera sees now."""
        return self.render(self.T_world_camera)

    def render(self, T_world_camera: Pose) -> Observation:
        """The view from any pose, with the noise of image and pose, and no mask. The camera stays where it is."""
        settings, rng = self.settings, self._noise
        view = self.truth(T_world_camera)
        image = exposed(view.colour + (1 - view.coverage[..., None]) * self._ground, settings.noise, rng)
        T_camera_reported = np.eye(4)
        T_camera_reported[:3, :3] = Rotation.from_rotvec(settings.turn_noise * rng.normal(size=3)).as_matrix()
        T_camera_reported[:3, 3] = settings.position_noise * rng.normal(size=3)
        return Observation(image, self.camera, T_world_camera @ T_camera_reported)

    def truth(self, T_world_camera: Pose) -> Rendering:
        """The view without noise or a plain backdrop, and with depth and ids. The object's id is 1."""
        return render(self._parts + self._walls, self.camera, T_world_camera, self._light)

    def _draw_walls(self, rng: np.random.Generator) -> list[Instance]:
        """Along the world's axes, which say nothing of the object's."""
        if self.settings.backdrop == "pattern":
            finishes = built_in_finishes(BACKDROP_PATTERNS)
        elif self.settings.backdrop == "tile" and self.settings.textures is not None:
            finishes = _tiles(Path(self.settings.textures), BACKDROP_TILES)
        else:
            return []
        reach = BACKDROP_REACHES * self.distances[1]
        return [
            Instance(side, material=finishes[rng.integers(len(finishes))].laid(reach, rng), id=0, casts_shadow=False)
            for side in box_sides(self.centre - reach, self.centre + reach)
        ]


def random_frame(rng: np.random.Generator) -> Pose:
    """Any turn, and a shift of up to `WORLD_SHIFT` along each axis."""
    T = np.eye(4)
    T[:3, 3] = rng.uniform(-WORLD_SHIFT, WORLD_SHIFT, 3)
    T[:3, :3] = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return T


def checked_pose(T_world_camera: Pose) -> Pose:
    """A copy of a caller's pose."""
    T = np.array(T_world_camera, np.float64)
    if T.shape != (4, 4) or not np.isfinite(T).all():
        raise WhatwhereError("A camera pose must be a 4x4 matrix of finite numbers.")
    return T


def single_clip(
    parts: Sequence[Instance], name: str, settings: SingleSettings, seed: int | Sequence[int], frames: int = CLIP_FRAMES
) -> tuple[list[Frame], list[Truth]]:
    """Masked views spread over the whole sphere, to teach from. Poses are exact, and in the object's own frame."""
    world = SingleObjectWorld(parts, settings, seed)
    T_object_world = np.linalg.inv(world.T_world_object)
    shots, truths = [], []
    for index, direction in enumerate(sphere_directions(frames)):
        T = world.random_view(world.T_world_object[:3, :3] @ direction)
        image, view = world.render(T).image, world.truth(T)
        shots.append(
            Frame(f"{index:05d}", image.copy, world.camera, T_object_world @ T, load_mask=(view.instances == 1).copy)
        )
        truths.append(Truth(view.depth, view.instances, (TrueObject(1, name, name, np.eye(4)),)))
    return shots, truths
