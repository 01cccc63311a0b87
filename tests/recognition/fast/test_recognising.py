"""The fast recipe through the public interface, against the simulator's truth."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch

from whatwhere import Agent, Camera, Library, Limits, WhatwhereError
from whatwhere.evaluation.detection import box_iou
from whatwhere.geometry.viewpoints import look_at, turn_between
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import placed
from whatwhere.sim.single import YCB14, YCB77, SingleObjectWorld
from whatwhere.sim.table import TableSettings, cluttered_frame, draw_table

EXACT = replace(YCB77, position_noise=0.0, turn_noise=0.0)


def world_of(name, settings=EXACT, seed=0):
    return SingleObjectWorld(built_in_object(name), settings, seed)


def degrees(a, b):
    return math.degrees(turn_between(a, b))


@pytest.fixture(scope="module")
def cone_library(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("cone"))
    library.teach("cone")
    return library


@pytest.mark.parametrize(
    "settings",
    [
        EXACT,
        YCB14,
        replace(EXACT, backdrop="pattern"),
        replace(EXACT, width=300, height=170, fov_x=1.3, backdrop="plain"),
    ],
    ids=["noisy", "small and close", "patterned", "wide"],
)
def test_one_look_names_and_poses_the_object(built_in_library, settings):
    right = 0
    for seed in range(6):
        world = world_of("mug", settings, seed)
        seen = world.look()
        belief = built_in_library.recognize(seen.image, seen.camera, seen.T_world_camera)
        assert sum(belief.probabilities.values()) == pytest.approx(1)
        if belief.name == "mug" and degrees(belief.T_object_camera, world.T_object_camera) < 4:
            right += np.linalg.norm(belief.T_world_object[:3, 3] - world.T_world_object[:3, 3]) < 0.015
    assert right >= 5


@pytest.mark.parametrize("name", ["ball", "house", "can", "bookend"])
def test_an_untaught_object_is_unknown_and_has_no_pose(built_in_library, name):
    for seed in range(2):
        episode = Agent(built_in_library).run(world_of(name, seed=seed), looks=3)
        assert (episode.belief.name, episode.belief.T_object_camera, episode.belief.box) == (None, None, None)


@pytest.mark.parametrize("shape", [(8, 8), (64, 64), (9, 700), (480, 640)])
def test_a_frame_with_no_object_is_unknown(built_in_library, shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    for image in (noise, noise * 0, noise * 0 + 255):
        belief = built_in_library.recognize(image)
        assert belief.name is None
        assert belief.confidence > 0.9


def test_twins_stay_in_doubt_until_the_agent_goes_round_to_the_label(built_in_library):
    for seed, name in enumerate(["tea-box", "coffee-box"] * 2):
        world = world_of(name, seed=seed)
        world.T_world_camera = world.random_view(world.T_world_object[:3, :3] @ (-1, 0.4, 0.5))
        episode = Agent(built_in_library, Limits(distance=world.distances), seed=seed).run(world)
        first = episode.steps[0].belief
        assert not first.sure
        assert min(first.probabilities["tea-box"], first.probabilities["coffee-box"]) > 0.1
        assert (episode.belief.name, episode.status, len(episode.steps)) == (name, "sure", 2)
        assert world.T_object_camera[0, 3] > 0.05


def test_objects_on_a_table_are_found_among_untaught_ones(built_in_library):
    rng, found = np.random.default_rng(0), 0
    for _ in range(3):
        objects = [built_in_object(name) for name in ("mug", "tea-box", "house", "ball")]
        frame = cluttered_frame(draw_table(objects, rng, TableSettings(width=480, height=360, least_visible=0.95)), rng)
        belief = built_in_library.recognize(frame.observation.image, frame.observation.camera)
        for each in (belief, *belief.others):
            if each.name is not None:
                assert box_iou(each.box, frame.boxes[each.name != "mug"]) > 0.8
                found += 1
    assert found >= 5


def test_a_known_object_is_found_close_beside_an_untaught_one_on_a_plain_ground(built_in_library):
    T_world_ball, camera = np.eye(4), Camera.from_fov(160, 128, 0.7)
    T_world_ball[:2, 3] = -0.05, 0.1
    scene = [*built_in_object("mug"), *placed(built_in_object("ball"), T_world_ball, 2)]
    seen = render(scene, camera, look_at(np.array([0.45, -0.05, 0.2]), np.array([0, 0.03, 0])))
    assert built_in_library.recognize(seen.colour.clip(0, 1), camera).name == "mug"


def test_a_mask_picks_one_of_two_objects(built_in_library):
    T_world_box, camera = np.eye(4), Camera.from_fov(200, 120, 0.9)
    T_world_box[1, 3] = 0.13
    scene = [*placed(built_in_object("mug"), np.eye(4), 1), *placed(built_in_object("coffee-box"), T_world_box, 2)]
    seen = render(scene, camera, look_at(np.array([0.45, 0.1, 0.2]), np.array([0, 0.06, 0])))
    names = [
        built_in_library.recognize(seen.colour.clip(0, 1), camera, mask=seen.instances == id).name for id in (1, 2)
    ]
    assert names == ["mug", "coffee-box"]


def test_a_symmetric_object_keeps_its_modes_and_its_pose_does_not_flip(cone_library):
    world, agent, poses = world_of("cone"), Agent(cone_library), []
    for azimuth in np.radians([0, 25, 50, 75]):
        seen = world.render(world.random_view(world.T_world_object[:3, :3] @ (np.cos(azimuth), np.sin(azimuth), 0.6)))
        belief = agent.observe(seen.image, seen.camera, seen.T_world_camera)
        poses.append(belief.T_world_object)
        assert belief.T_world_object[:3, 2] @ world.T_world_object[:3, 2] > math.cos(math.radians(4))
    assert len(belief.modes) > 1
    assert belief.sure
    assert max(degrees(pose, poses[0]) for pose in poses) < 15


@pytest.mark.parametrize("name", ["mug", "tea-box"])
def test_the_camera_reaches_a_goal_image_despite_noisy_poses(built_in_library, name):
    for seed in range(3):
        world = world_of(name, YCB77, seed)
        goal, agent = world.random_view(), Agent(built_in_library, Limits(distance=world.distances))
        agent.set_goal(world.render(goal).image, world.camera)
        assert agent.run(world, looks=8).status == "arrived"
        assert agent.goal == name
        assert degrees(world.T_world_camera, goal) < 4


def test_a_symmetric_object_is_reached_at_any_pose_that_looks_like_the_goal(cone_library):
    for seed in range(3):
        world = world_of("cone", replace(EXACT, lit=False, noise=0.0), seed)
        goal = world.render(world.random_view(world.T_world_object[:3, :3] @ (1, 0, 0.5))).image
        agent = Agent(cone_library, Limits(distance=world.distances))
        agent.set_goal(goal, world.camera)
        assert agent.run(world, looks=6).status == "arrived"
        assert np.abs(world.look().image - goal.astype(float)).sum() < 0.25 * goal.sum()


def test_the_belief_follows_an_object_that_was_swapped_for_another(built_in_library):
    agent = Agent(built_in_library)
    for name, seed in (("mug", 0), ("mug", 0), ("tea-box", 1), ("tea-box", 1)):
        world = world_of(name, seed=seed)
        seen = world.render(world.random_view(world.T_world_object[:3, :3] @ (1, 0.2, 0.3)))
        belief = agent.observe(seen.image, seen.camera, seen.T_world_camera)
        assert belief.name == name


def test_an_empty_look_counts_against_the_object_only_if_it_covers_its_place(built_in_library):
    seen, agent = world_of("mug").look(), Agent(built_in_library)
    confidence = agent.observe(seen.image, seen.camera, seen.T_world_camera).confidence
    away = agent.observe(seen.image * 0, seen.camera, seen.T_world_camera @ np.diag([-1, 1, -1, 1]))
    assert (away.name, away.box, away.confidence) == ("mug", None, pytest.approx(confidence))
    for _ in range(3):
        belief = agent.observe(seen.image * 0, seen.camera, seen.T_world_camera)
    assert belief.name is None


def test_a_damaged_surface_is_refused_before_it_is_drawn(built_in_library, tmp_path):
    path = shutil.copytree(built_in_library.entry("mug").folder, tmp_path / "mug") / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    path.write_bytes(safetensors.torch.save(tensors | {"palettes.0": tensors["palettes.0"][:, :5].clone()}))
    with pytest.raises(WhatwhereError, match="damaged"):
        Library(tmp_path).recognize(np.zeros((32, 32, 3), np.uint8))
