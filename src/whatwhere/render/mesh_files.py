"""Mesh files as instances for the renderer: in metres, in the file's own frame, with their colours."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import unit
from whatwhere.recordings.limits import MAX_MESH_BYTES, check_triangles
from whatwhere.render.scene import Instance, Material, Mesh, bounds

if TYPE_CHECKING:
    from whatwhere.render.mesh_formats import Part

Units = Literal["m", "cm", "mm", "in"]

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".gltf")
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
PLAUSIBLE_METRES = (0.005, 2.0)  # The longest side of an object whose units need not be given.
UNPAINTED = Material((0.7, 0.7, 0.7))


def load_mesh(path: str | Path, *, units: Units | None = None) -> tuple[Instance, ...]:
    """One instance for each material and node, all at the identity pose. Axes and origin stay as in the file.

    Without `units` the numbers are taken for metres, unless that gives an implausible size.
    """
    # trimesh takes a while to import, and recognising needs no mesh.
    from whatwhere.render.mesh_assets import Assets
    from whatwhere.render.mesh_formats import read_gltf, read_obj, read_ply, read_stl

    path = Path(path)
    if units is not None and units not in METRES:
        raise WhatwhereError(f"There are no units {units!r}. The units are {', '.join(METRES)}.")
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise WhatwhereError(f"{path} is not a mesh file ({' '.join(MESH_SUFFIXES)}).")
    try:
        if path.stat().st_size > MAX_MESH_BYTES:
            raise WhatwhereError(f"{path} is over {MAX_MESH_BYTES // 10**9} GB, which is the limit. Decimate it first.")
        data = path.read_bytes()
    except OSError as error:
        raise WhatwhereError(f"Cannot read the mesh {path}: {error.strerror}.") from error
    try:
        if not data.strip():
            raise WhatwhereError("the file is empty")
        with np.errstate(all="ignore"):
            read = {".obj": read_obj, ".ply": read_ply, ".stl": read_stl}.get(path.suffix.lower(), read_gltf)
            parts = read(data, Assets(path.parent))
            check_triangles(sum(len(part.faces) for part in parts))  # The readers took each polygon for one.
            instances = tuple(filter(None, (_instance(part, METRES[units or "m"]) for part in parts)))
        if not instances:
            raise WhatwhereError("it has no triangles. It may be a point cloud, or damaged or cut short")
    except WhatwhereError as error:
        raise WhatwhereError(f"Cannot read the mesh {path}: {str(error).rstrip('.')}.") from error
    except Exception as error:  # trimesh's parsers raise every kind.
        kind = path.suffix[1:].upper()
        raise WhatwhereError(f"Cannot read the mesh {path}: it is damaged, cut short or not {kind}.") from error
    if units is None:
        _check_size(path, instances)
    return instances


def _check_size(path: Path, instances: Sequence[Instance]) -> None:
    size = np.ptp(bounds(instances), axis=0)
    if not PLAUSIBLE_METRES[0] <= size.max() <= PLAUSIBLE_METRES[1]:
        raise WhatwhereError(
            f"{path} measures {' x '.join(f'{side:.4g}' for side in size)}, which is implausible in metres. "
            f"Give its units with --units ({', '.join(METRES)})."
        )


def _instance(part: "Part", metres: float) -> Instance | None:
    """The part's sound triangles and the vertices that they use, or None if there are none."""
    linear = part.T_file_part[:3, :3]
    vertices = (part.vertices @ linear.T + part.T_file_part[:3, 3]) * metres
    first, second, third = (vertices.take(corners, axis=0) for corners in part.faces.T)
    areas = np.cross(second - first, third - first)
    sound = np.isfinite(areas).all(axis=1) & areas.any(axis=1)
    if not sound.any():
        return None
    # A mirroring node turns the winding inside out.
    faces = part.faces[sound, :: -1 if np.linalg.det(linear) < 0 else 1]
    material = part.material or (UNPAINTED if part.colours is None and part.face_colours is None else Material())
    if material.texture is not None and part.uv is None:
        raise WhatwhereError("a surface has a texture but no texture coordinates")

    colours: np.ndarray | None
    if part.colours is None and part.face_colours is not None:
        used, faces = faces.ravel(), np.arange(faces.size).reshape(-1, 3)
        colours = part.face_colours[sound].repeat(3, axis=0)
    else:
        is_used = np.zeros(len(vertices), bool)
        is_used[faces] = True
        used, faces = np.flatnonzero(is_used), (is_used.cumsum() - 1)[faces]
        colours = None if part.colours is None else part.colours[used]
    uv = None if part.uv is None else np.nan_to_num(part.uv[used], posinf=0, neginf=0)
    normals = None
    if part.normals is not None and len(part.normals) == len(vertices):
        normals = _mended(part.normals[used] @ np.linalg.pinv(linear), faces, areas[sound])
    return Instance(Mesh(vertices.take(used, axis=0), faces, uv, colours, normals), material=material)


def _mended(normals: Float[np.ndarray, "n 3"], faces: np.ndarray, areas: np.ndarray) -> Float[np.ndarray, "n 3"]:
    """Unit normals. One that is NaN or zero becomes the mean of the faces around it."""
    sound = np.isfinite(normals).all(axis=1) & normals.any(axis=1)
    if sound.all():
        return unit(normals)
    around = np.zeros(normals.shape)
    np.add.at(around, faces, areas[:, None])
    return unit(np.where(sound[:, None], normals, around))
