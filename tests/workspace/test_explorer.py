import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere import Explorer, Library, Limits, Observation, Recording, WhatwhereError
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.render.objects import built_in_object
from whatwhere.render.scene import Material
from whatwhere.sim.materials import Finish
from whatwhere.sim.table import aimed
from whatwhere.sim.workspace import TableWorld
from whatwhere.workspace.watching import watch


def table(*names, seed=100, **options):
    return TableWorld([built_in_object(name) for name in names], seed, **options)


def explorer_for(world, library, **limits):
    return Explorer(library, limits=Limits(allowed=world.within_reach, **limits))


def at(scene, world, index, within=0.03):
    (found,) = [each for each in scene.objects if np.linalg.norm(each.position - world.centres[index]) < within]
    return found


def show(explorer, world, views):
    for view in views:
        seen = world.render(view)
        explorer.observe(seen.image, seen.camera, seen.T_world_camera)
    return explorer.map


def overhead(world, count):
    """Views that show the whole middle of the table."""
    return [world.T_world_table @ aimed(np.zeros(3), 0.75, 1.3 * n, 0.85, np.zeros(3)) for n in range(count)]


def test_a_table_is_mapped_with_its_copies_its_lookalike_and_its_stranger(built_in_library):
    world = table("mug", "mug", "tea-box", "house")
    run = explorer_for(world, built_in_library).run(world, 40)
    assert (run.status, world.collisions, len(run.map.objects)) == ("done", 0, 4)
    assert [at(run.map, world, index).name for index in range(4)] == ["mug", "mug", "tea-box", None]
    box = at(run.map, world, 2)
    assert turn_between(box.T_world_object, world.T_world_objects[2]) < 0.05
    error = box.position - world.centres[2]
    assert error @ np.linalg.solve(box.covariance[3:, 3:], error) < 16
    assert np.trace(box.covariance[3:, 3:]) < 0.02**2
    assert run.map.support.normal @ world.T_world_table[:3, 2] > 0.999
    assert abs(run.map.support.heights(world.T_world_table[:3, 3])) < 0.005


@pytest.mark.parametrize("seed", [101, 102])
def test_a_bare_table_has_no_objects_whatever_is_painted_on_it(built_in_library, seed):
    world = table("mug", seed=seed)
    world.remove_object(0)
    run = explorer_for(world, built_in_library).run(world, 25)
    assert (run.status, run.map.objects) == ("done", ())


def test_a_plain_table_is_found_from_what_rests_on_it(built_in_library):
    world = table("mug", "tea-box", finishes=[Finish("plain", Material((0.6, 0.6, 0.55)))])
    scene = explorer_for(world, built_in_library).run(world, 25).map
    assert [at(scene, world, index).name for index in range(2)] == ["mug", "tea-box"]
    assert world.collisions == 0
    assert abs(scene.support.heights(world.T_world_table[:3, 3])) < 0.01


def test_the_map_keeps_what_is_hidden_follows_what_is_moved_and_drops_what_is_taken(built_in_library):
    world = table("mug", "tea-box", seed=103)
    explorer, views = Explorer(built_in_library), overhead(world, 5)
    before = show(explorer, world, views)
    ids = [at(before, world, index).id for index in range(2)]

    seen = world.render(views[0])
    hand = np.where((world.instances(views[0]) == 1)[..., None], np.uint8((250, 20, 240)), seen.image)
    for _ in range(2):
        assert at(explorer.observe(hand, seen.camera, views[0]), world, 0).id == ids[0]
    away = views[0] @ np.diag([-1.0, 1, -1, 1])
    assert [(each.id, each.box) for each in show(explorer, world, [away]).named("mug")] == [(ids[0], None)]

    world.move_object(0, np.random.default_rng(0))
    moved = show(explorer, world, views)
    assert [at(moved, world, index).id for index in range(2)] == ids
    assert len(moved.objects) == 2
    world.remove_object(0)
    assert [each.id for each in show(explorer, world, views[:3]).objects] == ids[1:]
    assert len(before.objects) == 2


@pytest.mark.parametrize(("name", "status"), [("mug", "found"), ("coffee-box", "not-here")])
def test_a_search_ends_with_the_object_or_says_that_it_is_not_there(built_in_library, name, status):
    world = table("mug", "tea-box", seed=104)
    explorer = explorer_for(world, built_in_library)
    explorer.find(name)
    assert explorer.run(world, 40).status == status


def test_a_goal_view_is_reached_in_bounded_steps(built_in_library):
    world = table("mug", "house", seed=105)
    image, goal = world.goal(0, np.random.default_rng(0))
    explorer = explorer_for(world, built_in_library, max_step=0.1)
    assert explorer.set_goal(image) == "mug"
    image[:] = 0  # As a driver would reuse its buffer.
    run = explorer.run(world, 80)
    path = np.array([step.observation.T_world_camera[:3, 3] for step in run.steps])
    assert (run.status, world.collisions) == ("arrived", 0)
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() <= 0.1 + 1e-9
    assert np.linalg.norm(path[-1] - goal[:3, 3]) < 0.03
    explorer.set_goal(np.zeros_like(image))
    assert (explorer.status, explorer.next_view()) == ("unreachable", None)


def test_pose_noise_and_changing_exposure_do_not_hide_an_unknown_object(built_in_library):
    world, rng = table("mug", "house", seed=110), np.random.default_rng(0)

    class Robot:
        move_to = world.move_to

        def look(self):
            seen, error = world.look(), np.eye(4)
            error[:3, :3], error[:3, 3] = (
                Rotation.from_rotvec(rng.normal(0, 0.005, 3)).as_matrix(),
                rng.normal(0, 0.002, 3),
            )
            return Observation(
                (seen.image * rng.uniform(0.7, 1)).astype(np.uint8), seen.camera, seen.T_world_camera @ error
            )

    scene = explorer_for(world, built_in_library).run(Robot(), 15).map
    assert [at(scene, world, index).name for index in range(2)] == ["mug", None]
    assert scene.support.normal @ world.T_world_table[:3, 2] > 0.999


def test_only_listed_views_are_taken(built_in_library):
    world = table("mug", seed=106)
    views = [world.random_view() for _ in range(12)]
    run = Explorer(built_in_library, limits=Limits(views=views)).run(world, 20)
    assert all(any(np.allclose(step.observation.T_world_camera, view) for view in views) for step in run.steps[1:])
    assert (run.status, at(run.map, world, 0).name) == ("done", "mug")


def test_an_empty_library_learns_one_column_for_two_copies_and_knows_them_on_another_table(tmp_path):
    library, world = Library(tmp_path / "new"), table("can", "can", seed=107)
    run = Explorer(library, limits=Limits(allowed=world.within_reach), learn=True).run(world)
    assert (run.status, run.learned, library.names) == ("done", ("object-1",), ["object-1"])
    assert [at(run.map, world, index).name for index in range(2)] == ["object-1"] * 2
    library.rename("object-1", "soup")
    world = table("can", "mug", seed=108)
    scene = explorer_for(world, library).run(world, 20).map
    assert [at(scene, world, index).name for index in range(2)] == ["soup", None]


def test_a_recording_is_mapped_in_its_own_units_unless_the_library_has_others(built_in_library):
    world = table("house", "mug", seed=109)
    seen = [world.render(view) for view in overhead(world, 8)]
    poses = np.array([each.T_world_camera for each in seen])
    poses[:, :3, 3] *= 1000
    recording = Recording.from_arrays([each.image for each in seen], world.camera, poses)
    with pytest.raises(WhatwhereError, match="--pose-scale"):
        watch(Explorer(built_in_library), recording)
    run = watch(Explorer(), recording)
    found = np.array([each.position for each in run.map.objects]) / 1000
    assert len(found) == 2
    assert np.linalg.norm(found[:, None] - world.centres, axis=2).min(axis=0).max() < 0.03


def test_mistakes_are_named(built_in_library, tmp_path):
    world = table("mug")
    seen, explorer = world.look(), Explorer(built_in_library)

    class Blind:
        def look(self):
            return Observation(seen.image)

    for mistake, words in (
        (lambda: Explorer(Library(tmp_path / "typo")), "does not exist"),
        (lambda: Explorer(learn=True), "needs a library"),
        (lambda: Explorer("objects"), "whatwhere.Library"),
        (explorer.next_view, "seen nothing"),
        (lambda: explorer.find("teapot"), "teapot"),
        (lambda: explorer.observe(seen.image, seen.camera, None), "T_world_camera"),
        (lambda: explorer.run(Blind()), "T_world_camera"),
        (lambda: watch(explorer, Recording.from_arrays([seen.image] * 3)), "lacks them"),
    ):
        with pytest.raises(WhatwhereError, match=words):
            mistake()
