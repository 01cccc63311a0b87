"""The splat and the renderer as one would write them with a library, to be timed beside ours."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatwhere.geometry.camera import NEAREST, Camera, project
from whatwhere.geometry.splat import FAINTEST, Splat
from whatwhere.render.scene import Instance, Light
from whatwhere.render.shading import SAMPLES


def plain_splat(values: Tensor, points: Tensor, weights: Tensor, camera: Camera, beta: float) -> Splat:
    """What `splat` gives, by one `index_put_` for each corner, of all layers and channels at once."""
    batch, width, height = len(values), camera.width, camera.height
    z = points[..., 2]
    weights = weights * (z > NEAREST)
    shares = weights * torch.exp(-beta * z)
    colours = shares[..., None] * values.permute(0, 2, 3, 1)[:, None]
    rows = torch.cat([torch.stack([weights, shares, shares * z], dim=-1), colours], dim=-1)
    x, y = (project(points, camera) - 0.5).unbind(-1)
    left, top = x.detach().floor(), y.detach().floor()
    first = torch.arange(batch).view(-1, 1, 1, 1) * height * width
    canvas = rows.new_zeros(batch * height * width, rows.shape[-1])
    for column, across in ((left, 1 + left - x), (left + 1, x - left)):
        for line, down in ((top, 1 + top - y), (top + 1, y - top)):
            inside = (column >= 0) & (column < width) & (line >= 0) & (line < height)
            places = first + line.clamp(0, height - 1).long() * width + column.clamp(0, width - 1).long()
            canvas.index_put_((places,), rows * (across * down * inside)[..., None], accumulate=True)
    coverage, total, sums = (
        canvas.view(batch, height, width, -1).permute(0, 3, 1, 2).split([1, 1, rows.shape[-1] - 2], 1)
    )
    covered = coverage > FAINTEST
    means = sums * (covered / torch.where(covered, total, 1.0))
    return Splat(means[:, 1:], means[:, 0], coverage[:, 0])


class EmbreeRenderer:
    """One textured mesh, shaded flat and without shadows, from as many samples as `render` takes.

    Embree's tree is built once. Only the rays that pass through the mesh's bounding sphere are cast.
    """

    def __init__(self, instance: Instance, camera: Camera) -> None:
        from embreex.mesh_construction import TriangleMesh
        from embreex.rtcore_scene import EmbreeScene

        self._mesh, self._camera, self._scene = (mesh := instance.mesh), camera, EmbreeScene()
        TriangleMesh(self._scene, mesh.vertices.astype(np.float32), mesh.faces)
        rays = camera.resized(camera.width * SAMPLES, camera.height * SAMPLES).rays().reshape(-1, 3).numpy()
        self._rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        a, b, c = mesh.vertices[mesh.faces].transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        self._normals = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32)
        texture = instance.material.texture
        self._side, self._texels = texture.size, texture.texels[: texture.size**2] / np.float32(255)
        self._uv = (mesh.uv[mesh.faces] * texture.size - 0.5).astype(np.float32)

    def __call__(self, T_mesh_camera: Float[np.ndarray, "4 4"], light: Light) -> Float[np.ndarray, "h w 3"]:
        """The colours."""
        turn, origin = T_mesh_camera[:3, :3].astype(np.float32), T_mesh_camera[:3, 3].astype(np.float32)
        centre = (self._mesh.centre.astype(np.float32) - origin) @ turn
        cast = np.flatnonzero((self._rays @ centre) ** 2 >= centre @ centre - self._mesh.radius**2)
        rays = self._rays.take(cast, axis=0) @ turn.T
        found = self._scene.run(np.tile(origin, (len(rays), 1)), rays, output=1)
        hits = np.flatnonzero(found["primID"] >= 0)
        faces, u, v, distance = (found[key][hits] for key in ("primID", "u", "v", "tfar"))
        rays, normals = rays.take(hits, axis=0), self._normals.take(faces, axis=0)

        to_light = np.float32(light.position) - origin - rays * distance[:, None]
        cosines = -np.sign(_dot(normals, rays)) * _dot(normals, to_light) / np.sqrt(_dot(to_light, to_light))
        a, b, c = self._uv.take(faces, axis=0).transpose(1, 0, 2)
        albedo = self._bilinear(a + u[:, None] * (b - a) + v[:, None] * (c - a))
        samples = np.zeros((len(self._rays), 3), np.float32)
        samples[cast[hits]] = albedo * (light.ambient + light.diffuse * cosines.clip(min=0))[:, None]
        lines = samples.reshape(self._camera.height, SAMPLES, -1).sum(axis=1).reshape(-1, SAMPLES, 3)
        return np.einsum("nsc->nc", lines).reshape(self._camera.height, -1, 3) / SAMPLES**2

    def _bilinear(self, places: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
        corner = np.floor(places)
        (x, y), (s, t), side = corner.astype(np.int32).T, (places - corner).T[..., None], self._side
        a, b, c, d = (self._texels.take((y + j) % side * side + (x + i) % side, axis=0) for j in (0, 1) for i in (0, 1))
        return (a + s * (b - a)) * (1 - t) + (c + s * (d - c)) * t


def _dot(a: Float[np.ndarray, "n 3"], b: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
    return np.einsum("ni,ni->n", a, b)
