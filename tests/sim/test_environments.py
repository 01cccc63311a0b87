import runpy
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.sim import environments
from whatwhere.sim.single import YCB77
from whatwhere.sim.workspace import WORKSPACE

SETTINGS = {"whatwhere/SingleObject-v0": YCB77, "whatwhere/Table-v0": WORKSPACE}


def make(name, **options):
    return gymnasium.make(name, settings=replace(SETTINGS[name], width=40, height=32), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SETTINGS)
def test_the_checker_has_nothing_to_say(name):
    env = make(name, render_mode="rgb_array")
    check_env(env.unwrapped)
    seen, _ = env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), np.hstack([seen["image"], seen["goal"]]))


@pytest.mark.parametrize("name", SETTINGS)
def test_heading_for_the_goal_arrives_and_earns_the_distance_covered(name):
    env = make(name)
    _, start = env.reset(seed=1)
    world, total, arrived = env.unwrapped.world, 0.0, False
    while not arrived:
        before = world.T_world_camera
        T = np.linalg.inv(before) @ env.unwrapped.T_world_goal
        action = np.concatenate([T[:3, 3] / 0.05, Rotation.from_matrix(T[:3, :3]).as_rotvec() / 0.2])
        _, reward, arrived, truncated, info = env.step(action)
        total += reward + info["collided"]
        assert not truncated
        assert np.linalg.norm((world.T_world_camera - before)[:3, 3]) < 0.06
    assert np.linalg.norm((world.T_world_camera - env.unwrapped.T_world_goal)[:3, 3]) <= 0.075
    covered = (start["distance"] - info["distance"]) / 0.075 + (start["angle"] - info["angle"]) / 0.5
    assert total == pytest.approx(10 + covered)


def test_flying_into_the_table_is_a_collision():
    env = make("whatwhere/Table-v0", objects=["ball"], max_step=0.02, shift_tolerance=1e-6)
    env.reset(seed=0)
    collided = [env.step(np.array([0, 0, 1, 0, 0, 0], np.float32))[4]["collided"] for _ in range(45)]
    assert not collided[0]
    assert collided[-1]


def test_a_missing_extra_gives_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(WhatwhereError, match=r"pip install 'whatwhere\[gym\]'"):
        runpy.run_path(environments.__file__)
