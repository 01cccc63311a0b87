"""A lesson from a mesh: rendered views from all around, and the sides of its triangles that they can see."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.kernels import kernel
from whatwhere.geometry.viewpoints import look_at, sphere_directions, unit
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recordings.observation import Observation
from whatwhere.render.raster import dot, row, transformed
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance

VIEWS = 36
VIEW_SIZE = 208
VIEW_RADII = 5.0  # How far the camera is from the centre.
SAMPLES = 300_000
DEPTH_TOLERANCE = 0.35  # In pixel widths.
PLASTIC = 1.324717957244746  # Its inverse powers step through a square as evenly as any pair of numbers.


def lesson_from_mesh(parts: Sequence[Instance]) -> Lesson:
    """Triangles may have either winding. An open surface gets both its sides, and a hidden one neither."""
    corners = np.concatenate([transformed(part.mesh.vertices, part.T_world_mesh)[part.mesh.faces] for part in parts])
    points, areas = _samples(corners)
    centre = (corners.min(axis=(0, 1)) + corners.max(axis=(0, 1))) / 2
    radius = float(np.linalg.norm(points - centre, axis=1).max())
    camera = Camera.from_fov(VIEW_SIZE, VIEW_SIZE, 2.04 * math.asin(1 / VIEW_RADII))
    views, sides, normals = [], np.zeros((len(points), 2), bool), unit(areas)
    for T in look_at(centre + sphere_directions(VIEWS) * VIEW_RADII * radius, centre):
        seen = render(parts, camera, T, near=radius)
        colour = seen.colour * (255 / np.maximum(seen.coverage, 1e-6))[..., None]
        views.append(Observation((colour + 0.5).clip(0, 255).astype(np.uint8), camera, T, seen.coverage > 0))
        _mark_seen_sides(points, normals, T, camera.fx, seen.depth, sides)
    if not sides.any():
        raise WhatwhereError("The mesh is too thin to be seen.")
    front, back = sides.T
    return Lesson(
        views, np.concatenate([points[front], points[back]]), np.concatenate([areas[front], -areas[back]]), parts
    )


def _samples(corners: Float[np.ndarray, "f 3 3"]) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3"]]:
    """Evenly spread points that stand for equal areas, and the area vector of each."""
    sides = corners[:, 1:] - corners[:, :1]
    normals = np.cross(sides[:, 0], sides[:, 1])
    running = np.linalg.norm(normals, axis=1).cumsum() / 2
    if not running[-1] > 0:
        raise WhatwhereError("The mesh's triangles have no area.")
    index = np.arange(SAMPLES)
    faces = np.searchsorted(running, (index + 0.5) / SAMPLES * running[-1])
    shares = (index[:, None] / np.array([PLASTIC, PLASTIC**2])) % 1
    shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
    points = corners[faces, 0] + np.einsum("nk,nkc->nc", shares, sides[faces])
    return points, unit(normals)[faces] * (running[-1] / SAMPLES)


@kernel
def _mark_seen_sides(
    points: Float[np.ndarray, "n 3"],
    normals: Float[np.ndarray, "n 3"],
    T_world_camera: Float[np.ndarray, "4 4"],
    focal: float,
    depth: Float[np.ndarray, "s s"],
    sides: Bool[np.ndarray, "n 2"],
) -> None:
    """A point is seen if its plane, at the centre of its pixel, is no farther than what was rendered there."""
    R, half = T_world_camera.T, len(depth) / 2
    right, down, forward, eye = row(R, 0), row(R, 1), row(R, 2), row(R, 3)
    for i in range(len(points)):
        ray, normal = (points[i, 0] - eye[0], points[i, 1] - eye[1], points[i, 2] - eye[2]), row(normals, i)
        facing, z = dot(normal, ray), dot(forward, ray)
        side = int(facing > 0)
        if sides[i, side] or abs(facing) < 0.3 * z:
            continue
        x, y = int(focal * dot(right, ray) / z + half), int(focal * dot(down, ray) / z + half)
        if 0 <= x < len(depth) and 0 <= y < len(depth):
            slope = (dot(normal, right) * (x + 0.5 - half) + dot(normal, down) * (y + 0.5 - half)) / focal
            on_plane = facing / (slope + dot(normal, forward))
            sides[i, side] = on_plane < depth[y, x] + DEPTH_TOLERANCE * z / focal
