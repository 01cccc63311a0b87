import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, Light, Material, Mesh
from whatwhere.render.shapes import SHAPES, rectangle, shape
from whatwhere.render.texture import Texture

CAMERA = Camera(96, 64, fx=70.0, fy=60.0, cx=45.3, cy=33.1)
RAYS = CAMERA.rays().double().numpy()
HERE = np.eye(4)
WALL = rectangle((-20, -20, 5), (40, 0, 0), (0, 40, 0))
FLOOR = rectangle((-64, 1, -64), (128, 0, 0), (0, 0, 128))  # One metre down, and reaching behind the camera.


def pose(position, rotation=None):
    T = np.eye(4)
    T[:3, 3] = position
    if rotation is not None:
        T[:3, :3] = rotation.as_matrix()
    return T


def scattered_shapes(seed):
    rng = np.random.default_rng(seed)
    T_world_camera = pose(rng.uniform(-1, 1, 3), Rotation.from_quat(rng.normal(size=4)))
    places = [(0.9, 0, 0.2), *rng.uniform((-3, -2, 1.5), (3, 2, 6), (21, 3))]  # The first reaches behind the camera.
    poses = [T_world_camera @ pose(place, Rotation.from_quat(rng.normal(size=4))) for place in places]
    instances = [Instance(shape(SHAPES[i % len(SHAPES)]).scaled(1.6), T, id=i + 1) for i, T in enumerate(poses)]
    return instances, T_world_camera


def cast_rays(instances, origins, directions):
    """Embree's first hit of each ray: the instance's id, the multiple of the direction, and the face's normal."""
    pytest.importorskip("embreex")
    parts = [trimesh.Trimesh(i.mesh.vertices, i.mesh.faces).apply_transform(i.T_world_mesh) for i in instances]
    mesh = trimesh.util.concatenate(parts)
    origins = np.broadcast_to(origins, directions.shape)
    faces = trimesh.ray.ray_pyembree.RayMeshIntersector(mesh).intersects_first(origins, directions)
    normals = mesh.face_normals[faces]
    lengths = ((mesh.triangles[faces, 0] - origins) * normals).sum(1) / (directions * normals).sum(1)
    ids = np.repeat([i.id for i in instances], [len(part.faces) for part in parts])[faces]
    return ids * (faces >= 0), lengths * (faces >= 0), normals


@pytest.mark.parametrize("seed", range(4))
def test_depth_and_ids_match_ray_casting(seed):
    instances, T = scattered_shapes(seed)
    found = render(instances, CAMERA, T)
    ids, depth, _ = cast_rays(instances, T[:3, 3], RAYS.reshape(-1, 3) @ T[:3, :3].T)
    assert (ids > 0).mean() > 0.2
    wrong = (found.instances.ravel() != ids) | (np.abs(found.depth.ravel() - depth) > 1e-4)
    assert wrong.sum() <= 1  # Embree works in single precision, so a ray may graze an edge differently.


@pytest.mark.parametrize("seed", [0, 2, 3])  # Scenes with shadows in view.
def test_shadows_match_ray_casting(seed):
    instances, T = scattered_shapes(seed)
    light = T[:3, 3] + T[:3, :3] @ (-1.5, -1.0, 0.8)
    shadowed = render(instances, CAMERA, T, Light(tuple(light), ambient=0, diffuse=1)).colour[..., 0].ravel()
    harmless = [Instance(i.mesh, i.T_world_mesh, casts_shadow=False) for i in instances]
    open_air = render(harmless, CAMERA, T, Light(tuple(light), ambient=0, diffuse=1)).colour[..., 0].ravel()
    rays = RAYS.reshape(-1, 3) @ T[:3, :3].T
    ids, depth, _ = cast_rays(instances, T[:3, 3], rays)
    blocker, reach, _ = cast_rays(instances, light, T[:3, 3] + rays * depth[:, None] - light)
    facing = (ids > 0) & (open_air > 0.3)
    truly_dark = ((blocker > 0) & (reach < 0.999))[facing]
    assert truly_dark.sum() > 100
    assert ((shadowed < open_air / 2)[facing] == truly_dark).mean() > 0.98


def test_a_floor_that_passes_behind_the_camera_is_cut_at_the_near_plane():
    found = render([Instance(FLOOR, id=7)], CAMERA, HERE, near=3.0)
    depth = 1 / RAYS[..., 1]
    seen = (depth >= 3) & (depth <= 64)
    np.testing.assert_array_equal(found.instances, 7 * seen)
    np.testing.assert_allclose(found.depth, depth * seen, rtol=1e-5)


def test_textures_are_perspective_correct_and_repeat():
    centres = 2 * np.pi * (np.arange(128) + 0.5) / 128
    image = 127.5 + 120 * np.stack([*np.meshgrid(np.sin(centres), np.sin(centres)), np.zeros((128, 128))], axis=-1)
    material = Material(texture=Texture.from_image(image.round().astype(np.uint8)), uv_scale=0.25, uv_offset=(0.1, 0.3))
    found = render([Instance(FLOOR, material=material)], CAMERA, HERE).colour[52:, :, :2]
    points = RAYS[52:] / RAYS[52:, :, 1:2]
    expected = (127.5 + 120 * np.sin(2 * np.pi * (points[..., ::2] * 0.25 + (0.1, 0.3)))) / 255
    np.testing.assert_allclose(found, expected, atol=0.008)


def test_vertex_colours_are_perspective_correct():
    corners = np.array([(-3, 1, 1), (3, 1, 1), (0, -1, 4.0)])
    found = render([Instance(Mesh(corners, [(0, 1, 2)], colours=np.eye(3)))], CAMERA, HERE)
    weights = RAYS @ np.linalg.inv(corners)
    inside = found.coverage > 0.99
    assert inside.sum() > 500
    np.testing.assert_allclose(found.colour[inside], (weights / weights.sum(-1, keepdims=True))[inside], atol=0.001)


def test_checks_finer_than_a_pixel_fade_to_grey():
    checks = np.repeat(np.indices((64, 64)).sum(0)[..., None] % 2 * 255, 3, axis=-1).astype(np.uint8)
    found = render([Instance(FLOOR, material=Material(texture=Texture.from_image(checks)))], CAMERA, HERE)
    np.testing.assert_allclose(found.colour[35:48], 0.5, atol=0.01)


@pytest.mark.parametrize("edge", [40.1, 40.4, 40.6, 40.9])
def test_an_edge_pixel_mixes_by_coverage_and_takes_the_id_at_its_centre(edge):
    card = rectangle(((edge - CAMERA.cx) / CAMERA.fx, -5, 1), (5, 0, 0), (0, 10, 0))
    found = render([Instance(card, id=2), Instance(WALL, material=Material((0, 0, 0)))], CAMERA, HERE)
    np.testing.assert_allclose(found.colour[:, 39:42, 0] - (0, 41 - edge, 1), 0, atol=0.12)
    assert (found.instances[:, 39:42] == (1, 2 if edge < 40.5 else 1, 2)).all()


def test_a_dense_sphere_covers_the_area_of_its_outline():
    ball = trimesh.creation.icosphere(6)  # 81,920 triangles, most of which hold no sample.
    found = render([Instance(Mesh(ball.vertices, ball.faces), pose((0, 0, 3)))], CAMERA, HERE)
    assert found.coverage.sum() == pytest.approx(math.pi * CAMERA.fx * CAMERA.fy / 8, rel=0.002)
    assert found.coverage[20:46, 32:58].min() == pytest.approx(1)


@pytest.mark.parametrize("name", ["box", "sphere"])
def test_no_ray_escapes_from_inside_a_closed_mesh(name):
    # This camera's samples fall exactly on shared edges and corners.
    found = render([Instance(shape(name))], Camera.from_fov(33, 33, math.pi / 2), HERE)
    np.testing.assert_allclose(found.coverage, 1, atol=1e-6)


@pytest.mark.parametrize("winding", [1, -1])
def test_either_side_is_lit_by_lamberts_law(winding):
    wall = Instance(Mesh(WALL.vertices, WALL.faces[:, ::winding]), material=Material((1.0, 0.5, 0.25)))
    found = render([wall], CAMERA, HERE, Light((1, -1, 2), ambient=0.2, diffuse=0.7))
    cosine = 3 / np.linalg.norm(5 * RAYS - (1, -1, 2), axis=-1, keepdims=True)
    np.testing.assert_allclose(found.colour, (0.2 + 0.7 * cosine) * (1.0, 0.5, 0.25), atol=0.005)
    backlit = render([wall], CAMERA, HERE, Light((1, -1, 9), ambient=0.2, diffuse=0.7))
    np.testing.assert_allclose(backlit.colour[..., 0], 0.2, atol=1e-6)


def test_smooth_normals_shade_a_faceted_ball_as_a_round_one():
    found = render([Instance(shape("sphere"), pose((0, 0, 1.2)))], CAMERA, HERE, Light((3, -2, -4), 0, 1))
    points = RAYS * found.depth[..., None]
    normals, to_light = points - (0, 0, 1.2), (3, -2, -4) - points
    cosine = (normals * to_light).sum(-1) / np.linalg.norm(normals, axis=-1) / np.linalg.norm(to_light, axis=-1)
    assert np.abs(found.colour[..., 0] - cosine.clip(0))[found.coverage > 0.99].mean() < 0.015


@pytest.mark.parametrize("gap", [0.25, 2.0, 300.0])  # The nearest light needs the six maps of a cube.
def test_a_shadow_falls_where_similar_triangles_put_it(gap):
    light = np.array([0.3, -0.2, -1 - gap])
    half = gap / (6 + gap)  # A card behind the camera whose shadow on the wall is 2 m wide.
    card = rectangle((0.3 - half, -0.2 - half, -1), (2 * half, 0, 0), (0, 2 * half, 0))
    outrigger = Mesh([*card.vertices, (1.5, 0, -1), (-1.5, 0, -1)], card.faces) if gap < 1 else card
    scene = [Instance(WALL, casts_shadow=False), Instance(outrigger)]
    lit = render(scene[:1], CAMERA, HERE, Light(tuple(light), 0, 1)).colour[..., 0]
    darkness = 1 - render(scene, CAMERA, HERE, Light(tuple(light), 0, 1)).colour[..., 0] / lit
    centre = (darkness[..., None] * 5 * RAYS).sum((0, 1)) / darkness.sum()
    np.testing.assert_allclose(centre, (0.3, -0.2, 5), atol=0.01)
    assert darkness.sum() * 25 / (CAMERA.fx * CAMERA.fy) == pytest.approx(4, rel=0.07)  # A map's texel


def test_threads_render_the_same_pictures():
    def draw(seed):
        instances, T = scattered_shapes(seed)
        return render(instances, CAMERA, T, Light((0, 0, 4))).colour

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(draw, range(3))), [draw(seed) for seed in range(3)])


def test_empty_and_degenerate_scenes_are_blank():
    slivers = Mesh([(0, 0, 1), (1, 0, 1), (2, 0, 1), (0, 0, 0)], [(0, 1, 2), (0, 0, 0), (0, 1, 3)])
    for scene in ([], [Instance(slivers)], [Instance(Mesh([(0, 0, 1)], [(0, 0, 0)]))]):
        found = render(scene, CAMERA, HERE, Light((0, 0, 0)))
        assert not any(image.any() for image in (found.colour, found.coverage, found.depth, found.instances))


def test_bad_scenes_are_refused():
    with pytest.raises(WhatwhereError, match="indices"):
        Mesh(np.eye(3), [(0, 1, 3)])
    with pytest.raises(WhatwhereError, match="normals"):
        Mesh(np.eye(3), [(0, 1, 2)], normals=np.full((3, 3), np.nan))
    with pytest.raises(WhatwhereError, match="finite"):
        render([Instance(WALL, pose((np.nan, 0, 0)))], CAMERA, HERE)
    textured = Material(texture=Texture.from_image(np.zeros((3, 5, 3), np.uint8)))
    with pytest.raises(WhatwhereError, match="texture coordinates"):
        render([Instance(Mesh(np.eye(3), [(0, 1, 2)]), material=textured)], CAMERA, HERE)
