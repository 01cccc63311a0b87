"""Shadow maps for a point light. Each is aimed at one caster, so a small or distant caster keeps its detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from whatwhere.render.raster import Vector, cross, rasterise, transformed
from whatwhere.render.scene import Mesh

WIDEST_SINE = 0.7  # A caster that fills a wider cone than this, seen from the light, gets a map for each cube face.
CUBE_FACES = np.concatenate([np.eye(3), -np.eye(3)])
NEAR_SHARE = 1e-4  # The maps' near plane, as a share of the caster's radius.


class ShadowMaps(NamedTuple):
    """Square, centred views from the light."""

    T_view_camera: Float[np.ndarray, "views 4 4"]
    focals: Float[np.ndarray, " views"]
    nearness: Float[np.ndarray, "views size size"]


def shadow_maps(casters: Sequence[tuple[Mesh, Float[np.ndarray, "4 4"]]], light: Vector, size: int) -> ShadowMaps:
    """Draw each (mesh, T_camera_mesh) from a light whose position is in the camera's frame."""
    views = []
    for mesh, T_camera_mesh in casters:
        offset = T_camera_mesh[:3, :3] @ mesh.centre + T_camera_mesh[:3, 3] - light
        distance = math.hypot(*offset)
        if mesh.radius >= WIDEST_SINE * distance:
            views += [(mesh, T_camera_mesh, _aim(light, axis), size / 2) for axis in CUBE_FACES]
        elif mesh.radius > 0:
            focal = size / 2 / math.tan(math.asin(mesh.radius / distance))
            views.append((mesh, T_camera_mesh, _aim(light, offset / distance), focal))
    count = len(views)
    maps = ShadowMaps(np.empty((count, 4, 4)), np.empty(count), np.zeros((count, size, size), np.float32))
    triangles = np.empty((size, size), np.int32)
    for index, (mesh, T_camera_mesh, T_view_camera, focal) in enumerate(views):
        maps.T_view_camera[index], maps.focals[index] = T_view_camera, focal
        points = transformed(mesh.vertices, T_view_camera @ T_camera_mesh)
        intrinsics = (focal, focal, size / 2, size / 2)
        rasterise(points, mesh.faces, intrinsics, NEAR_SHARE * mesh.radius, 0, maps.nearness[index], triangles)
    return maps


def _aim(position: Vector, forward: Float[np.ndarray, "3"]) -> Float[np.ndarray, "4 4"]:
    """The transform into a view from `position` along a unit vector, with any roll."""
    right = cross(tuple(forward), (1.0, 0.0, 0.0) if abs(forward[0]) < 0.5 else (0.0, 1.0, 0.0))
    T = np.eye(4)
    T[:3, :3] = right, cross(tuple(forward), right), forward
    T[:2] /= math.hypot(*right)
    T[:3, 3] = -T[:3, :3] @ position
    return T
