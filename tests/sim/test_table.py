from itertools import combinations

import numpy as np
import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.render.objects import built_in_object
from whatwhere.render.scene import bounds, placed
from whatwhere.sim.table import TableSettings, cluttered_frame, draw_table, orbit

SMALL = TableSettings(width=160, height=120, frames=24)
T_FAR = np.array([[1, 0, 0, 5], [0, 1, 0, -3], [0, 0, 1, 2], [0, 0, 0, 1.0]])
OBJECTS = [placed(built_in_object(name), T_FAR) for name in ("house", "mug", "can", "bookend")]


def points(parts):
    return np.concatenate([p.mesh.vertices @ p.T_world_mesh[:3, :3].T + p.T_world_mesh[:3, 3] for p in parts])


def projected_box(parts, camera, T_world_camera):
    x, y, z = ((points(parts) - T_world_camera[:3, 3]) @ T_world_camera[:3, :3]).T
    u, v = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy
    return u.min(), v.min(), np.ptp(u), np.ptp(v)


@pytest.mark.parametrize("seed", range(3))
def test_objects_rest_apart_and_their_boxes_are_where_they_project(seed):
    rng = np.random.default_rng(seed)
    scene = draw_table(OBJECTS, rng, SMALL)
    for index in range(4):
        low, high = bounds(scene.parts(index))
        assert low[2] == pytest.approx(0, abs=1e-9)
        assert np.abs([low, high]).max() < 0.5
    for a, b in combinations([points(scene.parts(index))[:, :2] for index in range(4)], 2):
        across = b.mean(axis=0) - a.mean(axis=0)
        assert (a @ across).max() < (b @ across).min()
    frame = cluttered_frame(scene, rng)
    assert frame.observation.mask is None
    assert min(frame.visible) >= 0.5
    whole = int(np.argmax(frame.visible))
    expected = projected_box(scene.parts(whole), SMALL.camera, frame.observation.T_world_camera)
    np.testing.assert_allclose(frame.boxes[whole], expected, atol=2)


def test_an_orbit_goes_round_and_up_and_down_with_the_object_in_every_frame():
    rng = np.random.default_rng(0)
    scene = draw_table(OBJECTS[:1], rng, SMALL)
    frames = orbit(scene, rng).clips[0].frames
    x, y, z = (np.array([frame.T_world_camera[:3, 3] for frame in frames]) - bounds(scene.parts()).mean(axis=0)).T
    np.testing.assert_allclose(np.diff(np.unwrap(np.arctan2(y, x))), np.radians(15))
    assert 35 < np.ptp(np.degrees(np.arctan2(z, np.hypot(x, y)))) <= 40
    for frame in frames:
        left, top, width, height = projected_box(scene.parts(), frame.camera, frame.T_world_camera)
        assert min(left, top, 160 - left - width, 120 - top - height) > 0
        assert frame.load_mask is None
        assert scene.render(frame.T_world_camera).coverage.min() > 0.99
    np.testing.assert_array_equal(frames[5].load(), frames[5].load())


def test_too_many_objects_are_refused():
    with pytest.raises(WhatwhereError, match="do not fit"):
        draw_table(OBJECTS, np.random.default_rng(0), TableSettings(spread=0.01))
