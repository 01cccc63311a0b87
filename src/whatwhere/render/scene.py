"""What the renderer draws: meshes, their materials and places, and the light."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from whatwhere.errors import WhatwhereError
from whatwhere.render.texture import Texture

Colour = tuple[float, float, float]  # RGB in 0..1


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles of either winding, with optional values at the vertices. Without normals it is shaded flat."""

    vertices: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"]
    uv: Float[np.ndarray, "n 2"] | None = None  # (0, 0) is the texture's top-left corner, as in glTF
    colours: Float[np.ndarray, "n 3"] | None = None
    normals: Float[np.ndarray, "n 3"] | None = None

    def __post_init__(self) -> None:
        # The compiled loops take one memory layout and do not check their indices.
        object.__setattr__(self, "faces", np.array(self.faces, np.int32, order="C"))
        count = len(self.vertices)
        if self.faces.shape[1:] != (3,) or not self.faces.size or self.faces.min() < 0 or self.faces.max() >= count:
            raise WhatwhereError(f"A mesh needs at least one triangle, each three indices into its {count} vertices.")
        for name, width in (("vertices", 3), ("uv", 2), ("colours", 3), ("normals", 3)):
            if getattr(self, name) is not None:
                values = np.array(getattr(self, name), np.float64, order="C")
                if values.shape != (count, width) or not np.isfinite(values).all():
                    raise WhatwhereError(f"A mesh's {name} must be {count} rows of {width} finite numbers.")
                object.__setattr__(self, name, values)

    @cached_property
    def centre(self) -> Float[np.ndarray, "3"]:
        """The centre of the bounding box."""
        return (self.vertices.min(axis=0) + self.vertices.max(axis=0)) / 2

    @cached_property
    def radius(self) -> float:
        """The distance from `centre` to the farthest vertex."""
        return float(np.linalg.norm(self.vertices - self.centre, axis=1).max())

    def scaled(self, factor: float) -> "Mesh":
        """The mesh enlarged about its origin. The texture keeps its physical size, so it repeats more often."""
        uv = None if self.uv is None else self.uv * factor
        return Mesh(self.vertices * factor, self.faces, uv, self.colours, self.normals)


@dataclass(frozen=True)
class Material:
    """A surface's colour is the product of `colour`, the texture and the mesh's vertex colours."""

    colour: Colour = (1.0, 1.0, 1.0)
    texture: Texture | None = None  # Read at uv * uv_scale + uv_offset, and repeated.
    uv_scale: float = 1.0
    uv_offset: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Instance:
    """A mesh at a rigid pose. Its pixels get `id` in the instance image."""

    mesh: Mesh
    T_world_mesh: Float[np.ndarray, "4 4"] = field(default_factory=lambda: np.eye(4))
    material: Material = Material()
    id: int = 1
    casts_shadow: bool = True


@dataclass(frozen=True)
class Light:
    """A point light without fall-off: brightness is ambient + diffuse * cos(incidence) where it is not shadowed."""

    position: tuple[float, float, float]
    ambient: float = 0.68
    diffuse: float = 0.36


def joined(meshes: Sequence[Mesh]) -> Mesh:
    """One mesh of several, with those values at the vertices that they all have."""
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    faces = np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)])
    values = {name: [getattr(mesh, name) for mesh in meshes] for name in ("vertices", "uv", "colours", "normals")}
    shared = {name: np.concatenate(each) for name, each in values.items() if all(one is not None for one in each)}
    return Mesh(faces=faces, **shared)


def bounds(parts: Sequence[Instance]) -> Float[np.ndarray, "2 3"]:
    """The lowest and the highest corner of the box around placed meshes."""
    points = np.concatenate(
        [part.mesh.vertices @ part.T_world_mesh[:3, :3].T + part.T_world_mesh[:3, 3] for part in parts]
    )
    return np.array([points.min(axis=0), points.max(axis=0)])


def placed(parts: Sequence[Instance], T_world_object: Float[np.ndarray, "4 4"], id: int = 1) -> list[Instance]:
    """An object's parts, moved together from its own frame and given one id."""
    return [replace(part, T_world_mesh=T_world_object @ part.T_world_mesh, id=id) for part in parts]
