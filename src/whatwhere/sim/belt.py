"""Clips of identical parts that a conveyor belt carries past a still camera, with their ground truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.truth import TrueObject, Truth
from whatwhere.render.renderer import render
from whatwhere.render.scene import placed
from whatwhere.sim.conveyor import WEAR_CELLS, BeltSettings, Conveyor, draw_conveyor
from whatwhere.sim.materials import Finish
from whatwhere.sim.surroundings import clip_generator, exposed

__all__ = ["BeltSettings", "belt_clip"]

CLOSE_GAP = (0.03, 0.2)  # Between parts that nearly touch, as a share of a part's radius.
ATTEMPTS = 50


@dataclass(frozen=True, eq=False)
class _Lying:
    """A part on the belt, in the first frame."""

    place: Float[np.ndarray, "2"]
    turn: Float[np.ndarray, "3 3"]
    outline: Float[np.ndarray, "n 2"]  # Its turned vertices from above, about its centre.


def belt_clip(
    settings: BeltSettings, seed: int, index: int, patterns: Sequence[Finish] | None = None
) -> tuple[list[Frame], list[Truth]]:
    """Render clip `index` of the data set `seed` in memory. Those two decide only where on the belt the parts lie.

    A part keeps its id through the clip, and no other part gets it. A frame's truth lists the parts that it shows.
    """
    layout, noise = clip_generator(seed, index).spawn(2)
    conveyor = draw_conveyor(settings, patterns)
    start = layout.uniform(0, WEAR_CELLS * conveyor.cell)
    parts = _lay(conveyor, settings, layout)
    camera, T_world_camera = conveyor.camera, conveyor.T_world_camera
    lift = -conveyor.part.mesh.vertices[:, 2].min()

    frames, truths = [], []
    for time in range(settings.frames):
        run = time * conveyor.speed
        instances, objects = [], []
        for number, part in enumerate(parts, 1):
            if abs(part.place[0] + run) < conveyor.reach:
                T = np.eye(4)
                T[:3, :3], T[:3, 3] = part.turn, (part.place[0] + run, part.place[1], lift)
                instances += placed([conveyor.part], T, number)
                objects.append(TrueObject(number, conveyor.part_shape, conveyor.part_finish.name, T))
        instances += [conveyor.belt(start + run), *conveyor.scenery]
        view = render(instances, camera, T_world_camera, conveyor.light)
        shown = tuple(body for body in objects if (view.instances == body.id).any())
        frames.append(Frame(f"{time:05d}", exposed(view.colour, settings.noise, noise).copy, camera, T_world_camera))
        truths.append(Truth(view.depth, view.instances, shown))
    return frames, truths


def _lay(conveyor: Conveyor, settings: BeltSettings, rng: np.random.Generator) -> list[_Lying]:
    """About one part in each stretch of `spacing`, starting with the one that leaves the view first."""
    vertices = conveyor.part.mesh.vertices
    radius = np.linalg.norm(vertices[:, :2], axis=1).max()
    lane = conveyor.half_width - radius
    if lane < 0:
        raise WhatwhereError("The parts are wider than the belt. Lower part_pixels, or raise height or belt_share.")
    first = conveyor.reach + conveyor.spacing * rng.random()
    parts: list[_Lying] = []
    for middle in np.arange(first, -conveyor.reach - settings.frames * conveyor.speed, -conveyor.spacing):
        close = bool(parts) and rng.random() < settings.close_share
        for _ in range(ATTEMPTS):
            turn = Rotation.from_rotvec((0, 0, rng.uniform(0, math.tau))).as_matrix()
            outline = vertices[:, :2] @ turn[:2, :2].T
            if close:
                bearing = rng.uniform(math.pi / 2, 3 * math.pi / 2)
                away = np.array([math.cos(bearing), math.sin(bearing)])
                touching = (parts[-1].outline @ away).max() - (outline @ away).min()
                place = parts[-1].place + away * (touching + radius * rng.uniform(*CLOSE_GAP))
            else:
                place = np.array([middle + conveyor.spacing * rng.uniform(-0.5, 0.5), rng.uniform(-lane, lane)])
            others = np.array([part.place for part in (parts[:-1] if close else parts)]).reshape(-1, 2)
            if abs(place[1]) <= lane and (np.linalg.norm(others - place, axis=1) > 2 * radius).all():
                parts.append(_Lying(place, turn, outline))
                break
    return parts
