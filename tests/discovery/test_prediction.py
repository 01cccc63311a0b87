from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.motion import ObjectMotion
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.prediction import predict_next, warp
from whatwhere.geometry.camera import Camera
from whatwhere.sim.rooms import RoomSettings, room_clip

SCALE = 4.5


def batch(array):
    return torch.tensor(np.asarray(array), dtype=torch.float32)[None]


def true_state(frames, truths):
    """The middle frame's true percept, and the motion that its objects had since the first."""
    T_camera_world = np.linalg.inv(frames[1].T_world_camera)
    before, now = (T_camera_world @ np.array([each.T_world_object for each in t.objects]) for t in truths[:2])
    count = len(now)
    masks = batch([truths[1].instances == number for number in (0, *(each.id for each in truths[1].objects))])
    unused, present = torch.zeros(1, count, 1), torch.ones(1, count, dtype=torch.bool)
    turns = Rotation.from_matrix(now[:, :3, :3] @ before[:, :3, :3].transpose(0, 2, 1)).as_rotvec()
    return (
        Percept(masks, batch(truths[1].depth), unused, batch(now[:, :3, 3]), unused, present),
        ObjectMotion(batch((now - before)[:, :3, 3]), batch(turns), unused),
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"width": 160, "height": 96, "camera_tilt": 0.3, "tumbling": True}],
    ids=["protocol", "six degrees of freedom"],
)
@torch.no_grad()
def test_true_depth_masks_and_motion_reproduce_the_simulators_next_frame(changes):
    torch.manual_seed(0)
    imagination = Imagination((8, 8))
    errors, depth_errors, coverage = [], [], []
    for index in range(4):
        frames, truths = room_clip(RoomSettings(frames=3, **changes), seed=0, index=index)
        image, actual = (batch(frame.load()).permute(0, 3, 1, 2) / 255 for frame in frames[1:])
        percept, motion = true_state(frames, truths)
        T_next_current = batch(np.linalg.inv(frames[2].T_world_camera) @ frames[1].T_world_camera)
        moving, still = (
            predict_next(image, percept, each, T_next_current, frames[1].camera, imagination, SCALE)
            for each in (motion, replace(motion, velocity=0 * motion.velocity, turn=0 * motion.turn))
        )
        # Imagination is untrained, so only what was in view can be reproduced.
        seen = moving.coverage[0] > 0.5
        on_objects = seen & torch.from_numpy(truths[2].instances > 0)
        found, copied, stilled = ((x - actual).square().mean(1)[0] for x in (moving.warped, image, still.image))
        errors.append([found[seen].sum(), copied[seen].sum(), found[on_objects].sum(), stilled[on_objects].sum()])
        warped, _ = warp(image, percept, motion, T_next_current, frames[1].camera, SCALE)
        depth_errors.append((warped.depth[0] / batch(truths[2].depth)[0] - 1)[seen].abs().median())
        coverage.append(seen.float().mean())
        blend_error = (moving.image - moving.warped).abs().amax(1)[moving.coverage == 1]
        assert blend_error.max() <= 0.01

    found, copied, found_on_objects, stilled_on_objects = np.sum(errors, axis=0)
    assert found < 0.1 * copied
    assert found_on_objects < 0.25 * stilled_on_objects
    assert max(depth_errors) < 0.002
    assert min(coverage) > 0.8


@pytest.mark.parametrize("downscale", [1, 4])
@torch.no_grad()
def test_flow_holes_and_occlusion_worked_by_hand(downscale):
    """The camera moves 0.5 to the right, and a white square at half the wall's depth moves 0.5 down."""
    torch.manual_seed(0)
    camera = Camera(width=21, height=14, fx=40.0, fy=40.0, cx=10.5, cy=7.0)
    square = torch.zeros(1, 14, 21)
    square[:, 2:5, 10:13] = 1
    unused = torch.zeros(1, 1, 3)
    masks = torch.stack([1 - square, square], dim=1)
    percept = Percept(masks, 20 - 10 * square, unused, unused, unused, torch.tensor([[True]]))
    motion = ObjectMotion(batch([[0, 0.5, 0]]), unused, unused)
    T_next_current = torch.eye(4)[None] + F.pad(batch([[-0.5]]), (3, 0, 0, 3))
    image = (0.25 + 0.75 * square)[:, None].expand(-1, 3, -1, -1)

    prediction = predict_next(image, percept, motion, T_next_current, camera, Imagination((8, 8), downscale), 2.3)

    torch.testing.assert_close(prediction.flow, torch.stack([-1 - square, 2 * square], dim=-1))
    torch.testing.assert_close(prediction.warped[0, :, 4:7, 8:11], torch.ones(3, 3, 3), atol=1e-3, rtol=0)
    for row, column in [(2, 10), (7, 20)]:  # Where the square was, and what came into view.
        assert prediction.coverage[0, row, column] < 1e-4
        torch.testing.assert_close(prediction.image[0, :, row, column], image.mean((0, 2, 3)), atol=0.06, rtol=0)
        assert prediction.depth[0, row, column].item() == pytest.approx(2.3, rel=0.3)
