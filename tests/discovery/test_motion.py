import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from whatwhere.discovery.motion import (
    angular_velocity_posterior,
    circular_mean,
    estimate_motion,
    match_scores,
    predict_yaw,
)
from whatwhere.discovery.percept import Percept

PLACES = np.array([[3.0, 1.0, 0.5], [2.0, -1.0, 0.3], [5.0, 0.2, 1.0]])
VELOCITIES = np.array([[0.1, -0.05, 0.0], [-0.12, 0.0, 0.04], [0.0, 0.0, 0.0]])
YAWS, TURNS = np.array([0.3, 6.2, 3.0]), np.array([-0.15, 0.25, 0.0])
CODES = 4 * np.eye(3, 64)
LOOKING_EAST = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def tensor(array):
    return torch.tensor(np.asarray(array), dtype=torch.float32)


def peaked(angles):
    return (200 * (torch.arange(120) * 2 * math.pi / 120 - tensor(angles)[..., None]).cos()).log_softmax(-1)


def seen(time, order, heading, tilt, roll, place):
    """The true percept of the objects in `order`, and the camera's pose."""
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = Rotation.from_euler("ZYX", [heading, tilt, roll]).as_matrix() @ LOOKING_EAST, place
    positions = (PLACES + time * VELOCITIES - place) @ T[:3, :3]
    fields = tensor(CODES), tensor(positions), peaked(YAWS + time * TURNS - heading), torch.ones(3, dtype=torch.bool)
    pixels = torch.ones(1, 1 + len(order), 1, 1), torch.ones(1, 1, 1)
    return Percept(*pixels, *(field[None, order] for field in fields)), T


def scene(before=(0, 1, 2), now=(2, 0, 1)):
    previous, T_world_previous = seen(0, list(before), heading=0.2, tilt=0.5, roll=-0.1, place=[0.0, 0.0, 1.0])
    current, T_world_current = seen(1, list(now), heading=0.31, tilt=0.6, roll=0.15, place=[0.2, -0.1, 1.1])
    T_current_previous = tensor(np.linalg.inv(T_world_current) @ T_world_previous)[None]
    axes = T_world_current[:3, :3]
    return (previous, current, T_current_previous, tensor(axes[2])[None]), axes


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_true_motion_is_recovered_under_a_moving_tilted_camera(order):
    arguments, axes = scene(now=order)
    with torch.autocast("cpu", torch.bfloat16):
        motion = estimate_motion(*arguments)
    np.testing.assert_allclose(motion.velocity[0].numpy() @ axes.T, VELOCITIES[list(order)], atol=1e-5)
    np.testing.assert_allclose(motion.turn[0].numpy() @ axes.T, np.outer(TURNS[list(order)], [0, 0, 1]), atol=2e-3)


def test_an_object_that_was_not_there_before_stands_still():
    (previous, current, *camera), _ = scene(before=(1, 2), now=(0, 1, 2))
    motion = estimate_motion(previous, current, *camera)
    assert motion.match[0].argmax(-1).tolist() == [0, 1, 2]
    assert motion.velocity[0, 0].norm() < 1e-5
    assert motion.turn[0, 0].norm() < 1e-5


def test_padded_slots_neither_match_nor_move():
    (previous, current, *camera), _ = scene(now=(0, 1, 2))
    previous = replace(previous, present=torch.tensor([[False, True, True]]))
    current = replace(current, present=torch.tensor([[True, False, True]]))
    motion = estimate_motion(previous, current, *camera)
    assert not motion.match[..., 1].any()
    assert motion.match[0, 1].tolist() == [1, 0, 0, 0]
    assert not motion.velocity[0, 1].any()
    assert not motion.turn[0, 1].any()


@pytest.mark.parametrize(("before", "now"), [((), (0, 1)), ((0, 1), ()), ((), ())])
def test_frames_may_have_no_objects(before, now):
    motion = estimate_motion(*scene(before, now)[0])
    assert motion.match.shape == (1, len(now), 1 + len(before))
    assert not motion.velocity.any()
    assert not motion.turn.any()


def test_matching_compares_the_first_ten_dimensions():
    (previous, current, *_), _ = scene(before=(0,), now=(0,))
    codes = torch.zeros(2, 1, 1, 64)
    codes[0, ..., 9], codes[1, ..., 9], codes[1, ..., 10] = 1.0, 2.0, 50.0
    match = match_scores(replace(previous, codes=codes[0]), replace(current, codes=codes[1]))
    torch.testing.assert_close(match[0, 0], torch.tensor([-4.0, -1.0]).softmax(0))


def test_the_posterior_matches_a_naive_loop():
    rng, bins, pan = np.random.default_rng(0), 24, 0.37
    before, now = rng.dirichlet(np.full(bins, 0.5), size=2)
    angles = np.arange(bins) * 2 * np.pi / bins
    expected = np.zeros(bins)
    for i, j, turn in itertools.product(range(bins), repeat=3):
        kernel = math.exp(100 * math.cos(angles[j] - angles[i] + pan - angles[turn]))
        expected[turn] += before[i] * now[j] * kernel * math.exp(0.2 * math.cos(angles[turn]))
    found = angular_velocity_posterior(tensor(np.log(before)), tensor(np.log(now)), tensor(pan))
    np.testing.assert_allclose(found.exp(), expected / expected.sum(), rtol=1e-4)


@pytest.mark.parametrize(("moving", "expected"), [(1.0, 1.0 + 0.3 - 0.1), (0.0, 1.0 - 0.1)])
def test_the_next_yaw_gains_the_turn_and_loses_the_pan(moving, expected):
    log_yaw = predict_yaw(peaked(1.0), peaked(0.3), tensor(moving), tensor(0.1))
    assert circular_mean(log_yaw).item() == pytest.approx(expected, abs=1e-3)
    assert log_yaw.exp().sum().item() == pytest.approx(1, abs=1e-4)


def test_the_circular_mean_wraps_and_tolerates_ignorance():
    assert circular_mean(peaked(2 * math.pi - 0.02)).item() == pytest.approx(-0.02, abs=1e-4)
    uniform = torch.full((120,), -math.log(120), requires_grad=True)
    mean = circular_mean(uniform)
    assert mean == 0
    assert torch.autograd.grad(mean, uniform)[0].isfinite().all()
