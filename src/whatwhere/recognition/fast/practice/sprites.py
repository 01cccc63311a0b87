"""Pairs of cut-out views of one made-up object: a template, and a look from nearly the same side in other light."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, unit
from whatwhere.recognition.fast.networks import CROP_RADII
from whatwhere.recognition.fast.practice.objects import Picture, random_object, random_picture
from whatwhere.recognition.fast.silhouettes import moments
from whatwhere.render.renderer import UNLIT, render
from whatwhere.render.scene import Instance, Light

SPRITE = 64
PAIRS = 8
CLOSE_PAIRS = 2  # The last ones, in which the object overflows the frame.
CLOSE_MARGIN = 1.2  # Their sprites reach this far beyond the fixation, to leave room for shifts.
VIEW_ERROR = math.radians(5)  # Per axis, between a look and its template.


class Sprites(NamedTuple):
    """The second axis is look, then template."""

    images: UInt8[np.ndarray, "pairs 2 4 s s"]
    """Colour times coverage, and coverage."""
    fixations: Float[np.ndarray, "pairs 2 3"]
    """Centre and half side, in a sprite that spans -1 to 1."""
    backdrop: UInt8[np.ndarray, "3 h w"]


def random_sprites(seed: Sequence[int], tiles: Sequence[Picture]) -> Sprites:
    """Views come in opposite directions, whose silhouettes are the easiest to confuse."""
    rng = np.random.default_rng(seed)
    parts = random_object(rng, tiles)
    shadowless = [replace(part, casts_shadow=False) for part in parts]
    images, fixations = np.zeros((PAIRS, 2, 4, SPRITE, SPRITE), np.uint8), np.zeros((PAIRS, 2, 3), np.float32)
    directions = unit(rng.normal(size=(PAIRS // 2, 3))).repeat(2, axis=0) * np.resize([1, -1], PAIRS)[:, None]
    for pair, direction in enumerate(directions):
        close, up = pair >= PAIRS - CLOSE_PAIRS, rng.normal(size=3)
        distance = math.exp(rng.uniform(0.2, 1.0) if close else rng.uniform(0.9, 2.4))
        T = look_at(direction * distance, np.zeros(3), up)
        images[pair, 0], fixations[pair, 0] = _sprite(parts, T, random_light(rng, direction), close)
        distance *= math.exp(rng.normal(0, 0.04 if close else 0.3))
        position = unit(direction + rng.normal(0, VIEW_ERROR, 3)) * max(distance, 1.2 if close else 2.2)
        strength = rng.uniform(0.05, 0.4)
        headlight = Light(tuple(position), 1 - strength, strength)
        images[pair, 1], fixations[pair, 1] = _sprite(shadowless, look_at(position, np.zeros(3), up), headlight, close)
    return Sprites(images, fixations, random_picture(rng, tiles).transpose(2, 0, 1).copy())


def random_light(rng: np.random.Generator, toward_camera: Float[np.ndarray, "3"]) -> Light:
    """For an object in the unit ball: flat, or from any side, but more often from the camera's."""
    if rng.random() < 0.25:
        return UNLIT
    ambient = rng.uniform(0.25, 0.85)
    position = unit(rng.normal(size=3) + 0.7 * toward_camera) * 20
    return Light(tuple(position), ambient, (1 - ambient) * rng.uniform(0.8, 1.3))


def _sprite(parts: Sequence[Instance], T: np.ndarray, light: Light, close: bool) -> tuple[np.ndarray, np.ndarray]:
    if close:
        middle, spread = np.zeros(2), 0.4 * CLOSE_MARGIN
    else:
        points = (np.concatenate([part.mesh.vertices for part in parts]) - T[:3, 3]) @ T[:3, :3]
        rays = points[:, :2] / points[:, 2:]
        middle, spread = (rays.min(axis=0) + rays.max(axis=0)) / 2, 0.52 * np.ptp(rays, axis=0).max()
    focal = SPRITE / 2 / spread
    seen = render(parts, Camera(SPRITE, SPRITE, focal, focal, *(SPRITE / 2 - focal * middle)), T, light)
    image = np.dstack([np.minimum(seen.colour, seen.coverage[..., None]), seen.coverage])
    shape = None if close else moments(seen.coverage)
    fixation = (0, 0, 1 / CLOSE_MARGIN) if shape is None else (shape.x, shape.y, shape.radius * CROP_RADII)
    return (image * 255).round().astype(np.uint8).transpose(2, 0, 1), np.array(fixation)
