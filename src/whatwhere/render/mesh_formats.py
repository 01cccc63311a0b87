"""OBJ, PLY, STL and glTF as one kind of record. trimesh parses the geometry; materials are settled here."""

import codecs
import io
import json
import re
import struct
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from trimesh.exchange import gltf, obj, ply, stl
from trimesh.geometry import triangulate_quads

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.limits import check_triangles
from whatwhere.render.mesh_assets import Assets, as_text, as_texture
from whatwhere.render.scene import Material

Parsed = dict[str, Any]  # What trimesh's parsers return: the arguments of its own classes.

NO_MATERIAL = ("", "none", "(null)", "default")  # What exporters write after usemtl for an unpainted surface.
MAP_OPTION = re.compile(r"-(\w+)((?: [-+.\d]+(?:e[-+]?\d+)?(?= ))+| \S+) ")
TIDY_GEOMETRY = re.compile(r"(?m)^((?:(?:(?:vn?|f)(?: [-+./\deE]++){3,}+|vt(?: [-+.\deE]++)++)\n)++)", re.ASCII)
READ_EXTENSIONS = ("KHR_texture_transform", "KHR_materials_", "KHR_lights_punctual", "EXT_texture_webp")
STL_HEADER, STL_TRIANGLE = 84, 50  # Bytes, in the binary form.
TRIMESH_GREY = 0.4  # The factor that trimesh writes beside a texture when it was given none.


@dataclass(frozen=True, eq=False)
class Part:
    """Triangles of one material, as the file has them: values may be NaN, and `T_file_part` need not be rigid."""

    vertices: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"]
    uv: Float[np.ndarray, "n 2"] | None
    """With v down."""
    normals: Float[np.ndarray, "n 3"] | None
    colours: Float[np.ndarray, "n 3"] | None
    face_colours: Float[np.ndarray, "f 3"] | None
    material: Material | None = None
    T_file_part: Float[np.ndarray, "4 4"] = field(default_factory=lambda: np.eye(4))


def read_obj(data: bytes, assets: Assets) -> list[Part]:
    """A texture, vertex colours and Kd are alternatives, in that order: exporters write a filler for the others."""
    check_triangles(data.count(b"\nf ") + data.count(b"\nf\t"))
    lines = _statements(data)
    materials: dict[str, tuple[Material, np.ndarray]] = {}
    used = {rest for key, rest in lines if key == "usemtl"}
    for names in dict.fromkeys(rest for key, rest in lines if key == "mtllib" and rest):
        several = not assets.find(names) and all(name.lower().endswith(".mtl") for name in names.split())
        for name in names.split() if several else [names]:
            path = assets.require(name)
            materials |= _read_mtl(path.read_bytes(), Assets(path.parent), used)
    if any(key in ("f", "v") and rest.count(" ") < 2 for key, rest in lines):
        raise WhatwhereError("a vertex or a face is incomplete, so the file may have been cut short")
    known = list(materials)
    if len(known) > 1 and (undefined := [n for n in sorted(used - set(known)) if n.lower() not in NO_MATERIAL]):
        raise WhatwhereError(f"it uses the material {undefined[0]}, but its MTL file has only {', '.join(known)}")

    # trimesh gets a plain file whose materials are numbers. With no usemtl, the first texture is meant.
    numbers = {name: str(index) for index, name in enumerate(known)}
    first = next((name for name in known if materials[name][0].texture), known[0] if known else "")
    fallback = numbers.get(first, "none") if len(known) == 1 or not used else "none"
    kept = [("mtllib", "materials"), ("usemtl", fallback)]
    kept += [
        (key, numbers.get(rest, fallback) if key == "usemtl" else rest.partition("#")[0])
        for key, rest in lines
        if key in ("v", "vt", "vn", "f", "usemtl")
    ]
    text = "\n".join(f"{key} {rest}" for key, rest in kept)
    library = {"materials": "".join(f"newmtl {number}\n" for number in numbers.values())}
    parts = []
    for parsed in _meshes(obj.load_obj(io.StringIO(text), resolver=library)):
        part = _part(parsed)
        number = getattr(getattr(parsed["visual"], "material", None), "name", "")
        if number in numbers.values():
            material, uv_map = materials[known[int(number)]]
            if material.texture is not None and part.uv is not None:
                part = replace(part, material=Material(texture=material.texture), colours=None)
                part = replace(part, uv=part.uv @ uv_map[:, :2].T + uv_map[:, 2])
            elif part.colours is None:
                part = replace(part, material=material)
        parts.append(part)
    return parts


def read_ply(data: bytes, assets: Assets) -> list[Part]:
    """Textures are named by `comment TextureFile` lines, and a face's `texnumber` chooses among them."""
    header, end, body = data.removeprefix(codecs.BOM_UTF8).partition(b"end_header")
    text = as_text(header)
    check_triangles(sum(map(int, re.findall(r"(?m)^element\s+face\s+(\d+)", text))))
    textures = [assets.texture(name) for name in re.findall(r"(?im)^comment\s+TextureFile\s+(.+)$", text)]
    text = re.sub(r"(?m)^(comment|obj_info).*\n", "", text)
    parsed = ply.load_ply(io.BytesIO(text.encode() + end + body), skip_materials=True)
    elements = parsed["metadata"]["_ply_raw"]
    for name, element in elements.items():
        columns = element.get("data", ())
        counts = [len(column) for column in columns.values()] if isinstance(columns, dict) else [len(columns)]
        if min(counts, default=0) < element["length"]:
            raise WhatwhereError(f"it is cut short, at {min(counts, default=0)} of {element['length']} {name} rows")
    if isinstance(columns := elements.get("face", {}).get("data"), dict):
        polygons = columns.get("vertex_indices", columns.get("vertex_index"))
        if polygons is not None and len(polygons[-1]) < 3:
            raise WhatwhereError("it is cut short in its last face")
    parts = [_part(mesh) for mesh in _meshes(parsed)]
    if not parts or not textures:
        return parts
    part = replace(parts[0], colours=None, face_colours=None)
    numbers = np.zeros(len(part.faces), int) if len(textures) == 1 else np.ravel(elements["face"]["data"]["texnumber"])
    return [
        replace(part, faces=part.faces[numbers == n], material=Material(texture=textures[n]) if n >= 0 else None)
        for n in np.unique(numbers)
    ]


def read_stl(data: bytes, assets: Assets) -> list[Part]:
    """STL has no colour."""
    listed = int.from_bytes(data[STL_HEADER - 4 : STL_HEADER], "little")
    check_triangles(listed if len(data) == STL_HEADER + STL_TRIANGLE * listed else data.count(b"endfacet"))
    return [_part(mesh) for mesh in _meshes(stl.load_stl(io.BytesIO(data)))]


def read_gltf(data: bytes, assets: Assets) -> list[Part]:
    """Binary or JSON. Base colour is the product of the factor, the texture and the vertex colours."""
    length = struct.unpack_from("<I", data, 12)[0] if data.startswith(b"glTF") else None
    header = json.loads(as_text(data if length is None else data[20 : 20 + length]))
    if unread := [name for name in header.get("extensionsRequired", []) if not name.startswith(READ_EXTENSIONS)]:
        raise WhatwhereError(f"it needs the glTF extension {unread[0]}. Export it without compression")
    check_triangles(_gltf_triangles(header))
    # Each material is named by its index, and the texture coordinates that its base colour uses become the first.
    listed = header.get("materials", [])
    for index, material in enumerate(listed):
        material["name"] = str(index)
    for primitive in (primitive for mesh in header.get("meshes", []) for primitive in mesh["primitives"]):
        slot = _base_colour(listed[primitive["material"]])[1].get("texCoord") if "material" in primitive else 0
        if slot:
            primitive["attributes"]["TEXCOORD_0"] = primitive["attributes"][f"TEXCOORD_{slot}"]
    text = json.dumps(header).encode()
    if length is None:
        scene = gltf.load_gltf(io.BytesIO(text), resolver=assets)  # type: ignore[arg-type]
    else:
        chunks = struct.pack("<I4s", len(text), b"JSON") + text + data[20 + length :]
        glb = data[:8] + struct.pack("<I", 12 + len(chunks)) + chunks
        scene = gltf.load_glb(io.BytesIO(glb), resolver=assets)  # type: ignore[arg-type]

    # glTF's colours are linear, unlike its textures. trimesh writes display values there all the same.
    linear = "trimesh" not in header.get("asset", {}).get("generator", "")
    edges = {edge["frame_to"]: edge for edge in scene["graph"]}
    materials: dict[int, tuple[Material, np.ndarray]] = {}
    parts = []
    for edge in scene["graph"]:
        if not _meshes(parsed := scene["geometry"].get(edge.get("geometry"), {})):
            continue
        part = _part(parsed)
        T_file_part, node = np.eye(4), edge
        for _ in edges:
            if node is not None:
                T_file_part, node = node["matrix"] @ T_file_part, edges.get(node["frame_from"])
        part = replace(part, T_file_part=T_file_part)
        if linear and part.colours is not None:
            part = replace(part, colours=_display(part.colours))
        if "visual" in parsed:
            index = int(parsed["visual"].material.name)
            if index not in materials:
                materials[index] = _gltf_material(header, index, parsed["visual"].material, assets, linear)
            material, uv_map = materials[index]
            uv = None if part.uv is None else part.uv @ uv_map[:, :2].T + uv_map[:, 2]
            part = replace(part, material=material, uv=uv)
        parts.append(part)
    return parts


def _gltf_triangles(header: Parsed) -> int:
    """A mesh counts once for each node that shows it."""
    shown = (header["meshes"][node["mesh"]] for node in header.get("nodes", []) if "mesh" in node)
    lists = (each.get("indices", each["attributes"].get("POSITION")) for mesh in shown for each in mesh["primitives"])
    return sum(header["accessors"][index]["count"] // 3 for index in lists if index is not None)


def _base_colour(material: Parsed) -> tuple[list[float], Parsed]:
    """A glTF material's factor, and its reference to a texture."""
    if older := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        return older.get("diffuseFactor", [1.0] * 3)[:3], older.get("diffuseTexture", {})
    pbr = material.get("pbrMetallicRoughness", {})
    return pbr.get("baseColorFactor", [1.0] * 3)[:3], pbr.get("baseColorTexture", {})


def _gltf_material(
    header: Parsed, index: int, loaded: Any, assets: Assets, linear: bool
) -> tuple[Material, np.ndarray]:
    """The material, and the affine map of its texture coordinates."""
    factor, reference = _base_colour(header["materials"][index])
    red, green, blue = _display(np.array(factor)) if linear else factor
    if not reference:
        return Material((red, green, blue)), np.eye(2, 3)
    if loaded.baseColorTexture is None:
        uri = header["images"][header["textures"][reference["index"]].get("source", 0)].get("uri", "data:")
        if not uri.startswith("data:"):
            assets.texture(uri)  # This says what is wrong with the file.
        raise WhatwhereError(f"the texture of its material {index} is damaged or in an unknown format")
    if "KHR_materials_pbrSpecularGlossiness" in header["materials"][index].get("extensions", {}) or (
        not linear and np.allclose(factor, TRIMESH_GREY)
    ):
        red = green = blue = 1.0  # trimesh bakes the older model's factor into the texture.
    change = reference.get("extensions", {}).get("KHR_texture_transform", {})
    cos, sin = np.cos(change.get("rotation", 0.0)), np.sin(change.get("rotation", 0.0))
    uv_map = np.c_[np.array([[cos, sin], [-sin, cos]]) * change.get("scale", 1.0), change.get("offset", (0.0, 0.0))]
    return Material((red, green, blue), as_texture(loaded.baseColorTexture)), uv_map


def _read_mtl(data: bytes, assets: Assets, used: set[str]) -> dict[str, tuple[Material, np.ndarray]]:
    """Each material with the affine map of its texture coordinates. Only textures that may be needed are read."""
    lines = _statements(data)
    defined = {rest for key, rest in lines if key == "newmtl"}
    materials, name = {}, None
    for key, rest in lines:
        if key == "newmtl":
            name = rest
            materials[name] = Material(), np.eye(2, 3)
        elif name is not None and key == "kd":
            red, green, blue = np.resize([float(word) for word in rest.partition("#")[0].split()], 3).clip(0, 1)
            materials[name] = replace(materials[name][0], colour=(red, green, blue)), materials[name][1]
        elif name is not None and key == "map_kd" and rest and (name in used or not used & defined):
            options, file = {}, rest
            while option := MAP_OPTION.match(file):
                options[option[1]], file = option[2].split(), file[option.end() :]
            scale_u, scale_v = map(float, [*options.get("s", [1]), 1][:2])
            shift_u, shift_v = map(float, [*options.get("o", [0]), 0][:2])
            uv_map = np.array([[scale_u, 0, shift_u], [0, scale_v, 1 - scale_v - shift_v]])  # Its v is up.
            materials[name] = replace(materials[name][0], texture=assets.texture(file)), uv_map
    return materials


def _statements(data: bytes) -> list[tuple[str, str]]:
    """Each line of an OBJ or MTL file as its keyword, in lower case, and the rest with single spaces.

    Whole vertices and faces that are already in that form stay together, as the rest of the first of them.
    """
    statements = []
    for index, text in enumerate(TIDY_GEOMETRY.split(as_text(data).replace("\\\n", " "))):
        lines = [text[:-1].split(" ", 1)] if index % 2 else (line.split() for line in text.split("\n"))
        statements += [(words[0].lower(), " ".join(words[1:])) for words in lines if words]
    return statements


def _meshes(parsed: Parsed) -> list[Parsed]:
    """Those of the file's geometries that have faces."""
    geometries = parsed["geometry"].values() if "geometry" in parsed else [parsed]
    return [geometry for geometry in geometries if geometry.get("faces") is not None and len(geometry["faces"])]


def _part(parsed: Parsed) -> Part:
    visual = parsed.get("visual")
    uv = getattr(visual, "uv", None)
    colours = parsed.get("vertex_colors", getattr(visual, "vertex_attributes", {}).get("color"))
    return Part(
        np.array(parsed["vertices"], np.float64),
        np.array(triangulate_quads(parsed["faces"])),
        None if uv is None else np.asarray(uv) * (1, -1) + (0, 1),
        parsed.get("vertex_normals"),
        _shares(colours),
        _shares(parsed.get("face_colors")),
    )


def _shares(colours: np.ndarray | None) -> Float[np.ndarray, "n 3"] | None:
    """Colours from 0 to 1, from bytes, 16-bit integers, or floats up to 1 or 255."""
    if colours is None:
        return None
    rgb = np.nan_to_num(np.asarray(colours)[:, :3])
    white = 65535 if rgb.dtype == np.uint16 else 255 if rgb.dtype.kind in "iu" or rgb.max() > 2 else 1
    return (rgb / white).clip(0, 1)


def _display(linear: np.ndarray) -> np.ndarray:
    """The sRGB curve."""
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)
