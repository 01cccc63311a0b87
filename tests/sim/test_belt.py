from dataclasses import replace
from itertools import combinations, pairwise

import cv2
import numpy as np
import pytest
from scipy.spatial import Delaunay

from whatwhere.commands.main import main
from whatwhere.errors import WhatwhereError
from whatwhere.render.scene import Material
from whatwhere.sim.belt import BeltSettings, belt_clip
from whatwhere.sim.conveyor import draw_conveyor
from whatwhere.sim.materials import Finish, built_in_finishes

QUICK = BeltSettings(width=64, height=48, part_pixels=(6, 7), speed=(6, 6), frames=16)


def test_the_belt_moves_with_its_parts_and_the_surroundings_stand_still():
    (first, second), (before, after) = belt_clip(BeltSettings(frames=2, noise=0), 0, 0)
    camera, T = first.camera, first.T_world_camera
    np.testing.assert_array_equal(T, second.T_world_camera)
    pixels = camera.pixels().numpy()
    points = (camera.rays().numpy() * before.depth[..., None]) @ T[:3, :3].T + T[:3, 3]
    part = before.objects[1]
    step = next(body for body in after.objects if body.id == part.id).T_world_object - part.T_world_object
    seen = (points + step[:3, 3] - T[:3, 3]) @ T[:3, :3]
    moved = (seen[..., :2] / seen[..., 2:] * camera.fx + (camera.cx, camera.cy)).astype(np.float32)
    followed = cv2.remap(second.load(), moved - 0.5, None, cv2.INTER_LINEAR)
    still, carried = (np.abs(image - first.load().astype(float)).mean(axis=-1) for image in (second.load(), followed))
    belt, ground = (np.abs(points[..., 2]) < 1e-4) & (before.instances == 0), points[..., 2] < -1e-3
    assert 2 <= np.linalg.norm(moved - pixels, axis=-1)[96, 128] <= 5
    assert belt.mean() > 0.4
    assert carried[belt].mean() < still[belt].mean() / 3
    assert ground.mean() > 0.1
    assert np.median(still[ground]) == 0


@pytest.mark.parametrize("scene", range(3))
def test_parts_keep_their_ids_and_never_overlap(scene):
    settings = replace(QUICK, scene=scene, close_share=0.5)
    _, truths = belt_clip(settings, 1, 0)
    poses = [{body.id: body.T_world_object for body in truth.objects} for truth in truths]
    assert all(set(now) == set(np.unique(truth.instances)) - {0} for now, truth in zip(poses, truths, strict=True))
    assert not set(poses[0]) & set(poses[-1])
    steps = np.array([b[key] - a[key] for a, b in pairwise(poses) for key in a.keys() & b.keys()])
    np.testing.assert_allclose(steps, steps[:1].repeat(len(steps), axis=0), atol=1e-12)
    vertices = draw_conveyor(settings).part.mesh.vertices
    for now in poses[::5]:
        outlines = [np.unique(vertices[:, :2], axis=0) @ T[:2, :2].T + T[:2, 3] for T in now.values()]
        assert all((Delaunay(a).find_simplex(b) < 0).all() for a, b in combinations(outlines, 2))


def test_the_seed_moves_only_the_parts_and_the_scene_changes_the_rest():
    settings = replace(QUICK, frames=1, noise=0)
    clips = [belt_clip(replace(settings, scene=scene), seed, 0) for scene, seed in ((0, 0), (0, 0), (0, 1), (1, 0))]
    first, again, reseeded, other = (frames[0].load() for frames, _ in clips)
    np.testing.assert_array_equal(first, again)
    assert (clips[0][1][0].instances != clips[2][1][0].instances).any()
    np.testing.assert_array_equal(first[-2:, 30:34], reseeded[-2:, 30:34])
    assert (first[-2:, 30:34] != other[-2:, 30:34]).any()


def test_the_belt_wears_a_clear_pattern_that_no_part_does():
    patterns = [Finish("flat", Material((0.5, 0.5, 0.5))), built_in_finishes(1)[0]]
    for scene in range(6):
        conveyor = draw_conveyor(BeltSettings(scene=scene), patterns)
        assert conveyor.belt_finish is patterns[1]
        assert conveyor.part_finish is not patterns[1]


def test_mistakes_are_named(tmp_path, capsys):
    with pytest.raises(WhatwhereError, match="wider than the belt"):
        belt_clip(BeltSettings(height=20), 0, 0)
    assert main(["simulate", "belt", f"--out={tmp_path}", "--scene=-1"]) == 1
    assert main(["simulate", "rooms", f"--out={tmp_path}", "--scene=0"]) == 1
    assert "--scene is for belt" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
