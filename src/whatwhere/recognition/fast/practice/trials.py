"""Examples for the verifier: small libraries of made-up objects, shown their own objects, lookalikes and strangers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.mesh import lesson_from_mesh
from whatwhere.recognition.capture.recording import lesson_from_recording
from whatwhere.recognition.fast.column import Column
from whatwhere.recognition.fast.comparison import Comparison
from whatwhere.recognition.fast.fitting import FINE
from whatwhere.recognition.fast.practice.objects import Picture, random_object, random_picture
from whatwhere.recognition.fast.practice.photographs import Parts, Studio, photograph, teaching_recording
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.scanning import scan
from whatwhere.recognition.fast.sightings import QUICK, Sighting
from whatwhere.recognition.fast.splatting import COLOUR, COVERAGE
from whatwhere.recognition.fast.targets import Target
from whatwhere.recognition.fast.verifier import UsualErrors
from whatwhere.recognition.fixation import Retina
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, Material, Mesh
from whatwhere.render.texture import Texture

OBJECTS = 10
PHOTOGRAPHED = 0.4  # The share that is taught from photographs.
LOOKS = 700
SHARES = {"own": 0.5, "lookalike": 0.25, "stranger": 0.25}
VISIBLY_OTHER = 0.06  # The root mean square by which a lookalike's view must differ from the object's.
WRONG_POSE = 0.12  # Likewise between the drawings of a wrong pose and of the true one.

Trial = tuple[Comparison, UsualErrors, bool]


def trials(seed: Sequence[int], tiles: Sequence[Picture]) -> list[Trial]:
    """The best sighting of each target that one library finds, and whether it is of the right object."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(rng.integers(2**31))
    objects: dict[str, tuple[Parts, Studio | None]] = {}
    columns: dict[str, Column] = {}
    while len(columns) < OBJECTS:
        name = str(len(columns))
        parts: Parts = random_object(rng, tiles)
        studio = Studio.random(rng, np.array([0.7, 0.0, 1.5])) if rng.random() < PHOTOGRAPHED else None
        with suppress(WhatwhereError):  # A needle may be too thin to teach.
            lesson = (
                lesson_from_recording(teaching_recording(parts, studio, rng)) if studio else lesson_from_mesh(parts)
            )
            columns[name], objects[name] = Column.from_lesson(lesson), (parts, studio)

    index, results = TemplateIndex(columns), []
    for _ in range(LOOKS):
        name, kind = str(rng.integers(OBJECTS)), rng.choice(list(SHARES), p=list(SHARES.values()))
        original, studio = objects[name]
        if kind == "own":
            parts = _stretched(original, rng, 0.03 * (rng.random() < 0.3) * rng.normal())
        else:
            parts = _lookalike(original, rng, tiles) if kind == "lookalike" else random_object(rng, tiles)
        seen = photograph(parts, studio if rng.random() < 0.4 else None, rng, tiles, from_above=studio is not None)
        assert seen.camera is not None
        assert seen.T_world_camera is not None
        if kind == "lookalike":
            a, b = (render(each, seen.camera, seen.T_world_camera) for each in (parts, original))
            if np.square(a.colour - b.colour).sum() < 3 * VISIBLY_OTHER**2 * a.coverage.sum():
                continue
        T_camera_object = np.linalg.inv(seen.T_world_camera)
        for target, (best, *_) in scan(index, Retina(seen), [], QUICK):
            # The right object at a wrong pose is neither a find nor a false alarm.
            if not (right := kind == "own" and best.name == name) or _looks_right(best, target, T_camera_object):
                results.append((best.fit.comparison, best.column.usual, right))
    return results


def _looks_right(sighting: Sighting, target: Target, T_camera_object: Pose) -> bool:
    """Whether its drawing is like that of the true pose, as it also is at a symmetric one."""
    T = T_camera_object.copy()
    T[:3, 3] += T[:3, :3] @ sighting.column.centre
    drawings = sighting.column.surface.drawn(T, target.patch(FINE.side).camera), sighting.fit.drawing
    true, found = (
        cv2.blur(np.dstack([each[..., COVERAGE], each[..., COLOUR : COLOUR + 3]]), (3, 3)) for each in drawings
    )
    return bool(np.square(true - found).sum() < 4 * WRONG_POSE**2 * true[..., COVERAGE].sum())


def _stretched(parts: Parts, rng: np.random.Generator, amount: float) -> list[Instance]:
    axis = np.eye(3)[rng.integers(3)]
    factors = np.exp(amount * (axis - 1 / 3))
    return [replace(part, mesh=Mesh(part.mesh.vertices * factors, part.mesh.faces, part.mesh.uv)) for part in parts]


def _lookalike(parts: Parts, rng: np.random.Generator, tiles: Sequence[Picture]) -> list[Instance]:
    """Other proportions, other colours, another print in like colours, or another shape in the same paint."""
    kind = rng.integers(4)
    if kind == 0:
        return _stretched(parts, rng, rng.choice([-1, 1]) * rng.uniform(0.25, 0.6))
    if kind == 1:
        return [replace(part, material=parts[0].material) for part in random_object(rng, tiles)]
    hue_turn = Rotation.from_rotvec(np.ones(3) * rng.choice([-1, 1]) * rng.uniform(0.25, 0.8)).as_matrix()
    repainted = []
    for part in parts:
        picture = _picture(part.material)
        if kind == 2:
            picture = picture @ hue_turn
        else:
            print_ = random_picture(rng, tiles).astype(np.float32)
            picture = picture.mean(axis=(0, 1)) + (print_ - print_.mean(axis=(0, 1))) * rng.uniform(0.3, 1)
        texture = Texture.from_image(picture.clip(0, 255).astype(np.uint8))
        repainted.append(replace(part, material=replace(part.material, colour=(1.0, 1.0, 1.0), texture=texture)))
    return repainted


def _picture(material: Material) -> Float[np.ndarray, "h w 3"]:
    if (texture := material.texture) is None:
        return np.full((2, 2, 3), material.colour) * 255
    return texture.texels[: texture.size**2].reshape(texture.size, texture.size, 3).astype(np.float64)
