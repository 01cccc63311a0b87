"""Clips of objects that move in a lit, patterned room, with their ground truth."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.truth import TrueObject, Truth
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, Light, Mesh
from whatwhere.render.shapes import rectangle
from whatwhere.sim.layout import draw_layout
from whatwhere.sim.materials import Finish, built_in_finishes, pick, plain_finishes
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.surroundings import clip_generator

__all__ = ["RoomSettings", "room_clip"]

WALL_PATTERN_METRES = 3.2
OBJECT_PATTERN_METRES = 1.6
PLAIN_SHARE = 1 / 3  # Five of the protocol's fifteen object materials.
LIGHT_BOX = ((-0.35, -0.35, 0.7), (0.35, 0.35, 0.92))  # Two corners, as shares of the room's size.


def room_clip(
    settings: RoomSettings, seed: int, index: int, patterns: Sequence[Finish] | None = None
) -> tuple[list[Frame], list[Truth]]:
    """Render clip `index` of the data set `seed` in memory. Without `patterns`, the built-in ones are used."""
    rng = clip_generator(seed, index)
    patterns = patterns or built_in_finishes(settings.patterns)
    layout = draw_layout(settings, rng)
    # The room is convex and the light is inside it, so its sides shade nothing.
    room = [
        Instance(side, material=pick(patterns, rng).laid(WALL_PATTERN_METRES, rng), id=0, casts_shadow=False)
        for side in _sides(*settings.room)
    ]
    finishes = [
        pick(plain_finishes() if rng.random() < PLAIN_SHARE else patterns[: settings.object_patterns], rng)
        for _ in layout.bodies
    ]
    materials = [finish.laid(OBJECT_PATTERN_METRES, rng) for finish in finishes]
    light = Light(tuple(rng.uniform(*LIGHT_BOX) * settings.room))
    exposure = rng.uniform(*settings.exposure)
    camera = Camera.from_fov(settings.width, settings.height, settings.fov_x)

    frames, truths = [], []
    for time, T_world_camera in enumerate(layout.T_world_camera):
        instances, objects = [], []
        for slot, body in enumerate(layout.bodies):
            T_world_object = layout.T_world_bodies[slot][time]
            instances.append(Instance(body.mesh, T_world_object, materials[slot], id=slot + 1))
            objects.append(TrueObject(slot + 1, body.shape, finishes[slot].name, T_world_object))
        rendering = render(instances + room, camera, T_world_camera, light)
        levels = rendering.colour * (255 * exposure)
        if settings.noise:
            levels += settings.noise * rng.standard_normal(levels.shape, np.float32)
        image = levels.round().clip(0, 255).astype(np.uint8)
        frames.append(Frame(f"{time:05d}", image.copy, camera, T_world_camera, None))
        truths.append(Truth(rendering.depth, rendering.instances, tuple(objects)))
    return frames, truths


@cache
def _sides(length: float, width: float, height: float) -> tuple[Mesh, ...]:
    """Four walls, the floor and the ceiling."""
    x, y, down = length / 2, width / 2, (0, 0, -height)
    return (
        rectangle((-x, y, height), (length, 0, 0), down),
        rectangle((x, y, height), (0, -width, 0), down),
        rectangle((x, -y, height), (-length, 0, 0), down),
        rectangle((-x, -y, height), (0, width, 0), down),
        rectangle((-x, y, 0), (length, 0, 0), (0, -width, 0)),
        rectangle((-x, y, height), (length, 0, 0), (0, -width, 0)),
    )
