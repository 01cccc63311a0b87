"""Render placed meshes to colour, depth and instance ids. Safe to call from several threads at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.render.raster import rasterise, transformed
from whatwhere.render.scene import Instance, Light
from whatwhere.render.shading import SAMPLES, Surface, shade
from whatwhere.render.shadows import ShadowMaps, shadow_maps

UNLIT = Light((0.0, 0.0, 0.0), ambient=1.0, diffuse=0.0)
SHADOW_TEXELS_PER_PIXEL = 2
SHADOW_MAP_SIZES = (256, 1024)


@dataclass(frozen=True, eq=False)
class Rendering:
    """Colour and coverage are means over each pixel. Depth and ids are exact at its centre. All are 0 where empty."""

    colour: Float[np.ndarray, "h w 3"]  # 1 is white, and a strong light can exceed it.
    coverage: Float[np.ndarray, "h w"]  # To add a backdrop: colour + (1 - coverage) * backdrop.
    depth: Float[np.ndarray, "h w"]
    instances: Int[np.ndarray, "h w"]


def render(
    instances: Sequence[Instance],
    camera: Camera,
    T_world_camera: Float[np.ndarray, "4 4"],
    light: Light = UNLIT,
    *,
    near: float = 1e-3,
    shadows: ShadowMaps | None = None,
) -> Rendering:
    """Draw both sides of every triangle, leaving out what is closer than `near` in z.

    `shadows` are the `still_shadows` of the same instances and light, which then need not be drawn again.
    """
    T_camera_world = np.linalg.inv(np.asarray(T_world_camera, np.float64))
    poses = [T_camera_world @ instance.T_world_mesh for instance in instances]
    if not np.isfinite(poses).all():
        raise WhatwhereError("The poses of the camera and of the meshes must be finite.")
    fine = camera.resized(camera.width * SAMPLES, camera.height * SAMPLES)
    intrinsics = (fine.fx, fine.fy, fine.cx, fine.cy)

    nearness = np.zeros((fine.height, fine.width), np.float32)
    triangles = np.full((fine.height, fine.width), -1, np.int32)
    first_ids = np.cumsum([0] + [len(instance.mesh.faces) for instance in instances])
    surfaces = [_surface(instance, poses[index], int(first_ids[index])) for index, instance in enumerate(instances)]
    windows = [rasterise(s.points, s.faces, intrinsics, near, s.first_id, nearness, triangles) for s in surfaces]

    x, y, z = T_camera_world[:3] @ (*light.position, 1.0)
    if shadows is None:
        casters = [(i.mesh, T) for i, T in zip(instances, poses, strict=True) if i.casts_shadow and light.diffuse > 0]
        shadows = shadow_maps(casters, (x, y, z), _map_size(camera))
    else:
        shadows = shadows._replace(T_view_camera=shadows.T_view_camera @ T_world_camera)
    ambient, diffuse = float(light.ambient), float(light.diffuse)
    image = np.zeros((camera.height, camera.width, 4), np.float32)
    for surface, window in zip(surfaces, windows, strict=True):
        shade(surface, window, intrinsics, nearness, triangles, (x, y, z), ambient, diffuse, shadows, image)

    centres = np.s_[SAMPLES // 2 :: SAMPLES, SAMPLES // 2 :: SAMPLES]
    depth = np.divide(1, nearness[centres], out=np.zeros(image.shape[:2], np.float32), where=nearness[centres] > 0)
    ids = np.array([0] + [instance.id for instance in instances], np.int32)
    owners = np.searchsorted(first_ids, triangles[centres], side="right")
    return Rendering(image[..., :3], image[..., 3], depth, ids[owners])


def still_shadows(instances: Sequence[Instance], camera: Camera, light: Light) -> ShadowMaps:
    """The shadows of a scene in which only the camera moves. They are in the world's frame."""
    casters = [(instance.mesh, instance.T_world_mesh) for instance in instances if instance.casts_shadow]
    return shadow_maps(casters, light.position, _map_size(camera))


def _map_size(camera: Camera) -> int:
    least, most = SHADOW_MAP_SIZES
    return min(max(SHADOW_TEXELS_PER_PIXEL * max(camera.width, camera.height), least), most)


def _surface(instance: Instance, T_camera_mesh: Float[np.ndarray, "4 4"], first_id: int) -> Surface:
    mesh, material = instance.mesh, instance.material
    uv, texels, size = np.empty((0, 2)), np.empty((0, 3), np.uint8), 1
    if material.texture is not None:
        if mesh.uv is None:
            raise WhatwhereError(f"Instance {instance.id} has a texture, but its mesh has no texture coordinates.")
        texels, size = material.texture.texels, material.texture.size
        uv = mesh.uv * material.uv_scale
        for axis, offset in enumerate(material.uv_offset):  # Broadcasting over rows of two is far slower.
            uv[:, axis] += offset
        uv *= size
    turn = T_camera_mesh.copy()
    turn[:3, 3] = 0
    red, green, blue = map(float, material.colour)
    return Surface(
        points=transformed(mesh.vertices, T_camera_mesh),
        faces=mesh.faces,
        first_id=first_id,
        normals=np.empty((0, 3)) if mesh.normals is None else transformed(mesh.normals, turn),
        colours=np.empty((0, 3)) if mesh.colours is None else mesh.colours,
        tint=(red, green, blue),
        uv=uv,
        texels=texels,
        texture_size=size,
    )
