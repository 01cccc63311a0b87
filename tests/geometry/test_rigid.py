import math

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from whatwhere.geometry.rigid import body_motion, from_parts, invert, rotation_vector, transform_points

vectors = st.lists(st.floats(-1.7, 1.7), min_size=3, max_size=3).map(lambda v: torch.tensor(v, dtype=torch.float64))
transforms = st.builds(body_motion, vectors, vectors, vectors)
seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@seeded
@given(transforms, transforms, vectors)
def test_group_laws(T_a_b, T_b_c, point):
    identity, points = torch.eye(4, dtype=torch.float64), point[None]
    torch.testing.assert_close(T_a_b @ invert(T_a_b), identity)
    torch.testing.assert_close(invert(T_a_b) @ T_a_b, identity)
    torch.testing.assert_close(invert(T_a_b @ T_b_c), invert(T_b_c) @ invert(T_a_b))
    torch.testing.assert_close(
        transform_points(T_a_b @ T_b_c, points), transform_points(T_a_b, transform_points(T_b_c, points))
    )


@seeded
@given(vectors, vectors, vectors, vectors)
def test_a_body_turns_about_its_centre_as_scipy_says(centre, velocity, turn, offset):
    T = body_motion(centre, velocity, turn)
    expected = (centre + velocity).numpy() + Rotation.from_rotvec(turn.numpy()).apply(offset.numpy())
    np.testing.assert_allclose(transform_points(T, (centre + offset)[None])[0], expected, atol=1e-9)
    torch.testing.assert_close(rotation_vector(T), turn)


def test_a_quarter_turn_worked_by_hand():
    T = body_motion(torch.tensor([1.0, 0, 0]), torch.tensor([0.0, 0, 5]), torch.tensor([0, 0, math.pi / 2]))
    torch.testing.assert_close(transform_points(T, torch.tensor([[2.0, 0, 0]])), torch.tensor([[1.0, 1, 5]]))


def test_body_motion_has_a_gradient_at_rest():
    parts = [torch.full((2, 3), value, dtype=torch.float64, requires_grad=True) for value in (1.0, 0.0, 0.0)]
    assert torch.autograd.gradcheck(body_motion, parts)


def test_autocast_does_not_round_points():
    T = from_parts(torch.eye(3), torch.tensor([0.001, 0.0, 0.0]))
    points = torch.tensor([[1.2345, 2.3456, 3.4567]])
    with torch.autocast("cpu", torch.bfloat16):
        moved = transform_points(invert(T), points)
    torch.testing.assert_close(moved, points - T[:3, 3])
