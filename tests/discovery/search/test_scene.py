"""The search against the simulator's truth."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere.discovery.search.fitting import fit_motion
from whatwhere.discovery.search.scene import Guide, search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.steadying import steadied
from whatwhere.discovery.search.window import Window
from whatwhere.discovery.survey import survey
from whatwhere.discovery.views import Views
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.recordings.truth import read_truth
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings

SETTINGS = SearchSettings()
FREE = RoomSettings(width=160, height=96, camera_tilt=math.radians(20), tumbling=True, object_distance=(2.0, 4.0))
AT_REST = RoomSettings(object_speed=(0.0, 0.0), object_turn=0.0)


def scenes(settings, count):
    for index in range(count):
        frames, truths = room_clip(settings, 7, index)
        views = Views(Recording([Clip("", frames)]), frames[0].camera)
        yield Window.around(views, 0, 3, 3), truths, frames[3].T_world_camera


@pytest.mark.parametrize("settings", [RoomSettings(), FREE], ids=["level", "free"])
def test_moving_objects_and_depth_are_found(settings):
    ious, errors = [], []
    for window, truths, _ in scenes(settings, 8):
        scene = search_scene(window, 0.7, 14, SETTINGS)
        ious += score_masks(truths[3].instances, scene.masks).ious.values()
        errors.append(np.average(np.abs(scene.depth / truths[3].depth - 1), weights=scene.depth_weight))
    assert np.mean(ious) > 0.5
    assert np.median(errors) < 0.05


def test_the_unit_of_length_does_not_matter():
    window, _, _ = next(scenes(RoomSettings(), 1))
    poses = window.T_other_camera.copy()
    poses[:, :3, 3] *= 1000
    metres = search_scene(window, 0.7, 14, SETTINGS)
    millimetres = search_scene(replace(window, T_other_camera=poses), 700, 14000, SETTINGS)
    assert ((metres.masks > 0) == (millimetres.masks > 0)).mean() > 0.99
    assert np.median(millimetres.depth / metres.depth) == pytest.approx(1000, rel=1e-3)


def test_still_things_are_not_bodies_even_if_the_network_proposes_them():
    shares = []
    for window, truths, _ in scenes(AT_REST, 5):
        truth = truths[3]
        guide = Guide(truth.instances, np.where(truth.instances > 0, 4, -4).astype(np.float32), truth.depth)
        shares.append((search_scene(window, 0.7, 14, SETTINGS, guide).masks > 0).mean())
    assert np.mean(shares) < 0.01


def test_a_body_s_velocity_and_turn_are_recovered_about_any_axis():
    misses = []
    for window, truths, T_world_camera in scenes(FREE, 8):
        for now, then in zip(truths[3].objects, truths[4].objects, strict=True):
            mask = truths[3].instances == now.id
            if mask.sum() < 200:
                continue
            fit = fit_motion(window, window.pixels[mask], float(np.median(truths[3].depth[mask])), SETTINGS)
            T_object_camera = np.linalg.solve(now.T_world_object, T_world_camera)
            true = np.linalg.solve(T_world_camera, then.T_world_object @ T_object_camera)
            points = np.c_[window.rays(window.pixels[mask]) * truths[3].depth[mask, None], np.ones(mask.sum())]
            found = fit.motion.poses(np.ones(1))[0]
            misses.append(np.linalg.norm(points @ (found - true).T) / np.linalg.norm(points @ true.T - points))
    assert np.median(misses) < 0.5


def test_jittered_poses_are_corrected_and_exact_ones_left_alone():
    window, truths, _ = next(scenes(AT_REST, 1))
    jitter = np.tile(np.eye(4), (6, 1, 1))
    jitter[:, :3, :3] = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.005, (6, 3))).as_matrix()
    corrected = steadied(replace(window, T_other_camera=window.T_other_camera @ jitter), truths[3].depth)
    assert np.abs(corrected.T_other_camera - window.T_other_camera).max() < np.abs(jitter - np.eye(4)).max() / 4
    assert steadied(window, truths[3].depth) is None


def test_real_video_of_a_still_room_gives_depth_and_hardly_any_bodies(real_data):
    recording = Recording.open(real_data / "kitchen")
    found, truths = survey(recording, 128 * 128), read_truth(recording.clips[0])
    errors, shares = [], []
    for index in (10, 30, 60, 110, 140, 210, 250, 330):
        scene = search_scene(Window.around(found.views, 0, index, 3), found.near, found.far, SETTINGS)
        true = cv2.resize(truths[index].depth, scene.depth.shape[::-1], interpolation=cv2.INTER_NEAREST)
        errors.append(
            np.average(np.abs(scene.depth[true > 0] / true[true > 0] - 1), weights=scene.depth_weight[true > 0])
        )
        shares.append((scene.masks > 0).mean())
    assert np.median(errors) < 0.15
    assert np.mean(shares) < 0.02


def test_changes_of_exposure_cost_little():
    steady, changing = [], []
    for index in range(12):
        frames, truths = room_clip(RoomSettings(exposure=(0.7, 0.7)), 7, index)
        gains = np.exp(0.08 * (np.arange(7) - 3))
        images = np.array([frame.load() for frame in frames])
        for ious, seen in (
            (steady, images),
            (changing, (images * gains[:, None, None, None]).round().astype(np.uint8)),
        ):
            recording = Recording.from_arrays(seen, frames[0].camera, np.array([f.T_world_camera for f in frames]))
            scene = search_scene(Window.around(Views(recording, frames[0].camera), 0, 3, 3), 0.7, 14, SETTINGS)
            ious.extend(score_masks(truths[3].instances, scene.masks).ious.values())
    assert np.mean(changing) > np.mean(steady) - 0.05 > 0.45
