from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from whatwhere.sim.rooms import RoomSettings, room_clip

STILL = RoomSettings(frames=1)


@pytest.fixture(scope="module")
def stills():
    return [[part[0] for part in room_clip(STILL, 0, index)] for index in range(60)]


def test_the_median_object_covers_at_most_350_pixels():
    half_size = RoomSettings(width=64, height=64)
    truths = [truth for index in range(150) for truth in room_clip(half_size, 0, index)[1]]
    areas = 4 * np.concatenate([np.bincount(truth.instances.ravel())[1:] for truth in truths])
    assert 200 < np.median(areas[areas > 0]) <= 350


def test_colour_clustering_does_not_find_the_objects(stills):
    cv2.setRNGSeed(0)
    scores = []
    for frame, truth in stills[:40]:
        colours = frame.load().reshape(-1, 3).astype(np.float32)
        stop = (cv2.TERM_CRITERIA_MAX_ITER, 20, 0)
        clusters = cv2.kmeans(colours, 4, None, stop, 1, cv2.KMEANS_PP_CENTERS)[1].ravel()
        shared = np.bincount(truth.instances.ravel() * 4 + clusters, minlength=16).reshape(4, 4)
        iou = shared / (shared.sum(0) + shared.sum(1)[:, None] - shared)
        scores += [iou[a, b] for a, b in zip(*linear_sum_assignment(-iou), strict=True) if a and shared[a].any()]
    assert np.mean(scores) < 0.2


def test_objects_have_five_plain_and_ten_patterned_materials(stills):
    names = {body.material for _, truth in stills for body in truth.objects}
    assert (len(names), sum(name.startswith("plain") for name in names)) == (15, 5)


def world_points(frame, truth):
    points = frame.camera.rays().numpy() * truth.depth[..., None]
    return points @ frame.T_world_camera[:3, :3].T + frame.T_world_camera[:3, 3]


def test_the_background_is_a_room_of_10_by_10_by_4_metres(stills):
    for frame, truth in stills[:20]:
        assert frame.camera.fx == pytest.approx(64)
        outside = (np.abs(world_points(frame, truth) - (0, 0, 2)) - (5, 5, 2)).max(-1)
        np.testing.assert_allclose(outside[truth.instances == 0], 0, atol=1e-4)
        assert (outside < 1e-4).all()


@pytest.mark.parametrize("free", [False, True])
def test_the_truth_carries_each_frame_to_the_next(free):
    settings = RoomSettings(width=160, height=96, frames=2, tumbling=free, camera_tilt=0.2 * free)
    carried, copied, on_object = [], [], []
    for index in range(10):
        (now, later), (truth, later_truth) = room_clip(settings, 3, index)
        points = world_points(now, truth)
        for before, after in zip(truth.objects, later_truth.objects, strict=True):
            T = after.T_world_object @ np.linalg.inv(before.T_world_object)
            points[truth.instances == before.id] = points[truth.instances == before.id] @ T[:3, :3].T + T[:3, 3]
        seen = (points - later.T_world_camera[:3, 3]) @ later.T_world_camera[:3, :3] @ later.camera.matrix().numpy().T
        x, y = (seen[..., :2] / seen[..., 2:] - 0.5).astype(np.float32).transpose(2, 0, 1)
        image, later_image = now.load().astype(np.float32), later.load().astype(np.float32)
        visible = np.abs(cv2.remap(later_truth.depth, x, y, cv2.INTER_LINEAR) / seen[..., 2] - 1) < 0.01
        assert visible.mean() > 0.6
        carried += [((cv2.remap(later_image, x, y, cv2.INTER_LINEAR) - image) ** 2)[visible]]
        copied += [((later_image - image) ** 2)[visible]]
        on_object += [truth.instances[visible] > 0]
    carried, copied, on_object = map(np.concatenate, (carried, copied, on_object))
    assert carried.mean() < 0.05 * copied.mean()
    assert carried[on_object].mean() < 0.05 * copied[on_object].mean()


def test_exposure_scales_the_picture_and_noise_is_in_grey_levels():
    plain, dim = (
        room_clip(settings, 0, 0)[0][0].load() for settings in (STILL, replace(STILL, exposure=(0.5, 0.5), noise=1.0))
    )
    residual = dim - 0.5 * plain
    assert abs(residual.mean()) < 0.05
    assert residual.std() == pytest.approx(1.05, abs=0.05)  # Rounding adds a little.


def test_a_scene_belongs_to_one_seed_and_index():
    settings = replace(STILL, width=16, height=16)
    keys = [(0, 0), (0, 1), (1, 0), (1, 1), (2**32, 0), (0, 0)]
    images = [room_clip(settings, *key)[0][0].load().tobytes() for key in keys]
    assert images[0] == images[-1]
    assert len(set(images)) == 5
