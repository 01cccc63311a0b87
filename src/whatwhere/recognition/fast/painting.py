"""Give surfels the colours with which a lesson's views saw them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.fast.splatting import DEPTH, splat
from whatwhere.recognition.fast.surfels import Surfels, intrinsics
from whatwhere.recordings.observation import Observation

HIDDEN_SPACINGS = 3.0  # A surfel this far behind the nearest surface is hidden.
FACING_POWER = 2  # A view counts by this power of the cosine of its slant.


def painted(
    surfels: Surfels, views: Sequence[Observation], centre: Float[np.ndarray, "3"], *, each_view: bool
) -> Surfels:
    """With `each_view`, every view leaves a palette too: photographs differ in light, and their surface is rough."""
    sums, palettes = np.zeros((surfels.points.shape[1], 4), np.float32), []
    for view in views:
        seen = _seen(surfels, view, centre)
        sums += np.concatenate([seen[:, :3], np.ones_like(seen[:, 3:])], axis=1) * seen[:, 3:] ** 2
        if each_view:
            palettes.append((seen * (1, 1, 1, 255) + 0.5).astype(np.uint8))
    known = sums[:, 3] > 1e-9
    if not known.any():
        raise WhatwhereError("No view shows the object's surface.")
    base = np.full((len(sums), 4), 255, np.uint8)
    base[known, :3] = sums[known, :3] / sums[known, 3:] + 0.5
    base[~known] = base[known][KDTree(surfels.points.T[known]).query(surfels.points.T[~known], eps=1.0)[1]]
    return replace(surfels, palettes=np.stack([base, *palettes]))


def _seen(surfels: Surfels, view: Observation, centre: Float[np.ndarray, "3"]) -> Float[np.ndarray, "n 4"]:
    """Each surfel's colour in 0..255, and in 0..1 how well this view shows it."""
    assert view.camera is not None
    assert view.T_world_camera is not None
    assert view.mask is not None
    camera, T_surfels_camera = view.camera, np.array(view.T_world_camera)
    T_surfels_camera[:3, 3] -= centre
    T = np.linalg.inv(T_surfels_camera)
    rays = T_surfels_camera[:3, 3:].astype(np.float32) - surfels.points
    facing = (rays * surfels.areas).sum(axis=0)
    shown = np.flatnonzero(facing > 0)
    x, y, z = T[:3, :3] @ -rays[:, shown]
    z = np.maximum(z, surfels.spacing)
    pixels = np.stack([camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy], axis=1) - 0.5

    blank = surfels.palettes, np.zeros(1, np.int64), np.ones(1, np.float32)
    depth = splat(surfels.shape, blank, T, intrinsics(camera), camera.width, camera.height)[..., DEPTH]
    # A mask's outermost pixels are partly background.
    inside = np.where(cv2.erode(view.mask.astype(np.uint8), np.ones((3, 3))), 1, 0.02 * view.mask).astype(np.float32)
    colour = _sample(np.dstack([view.image * inside[..., None], inside]), pixels)
    farthest = _sample(cv2.dilate(depth, np.ones((2, 2))), pixels)[:, 0]
    slant = (unit(rays[:, shown].T) * unit(surfels.areas[:, shown].T)).sum(axis=1)
    visible = z < farthest + HIDDEN_SPACINGS * np.maximum(surfels.spacing, z / camera.fx)
    result = np.zeros((len(facing), 4), np.float32)
    result[shown, :3] = colour[:, :3] / (colour[:, 3:] + 1e-12)
    result[shown, 3] = visible * slant**FACING_POWER * np.sqrt(colour[:, 3])
    return result


def _sample(image: np.ndarray, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n c"]:
    """Bilinear, and zero outside. OpenCV wants its positions in a grid with short sides."""
    grid = np.resize(pixels.astype(np.float32), (len(pixels) // 1024 + 1, 1024, 2))
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR).reshape(grid.size // 2, -1)[: len(pixels)]
