import base64
import io
import json
import struct
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at
from whatwhere.render.mesh_files import load_mesh
from whatwhere.render.renderer import UNLIT, render
from whatwhere.render.scene import Light, bounds

RED, GREEN, BLUE, WHITE = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)
QUARTERS = [[RED, GREEN], [BLUE, WHITE]]
GREY = [[(0.7,) * 3] * 2] * 2
# An open square of 10 cm in the plane z = 0, anticlockwise from its lower left corner as seen from +Z.
CORNERS = [(0, 0, 0), (0.1, 0, 0), (0.1, 0.1, 0), (0, 0.1, 0)]
POINTS = "".join(f"v {x} {y} {z}\n" for x, y, z in CORNERS)
SQUARE = POINTS + "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"
STL = "solid\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex .1 0 0\nvertex 0 .1 0\nendloop\nendfacet\nendsolid\n"
BINARY_STL = b"solid".ljust(80) + struct.pack("<I12fH", 1, 0, 0, 1, 0, 0, 0, 0.1, 0, 0, 0, 0.1, 0, 0)


def png():
    stream = io.BytesIO()
    Image.fromarray(255 * np.array(QUARTERS, np.uint8).repeat(8, axis=0).repeat(8, axis=1)).save(stream, "PNG")
    return stream.getvalue()


def ply(vertex="", extras=("",) * 4, face="", faces=("3 0 1 2", "3 0 2 3"), comment=""):
    rows = [f"{x} {y} {z} {extra}" for (x, y, z), extra in zip(CORNERS, extras, strict=True)]
    head = f"ply\nformat ascii 1.0\n{comment}element vertex 4\n" + "".join(f"property float {a}\n" for a in "xyz")
    head += f"{vertex}element face {len(faces)}\nproperty list uchar int vertex_indices\n{face}end_header\n"
    return head + "\n".join([*rows, *faces]) + "\n"


def rgb(kind):
    return "".join(f"property {kind} {name}\n" for name in ("red", "green", "blue"))


def gltf(binary=True, attributes=None, **fields):
    """Accessors: 0 positions, 1 texture coordinates, 2 indices, 3 normals, 4 colours. View 5 is an image."""
    arrays = [np.array(CORNERS, "<f4"), np.array([(0, 1), (1, 1), (1, 0), (0, 0)], "<f4")]
    arrays += [np.array([[0], [1], [2], [0], [2], [3]], "<u4"), np.array([(0.6, 0, 0.8)] * 4, "<f4")]
    arrays += [np.array([(0.214, 1, 0)] * 4, "<f4")]
    blobs = [array.tobytes() for array in arrays] + [png()]
    starts, buffer = np.cumsum([0, *map(len, blobs)]).tolist(), b"".join(blobs)
    primitive = {"attributes": attributes or {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
    kinds = {1: "SCALAR", 2: "VEC2", 3: "VEC3"}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0}],
        "images": [{"bufferView": 5, "mimeType": "image/png"}],
        "accessors": [
            {"bufferView": i, "count": len(a), "type": kinds[a.shape[1]], "componentType": 5125 if i == 2 else 5126}
            for i, a in enumerate(arrays)
        ],
        "bufferViews": [{"buffer": 0, "byteOffset": starts[i], "byteLength": len(b)} for i, b in enumerate(blobs)],
        "buffers": [{"byteLength": len(buffer)}],
    } | fields
    if not binary:
        document["buffers"][0]["uri"] = "data:application/octet-stream;base64," + base64.b64encode(buffer).decode()
        return json.dumps(document)
    text = json.dumps(document).encode()
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


@pytest.fixture
def load(tmp_path):
    def write_and_load(files, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_mesh(tmp_path / next(iter(files)), **options)

    return write_and_load


def quarters(parts, side=1, light=UNLIT):
    """The colour in each quarter of the square, with +Y up, from a camera that it just fills."""
    centre = bounds(parts).mean(axis=0)
    T = look_at(centre + np.array([0, 0, 0.05 * side]), centre, (0, 1, 0))
    return render(parts, Camera.from_fov(10, 10, np.pi / 2), T, light).colour[2::5, 2::5]


MTL = "newmtl a\nKd 0.2 0.2 0.2\nmap_Kd t.png\n"
OBJ = "mtllib m.mtl\nusemtl a\n" + SQUARE
UV = {"vertex": "property float s\nproperty float t\n", "extras": ("0 0", "1 0", "1 1", "0 1")}
TEXTURED = {
    "obj": {"m.obj": OBJ, "m.mtl": MTL, "t.png": png()},
    "no usemtl": {"m.obj": "mtllib m.mtl\n" + SQUARE, "m.mtl": "newmtl plain\nKd 1 0 0\n" + MTL, "t.png": png()},
    "windows": {
        "Thé box.OBJ": "\ufeff" + OBJ.replace("m.mtl", "Thé box.mtl").replace("v ", "v\t").replace("\n", "\r\n"),
        "Thé box.mtl": MTL.replace("t.png", "Mes images\\Été 1.PNG").replace("\n", "\r\n").encode("cp1252"),
        unicodedata.normalize("NFD", "mes images/été 1.png"): png(),
    },
    "another computer": {
        "m.obj": OBJ,
        "m.mtl": MTL.replace("t.png", "-s 1 1 1 -clamp on C:\\a\\t.png"),
        "t.png": png(),
    },
    "subfolders": {"a/m.obj": OBJ.replace("m.mtl", "../b/m.mtl"), "b/m.mtl": MTL, "b/t.png": png()},
    "unused texture": {"m.obj": OBJ, "m.mtl": MTL + "newmtl b\nmap_Kd gone.png\n", "t.png": png()},
    "ply": {
        "m.ply": "\ufeff" + ply(**UV, comment="comment TextureFile t 1.png\n").replace("\n", "\r\n"),
        "t 1.png": png(),
    },
    "glb": {"m.GLB": gltf()},
    "gltf": {"m.gltf": gltf(False, images=[{"uri": "t%201.png"}]), "t 1.png": png()},
    "second uv": {
        "m.glb": gltf(
            attributes={"POSITION": 0, "TEXCOORD_1": 1},
            materials=[{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0, "texCoord": 1}}}],
        )
    },
}


@pytest.mark.parametrize("case", TEXTURED)
def test_a_texture_is_found_and_lies_the_right_way_up_on_both_sides(load, case):
    parts = load(TEXTURED[case])
    np.testing.assert_allclose(quarters(parts), QUARTERS, atol=0.01)
    np.testing.assert_allclose(quarters(parts, side=-1)[:, ::-1], QUARTERS, atol=0.01)


def test_texture_transforms_are_applied(load):
    moved = {"index": 0, "extensions": {"KHR_texture_transform": {"offset": [0.5, 0], "scale": [0.5, 0.5]}}}
    for files in (
        {"m.glb": gltf(materials=[{"pbrMetallicRoughness": {"baseColorTexture": moved}}])},
        {"m.obj": OBJ, "m.mtl": MTL.replace("t.png", "-o 0.5 0.5 -s 0.5 0.5 t.png"), "t.png": png()},
    ):
        np.testing.assert_allclose(quarters(load(files)), [[GREEN] * 2] * 2, atol=0.01)


@pytest.mark.parametrize(
    "files",
    [
        {
            "m.obj": "mtllib m.mtl n.mtl\n" + POINTS + "usemtl a b\nf 1 2 3\nusemtl c\nf -4 -2 -1\n",
            "m.mtl": "newmtl c\nKd 0 0 1\n",
            "n.mtl": "newmtl a b\nKd 1 0 0\n",
        },
        {"m.ply": ply(face=rgb("uchar"), faces=("3 0 1 2 255 0 0", "3 0 2 3 0 0 255"))},
    ],
)
def test_each_face_keeps_its_own_colour(load, files):
    np.testing.assert_allclose(quarters(load(files))[[1, 0], [1, 0]], [RED, BLUE], atol=0.01)


@pytest.mark.parametrize(
    "files",
    [
        {"m.obj": POINTS.replace("\n", " 0.5 1 0\n") + "f 1 2 3 4\n"},
        {"m.ply": ply(rgb("uchar"), ("128 255 0",) * 4, faces=("4 0 1 2 3",))},
        {"m.ply": ply(rgb("float"), ("0.5 1 0",) * 4)},
        # A linear 0.214 is displayed as a half.
        {"m.glb": gltf(attributes={"POSITION": 0, "COLOR_0": 4}, materials=[{}])},
        {"m.glb": gltf(materials=[{"pbrMetallicRoughness": {"baseColorFactor": [0.214, 1, 0, 1]}}])},
    ],
)
def test_vertex_and_material_colours(load, files):
    np.testing.assert_allclose(quarters(load(files)), [[(0.5, 1, 0)] * 2] * 2, atol=0.01)


@pytest.mark.parametrize(
    "files", [{"m.obj": "usemtl None\n" + SQUARE}, {"m.ply": ply()}, {"m.stl": "\ufeff" + STL}, {"m.STL": BINARY_STL}]
)
def test_a_mesh_without_colour_is_grey(load, files):
    parts = load(files)
    np.testing.assert_allclose(bounds(parts), [(0, 0, 0), (0.1, 0.1, 0)], atol=1e-7)
    np.testing.assert_allclose(quarters(parts)[1, 0], 0.7, atol=0.01)


def test_nan_normals_and_vertices_do_not_reach_the_image(load):
    text = POINTS + "v nan 0 0\nvn nan nan nan\nvn 0 0 0\nf 1//1 2//2 3//1 4//1\nf 1//1 2//1 5//1\n"
    np.testing.assert_allclose(quarters(load({"m.obj": text}), light=Light((0, 0, 99), 0, 1)), GREY, atol=0.01)


def test_a_far_origin_is_kept_and_costs_no_precision(load):
    far = "".join(f"v {x + 500000} {y + 4000000} 0\n" for x, y, _ in CORNERS)
    parts = load(TEXTURED["obj"] | {"m.obj": OBJ.replace(POINTS, far)})
    np.testing.assert_array_equal(bounds(parts)[0], (500000, 4000000, 0))
    np.testing.assert_allclose(quarters(parts), QUARTERS, atol=0.01)


def test_nested_node_transforms_move_vertices_and_normals(load):
    quarter_turn = [0, 0, 0.5**0.5, 0.5**0.5]
    nodes = [{"children": [1, 2], "translation": [1, 0, 0], "rotation": quarter_turn}, {"mesh": 0, "scale": [2, 1, 1]}]
    nodes += [{"mesh": 0, "translation": [0, 0, 0.3]}]
    parts = load({"m.glb": gltf(attributes={"POSITION": 0, "TEXCOORD_0": 1, "NORMAL": 3}, nodes=nodes)})
    stretched, lifted = sorted(parts, key=lambda part: part.mesh.centre[2])
    np.testing.assert_allclose(bounds([stretched]), [(0.9, 0, 0), (1, 0.2, 0)], atol=1e-6)
    np.testing.assert_allclose(bounds([lifted]), [(0.9, 0, 0.3), (1, 0.1, 0.3)], atol=1e-6)
    np.testing.assert_allclose(stretched.mesh.normals[0], np.array([0, 0.3, 0.8]) / np.hypot(0.3, 0.8), atol=1e-6)


def test_an_implausible_size_is_refused_until_units_are_given(load):
    files = {"m.obj": SQUARE.replace("0.1", "100")}
    with pytest.raises(WhatwhereError, match=r"100 x 100 x 0.*--units"):
        load(files)
    for units, side in (("mm", 0.1), ("cm", 1), ("in", 2.54), ("m", 100)):
        assert bounds(load(files, units=units)).max() == pytest.approx(side)
    with pytest.raises(WhatwhereError, match="m, cm, mm, in"):
        load(files, units="feet")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.obj": OBJ}, "m.mtl, which is missing"),
        ({"m.obj": OBJ, "m.mtl": MTL}, "t.png, which is missing"),
        ({"m.obj": OBJ, "m.mtl": MTL, "t.png": png()[:60]}, "t.png is damaged"),
        ({"m.obj": OBJ, "m.mtl": "newmtl b\nnewmtl c\n"}, "uses the material a"),
        ({"m.ply": ply(**UV, comment="comment TextureFile t.png\n")}, "t.png, which is missing"),
        ({"m.gltf": gltf(False, images=[{"uri": "t.png"}])}, "t.png, which is missing"),
        ({"m.glb": gltf(images=[{"bufferView": 0}])}, "texture .* is damaged"),
        ({"m.glb": gltf(attributes={"POSITION": 0})}, "no texture coordinates"),
        ({"m.glb": gltf(extensionsRequired=["KHR_draco_mesh_compression"])}, "without compression"),
        ({"m.obj": POINTS}, "point cloud"),
        ({"m.ply": ply(faces=())}, "point cloud"),
        ({"m.stl": ""}, "empty"),
        ({"m.obj": SQUARE[:-9]}, "cut short"),
        ({"m.obj": POINTS + "f 1 2 9\n"}, "damaged"),
        ({"m.ply": ply()[:-8]}, "cut short"),
        ({"m.ply": ply()[:-3]}, "cut short"),
        ({"m.ply": ply()[:40]}, "cut short"),
        ({"m.stl": STL[:-30]}, "cut short"),
        ({"m.stl": BINARY_STL[:-9]}, "cut short"),
        ({"m.glb": gltf()[:-200]}, "cut short"),
        ({"m.fbx": "?"}, "not a mesh file"),
    ],
)
def test_a_fault_is_one_clear_error(load, files, message):
    with pytest.raises(WhatwhereError, match=message) as caught:
        load(files)
    assert next(iter(files)) in str(caught.value)


@pytest.mark.parametrize(
    "files",
    [
        {"m.obj": "mtllib absent.mtl\n" + "f 1 2 3\n" * 4},
        {"m.obj": POINTS + "f 1 2 3 4\n" * 2},
        {"m.ply": ply().replace("face 2", "face 4")},
        {"m.stl": STL * 4},
        {"m.stl": BINARY_STL[:80] + struct.pack("<I", 4) + bytes(200)},
        {"m.glb": gltf(nodes=[{"mesh": 0}] * 2)[:-200]},
    ],
)
def test_too_many_triangles_are_refused_before_any_other_fault_is_met(load, monkeypatch, files):
    monkeypatch.setattr("whatwhere.recordings.limits.MAX_TRIANGLES", 3)
    with pytest.raises(WhatwhereError, match="more than 3 triangles"):
        load(files)


def test_a_huge_file_is_refused_unread(load, monkeypatch):
    monkeypatch.setattr("whatwhere.render.mesh_files.MAX_MESH_BYTES", 9)
    with pytest.raises(WhatwhereError, match="which is the limit"):
        load({"m.obj": "Not a mesh."})


@pytest.mark.parametrize("case", ["obj", "ply", "glb", "gltf"])
@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_damaged_file_gives_a_sound_mesh_or_our_error(load, case, data):
    files = {name: body.encode() if isinstance(body, str) else body for name, body in TEXTURED[case].items()}
    name = data.draw(st.sampled_from([name for name in files if not name.endswith(".png")]))
    start, length = data.draw(st.integers(0, len(files[name]))), data.draw(st.sampled_from([0, 1, 3, 9999]))
    harm = data.draw(st.sampled_from([b"", b"9", b"-", b" ", b"\n", b"/", b"nan", b"1e999", b"\xff"]))
    with suppress(WhatwhereError):
        for part in load(files | {name: files[name][:start] + harm + files[name][start + length :]}):
            mesh = part.mesh
            assert np.isfinite(mesh.vertices[mesh.faces]).all()
            assert mesh.uv is None or np.isfinite(mesh.uv).all()
            assert np.isfinite(part.material.colour).all()


def test_a_scan_looks_the_same_from_its_obj_and_its_glb(real_data):
    scans = load_mesh(real_data / "ycb/025_mug.glb"), load_mesh(real_data / "ycb_obj/025_mug/textured.obj")
    T = look_at(np.array([0.2, 0.1, 0.2]), bounds(scans[0]).mean(axis=0))
    a, b = (render(parts, Camera.from_fov(96, 96, 0.7), T) for parts in scans)
    np.testing.assert_allclose(a.depth, b.depth, atol=1e-4)
    assert np.abs(a.colour - b.colour)[a.depth > 0].mean() < 0.01
