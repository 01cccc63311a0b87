from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from whatwhere.discovery.triplets import sample_triplets
from whatwhere.discovery.views import Views
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Clip, Frame, Recording

CAMERA = Camera.from_fov(32, 16, 1.5)


def clip(numbers):
    """A camera far from the origin that slides 1 mm to its right a frame; a frame's grey level is its number."""
    frames = []
    for number in numbers:
        T = np.eye(4)
        T[:3, :3] = Rotation.from_rotvec([0.4, -1.0, 0.7]).as_matrix()
        T[:3, 3] = 1e6 + 0.001 * number * T[:3, 0]
        frames.append(Frame(str(number), partial(np.full, (16, 32, 3), number, np.uint8), CAMERA, T, number / 30))
    return Clip(f"from{numbers[0]}", frames, None)


def draw(clips, stride):
    triplets = sample_triplets(Views(Recording(clips), CAMERA, stride), 100, np.random.default_rng(0), "cpu")
    return triplets, (255 * triplets.images[:, :, 0, 0, 0]).round().int()


def test_triplets_are_strided_within_clips_and_run_both_ways():
    triplets, numbers = draw([clip(range(6)), clip(range(50, 54)), clip(range(100, 105))], stride=2)
    forwards = {(0, 2, 4), (1, 3, 5), (100, 102, 104)}
    assert set(map(tuple, numbers.tolist())) == forwards | {each[::-1] for each in forwards}
    assert triplets.images.shape == (100, 3, 3, 16, 32)


def test_poses_follow_their_images_and_stay_precise_far_from_the_origin():
    triplets, numbers = draw([clip(range(6))], stride=1)
    steps = (numbers[:, 2] - numbers[:, 1])[:, None] * torch.tensor([0.001, 0, 0])
    torch.testing.assert_close(triplets.T_current_previous[:, :3, 3], -steps, atol=1e-8, rtol=0)
    torch.testing.assert_close(triplets.T_next_current[:, :3, 3], -steps, atol=1e-8, rtol=0)
    torch.testing.assert_close(triplets.up, torch.tensor([0.0, -1, 0]).expand(100, 3))


def test_triplets_avoid_dropped_frames():
    _, numbers = draw([clip([*range(6), *range(9, 15)])], stride=1)
    assert (numbers.diff().abs() == 1).all()


def test_clips_that_are_too_short_are_refused():
    with pytest.raises(WhatwhereError, match="at least 5 frames"):
        draw([clip(range(4))], stride=2)
