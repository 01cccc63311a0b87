"""Episodes with a column whose networks are exact, in a world whose frame is turned and shifted.

The object looks like an upright bar above the image's centre, in a colour that spells the camera's position.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, turn_between
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.recognition.paper.anchor import Anchor
from whatwhere.recognition.paper.inference import Ensemble
from whatwhere.recognition.paper.network import Gaussian
from whatwhere.recognition.paper.views import CAMERA, STRAIGHT_AHEAD, as_bytes
from whatwhere.recordings.observation import Observation

NEAR, FAR = 0.3, 0.4
BAR = torch.zeros(64, 64)
BAR[8:40, 26:38] = 1
T_WORLD_OBJECT = np.eye(4)
T_WORLD_OBJECT[:3, :3], T_WORLD_OBJECT[:3, 3] = Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), (3, -1, 2)
QUARTER_ROLL = Fixation(np.eye(3), 1).rolled(math.pi / 2).T_camera_virtual
START, ELSEWHERE = (0.3, 0.1, 0.15), (-0.1, 0.3, -0.1)


def belief_at(positions):
    mean = torch.nn.functional.pad(torch.as_tensor(positions).float(), (0, 5))
    return Gaussian(mean, torch.full_like(mean, -16))


def decoder(codes):
    return (codes[:, :3, None, None] + 0.5) * BAR


def transition(codes, actions):
    T = look_at(codes[..., :3].numpy(), np.zeros(3))
    return belief_at(T[..., :3, 3] + FAR * (T[..., :3, :3] @ actions[..., :3, None].numpy())[..., 0])


def readout(codes):
    ranges = codes[:, :3].norm(dim=1)
    return torch.stack([(ranges / FAR).log(), (codes[:, 2] / ranges).asin()], dim=1)


def exact_column(fires=lambda colours: colours.amax(1) > 0):
    def encoder(images):
        return belief_at(images[:, :, 32, 32] - 0.5), 20 * fires(images[:, :, 32, 32]).float() - 10

    network = SimpleNamespace(encoder=encoder, decoder=decoder, transition=transition, readout=readout)
    return SimpleNamespace(network=network, near=NEAR, far=FAR, device=torch.device("cpu"))


def pose(position):
    return T_WORLD_OBJECT @ look_at(np.array(position), np.zeros(3))


def look(position):
    return Observation(as_bytes(decoder(torch.tensor([position]))[0].permute(1, 2, 0).numpy()), CAMERA, pose(position))


@pytest.fixture
def inference():
    inference = Ensemble({"bar": exact_column()}).begin()
    inference.observe(look(START))
    return inference


def test_one_look_gives_the_centre_and_a_second_makes_it_sure(inference):
    centre, distance = inference.focus()
    np.testing.assert_allclose(centre, T_WORLD_OBJECT[:3, 3], atol=0.004)
    assert NEAR < distance < FAR
    belief = inference.observe(look(ELSEWHERE))
    assert (belief.name, belief.sure, belief.confidence) == ("bar", True, pytest.approx(2 / 3, abs=1e-3))


def test_a_later_looks_errors_of_range_and_elevation_do_not_undo_the_first_looks_aim():
    poses = [pose((0.3, 0, 0)), pose((0, 0.3, 0))]
    anchor = Anchor.fit(poses, np.array([0.33, 0.33]), np.array([0.2, 0.2]))
    assert abs((anchor.centre - T_WORLD_OBJECT[:3, 3]) @ T_WORLD_OBJECT[:3, 1]) < 0.002
    assert abs(anchor.up @ T_WORLD_OBJECT[:3, 1]) < 0.01


def test_what_no_column_votes_for_is_unknown_as_a_look_and_as_a_goal():
    inference, empty = Ensemble({"bar": exact_column()}).begin(), look((-0.5, -0.5, -0.5))
    assert inference.prefer(empty) == ()
    assert [(b.name, b.sure) for b in map(inference.observe, [empty] * 2)] == [(None, False), (None, True)]
    assert inference.goal_pose() is None


def test_the_best_move_is_to_where_a_rival_column_stops_firing():
    columns = {"rival": lambda colours: colours[:, 0] > 0.5, "bar": lambda colours: colours.amax(1) > 0}
    inference = Ensemble({name: exact_column(fires) for name, fires in columns.items()}).begin()
    for position in [START, *[ELSEWHERE] * 4]:
        inference.observe(look(position))
    telling, ambiguous = inference.expected_free_energy(np.array([pose((-0.3, 0, 0.1)), pose((0.3, 0, 0.1))]))
    assert telling < ambiguous - 0.05


def test_the_goal_pose_is_upright_and_near_the_truth_and_there_it_stays(inference):
    assert inference.prefer(look(ELSEWHERE)) == ("bar",)
    assert turn_between(inference.goal_pose(), pose(ELSEWHERE)) < math.radians(8)
    inference.observe(look(ELSEWHERE))
    np.testing.assert_allclose(inference.goal_pose(), pose(ELSEWHERE))


def test_a_rolled_view_is_not_the_goal(inference):
    inference.prefer(look(ELSEWHERE))
    upright, rolled = inference.expected_free_energy(np.array([pose(ELSEWHERE), pose(ELSEWHERE) @ QUARTER_ROLL]))
    assert rolled > upright + 1000


def test_a_rolled_look_is_set_upright(inference):
    seen = look(ELSEWHERE)
    inference.prefer(seen)
    inference.observe(Observation(np.rot90(seen.image).copy(), CAMERA, seen.T_world_camera @ QUARTER_ROLL))
    assert turn_between(inference.goal_pose(), pose(ELSEWHERE)) < math.radians(1.5)


def test_imagined_views_follow_the_cameras_place_roll_and_lens(inference):
    truth = look(ELSEWHERE).image.astype(float)
    wide = Camera(96, 80, CAMERA.fx, CAMERA.fy, 52, 40)
    assert np.abs(inference.imagine(pose(ELSEWHERE) @ QUARTER_ROLL, CAMERA) - np.rot90(truth)).mean() < 1.5
    assert np.abs(inference.imagine(pose(ELSEWHERE), wide) - np.pad(truth, ((8, 8), (20, 12), (0, 0)))).mean() < 1.5


def test_another_lens_and_a_masked_background_give_the_papers_view():
    seen, ensemble = look(START), Ensemble({"bar": exact_column()})
    image = np.pad(seen.image, ((8, 8), (20, 12), (0, 0))).repeat(2, axis=0).repeat(2, axis=1)
    mask, camera = image.any(axis=-1), Camera(192, 160, 2 * CAMERA.fx, 2 * CAMERA.fy, 104, 80)
    retina = Retina(Observation(np.where(mask[..., None], image, np.uint8(200)), camera, mask=mask))
    cut = ensemble.images(retina, [STRAIGHT_AHEAD])[0].permute(1, 2, 0).numpy()
    assert np.abs(cut * 255 - seen.image).mean() < 1


def test_nothing_can_be_planned_before_a_look_or_without_columns():
    with pytest.raises(WhatwhereError, match="seen nothing"):
        Ensemble({"bar": exact_column()}).begin().focus()
    with pytest.raises(WhatwhereError, match="no objects"):
        Ensemble({})
