from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.sim.layout import draw_layout
from whatwhere.sim.settings import WORLDS, RoomSettings


def draw(settings, count):
    return [draw_layout(settings, np.random.default_rng(seed)) for seed in range(count)]


@pytest.fixture(scope="module")
def layouts():
    return draw(RoomSettings(), 150)


def assert_fills(values, low, high):
    """The values stay in the range, and come near both of its ends."""
    slack = 0.06 * (high - low)
    assert low - 1e-9 <= np.min(values) < low + slack
    assert high - slack < np.max(values) <= high + 1e-9


def turns(poses):
    """Rotation vectors from each frame to the next, in the world's axes, in degrees."""
    rotations = Rotation.from_matrix(poses[:, :3, :3])
    return (rotations[1:] * rotations[:-1].inv()).as_rotvec(degrees=True)


def corners(body, poses):
    return body.mesh.vertices @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]


@pytest.mark.parametrize(("world", "pan"), [("rooms", 4), ("dim-rooms", 8)])
def test_the_camera_follows_the_protocol(world, pan):
    poses = np.array([layout.T_world_camera for layout in draw(WORLDS[world], 100)])
    assert poses.shape == (100, 7, 4, 4)
    np.testing.assert_allclose(poses[..., :3, 1] - (0, 0, -1), 0, atol=1e-12)
    assert_fills(poses[..., 2, 3], 0.9, 1.4)
    for axis in range(2):
        assert_fills(np.diff(poses[..., axis, 3]), -0.15, 0.15)
    assert_fills([turns(clip)[:, 2] for clip in poses], -pan, pan)


def test_the_objects_follow_the_protocol(layouts):
    poses = np.array([layout.T_world_bodies for layout in layouts])
    assert poses.shape == (150, 3, 7, 4, 4)
    bodies = [body for layout in layouts for body in layout.bodies]
    assert len({body.shape for body in bodies}) == 11
    assert_fills([np.ptp(body.mesh.vertices, axis=0).max() for body in bodies], 0.7, 1.6)

    seen = np.linalg.inv([layout.T_world_camera[3] for layout in layouts])[:, None] @ poses[:, :, 3]
    assert_fills(np.hypot(seen[..., 0, 3], seen[..., 2, 3]), 1.8, 6.5)
    assert_fills(np.degrees(np.arctan2(seen[..., 0, 3], seen[..., 2, 3])), -43, 43)

    steps = np.diff(poses[..., :3, 3], axis=2)
    spins = np.array([turns(path) for path in poses.reshape(-1, 7, 4, 4)])
    assert np.ptp(steps, axis=2).max() < 1e-9
    assert np.ptp(spins, axis=1).max() < 1e-9
    assert_fills(np.linalg.norm(steps, axis=-1), 0.03, 0.18)
    assert_fills(spins[..., 2], -9, 9)
    assert np.linalg.norm(steps, axis=-1).mean() == pytest.approx(0.105, abs=0.006)


@pytest.mark.parametrize("tumbling", [False, True])
def test_nothing_collides(tumbling):
    for layout in draw(RoomSettings(tumbling=tumbling, objects=4), 30):
        clouds = [corners(body, poses) for body, poses in zip(layout.bodies, layout.T_world_bodies, strict=True)]
        for cloud in clouds:
            assert (np.abs(cloud - (0, 0, 2)) <= np.add((5, 5, 2), 1e-9)).all()
            assert (np.abs(cloud[..., 2].min(1)) < 1e-9).all() != tumbling
        centres = [poses[:, None, :3, 3] for poses in (*layout.T_world_bodies, layout.T_world_camera)]
        for (a, from_a), (b, from_b) in combinations(zip([*clouds, centres[-1]], centres, strict=True), 2):
            axis = (from_b - from_a) * (1, 1, tumbling)
            assert ((a * axis).sum(-1).max(1) < (b * axis).sum(-1).min(1)).all()


def test_a_camera_can_tilt_and_move_smoothly():
    settings = RoomSettings(frames=30, objects=1, camera_tilt=0.3, smooth_camera=True)
    poses = np.array([layout.T_world_camera for layout in draw(settings, 20)])
    assert_fills(np.arcsin(poses[..., 2, 2]), -0.3, 0.3)
    assert np.abs(poses[..., 2, 0]).max() > 0.2
    steps = np.diff(poses[..., 0, 3])
    assert np.abs(steps).max() <= 0.15
    assert np.corrcoef(steps[:, 1:].ravel(), steps[:, :-1].ravel())[0, 1] > 0.7


def test_a_room_too_small_for_its_objects_is_refused():
    with pytest.raises(WhatwhereError, match="larger room"):
        draw(RoomSettings(room=(2.0, 2.0, 3.0)), 1)


@pytest.mark.parametrize(
    "change", [{"frames": 0}, {"objects": -1}, {"object_size": (2, 1)}, {"fov_x": 90}, {"noise": float("nan")}]
)
def test_bad_settings_are_named(change):
    with pytest.raises(WhatwhereError, match=next(iter(change))):
        replace(RoomSettings(), **change)
