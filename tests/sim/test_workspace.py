from dataclasses import replace

import numpy as np
import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import look_at
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render, still_shadows
from whatwhere.sim.table import draw_table
from whatwhere.sim.workspace import WORKSPACE, TableWorld

SMALL = replace(WORKSPACE, width=64, height=64, noise=0.0)
OBJECTS = [built_in_object(name) for name in ("ball", "ball", "house")]


def above(world, point, height):
    return look_at(point + height * world.T_world_table[:3, 2], point)


def test_each_object_is_seen_where_the_truth_puts_it_in_a_turned_world():
    worlds = [TableWorld(OBJECTS, seed, SMALL) for seed in range(3)]
    assert np.ptp([world.T_world_table[:3, 2] for world in worlds], axis=0).max() > 0.5
    for world in worlds:
        assert 0.3 <= np.linalg.norm(world.T_world_camera[:3, 3] - world.T_world_table[:3, 3]) <= 0.8
        assert world.reachable(world.look().T_world_camera)
        np.testing.assert_allclose(world.centres, world.T_world_objects[:, :3, 3], atol=1e-9)
        assert [world.instances(above(world, centre, 0.3))[32, 32] for centre in world.centres] == [1, 2, 3]


def test_a_move_stops_short_of_what_is_in_the_way():
    world = TableWorld(OBJECTS, 0, SMALL)
    middle, inside = world.T_world_table[:3, 3], above(world, world.centres[0], 0.01)
    assert world.within_reach(inside)
    for goal, collisions in ((inside, 1), (above(world, middle, -0.01), 2), (above(world, middle, 2.0), 2)):
        assert not world.reachable(goal)
        world.move_to(goal)
        assert world.collisions == collisions
        assert world.reachable(world.T_world_camera)
        np.testing.assert_array_equal(world.T_world_camera[:3, :3], goal[:3, :3])
    assert np.linalg.norm(world.T_world_camera[:3, 3] - middle) == pytest.approx(0.9, abs=0.03)
    world.move_to(goal := world.random_view())
    np.testing.assert_array_equal(world.look().T_world_camera, goal)


def test_circling_keeps_the_height_and_turns_evenly():
    world = TableWorld(OBJECTS, 1, SMALL)
    views = np.array(world.circling(4))
    np.testing.assert_allclose(views[0], world.T_world_camera, atol=1e-9)
    x, y, z = (np.linalg.inv(world.T_world_table) @ views[0])[:3, 3]
    expected = [(x, y, z), (-y, x, z), (-x, -y, z), (y, -x, z)]
    np.testing.assert_allclose((np.linalg.inv(world.T_world_table) @ views)[:, :3, 3], expected, atol=1e-9)


def test_a_goal_shows_one_object_alone_from_a_reachable_view():
    world = TableWorld(OBJECTS, 2, SMALL)
    image, T = world.goal(2, np.random.default_rng(0))
    assert world.reachable(T)
    world.remove_object(0)
    world.remove_object(1)
    shown, lit = world.instances(T) == 3, image.any(axis=-1)
    assert shown[32, 32]
    assert lit[shown].all()
    assert lit.sum() < 1.5 * shown.sum()


def test_an_object_that_is_moved_or_removed_leaves_neither_itself_nor_its_shadow():
    world, emptied = (TableWorld(OBJECTS[:1], 3, SMALL) for _ in range(2))
    old = world.centres[0]
    view = above(world, old, 0.25)
    emptied.remove_object(0)
    world.move_object(0, np.random.default_rng(0))
    assert np.linalg.norm(world.centres[0] - old) >= 0.1
    assert (world.centres[0] - old) @ world.T_world_table[:3, 2] == pytest.approx(0, abs=1e-9)
    assert world.instances(view)[32, 32] == 0
    world.remove_object(0)
    np.testing.assert_array_equal(world.render(view).image, emptied.render(view).image)
    assert world.present == []
    assert world.reachable(above(world, old, 0.01))
    with pytest.raises(WhatwhereError, match="no object 0"):
        world.goal(0, np.random.default_rng(0))


def test_shadows_drawn_once_are_those_drawn_for_each_view():
    scene = draw_table(OBJECTS, np.random.default_rng(0), SMALL)
    instances, T = [*scene.parts(), *scene.scenery], look_at(np.array([0.1, 0.2, 0.6]), np.zeros(3))
    fresh = scene.render(T).colour
    kept, none = (
        render(
            instances, SMALL.camera, T, scene.light, shadows=still_shadows(casters, SMALL.camera, scene.light)
        ).colour
        for casters in (instances, [])
    )
    assert np.abs(kept - fresh).sum() < np.abs(none - fresh).sum() / 10
