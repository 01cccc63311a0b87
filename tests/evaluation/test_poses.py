from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sklearn.metrics import roc_auc_score

from whatwhere.evaluation.detection import box_iou, roc_area, roc_curve
from whatwhere.evaluation.poses import rotation_error, viewpoint_error
from whatwhere.evaluation.symmetries import Symmetries, find_symmetries
from whatwhere.render.objects import built_in_object
from whatwhere.render.scene import Instance, placed
from whatwhere.render.shapes import shape


def pose(rotation, shift=(0, 0, 0)):
    return np.block([[rotation.as_matrix(), np.c_[list(shift)]], [np.zeros(3), 1]])


def turn(axis, degrees):
    return pose(Rotation.from_euler(axis, degrees, degrees=True))


TILTED = pose(Rotation.from_rotvec((0.3, -1.1, 0.6)), (4, 5, 6))


def test_errors_are_the_angles_that_were_applied():
    assert np.degrees(rotation_error(turn("y", 170) @ TILTED, TILTED)) == pytest.approx(170)
    rolled = TILTED @ turn("x", 20) @ turn("z", 90)
    assert np.degrees(viewpoint_error(rolled, TILTED)) == pytest.approx(20)


@pytest.mark.parametrize("flips", [[], [turn("x", 180)]])
def test_the_error_about_an_axis_is_the_least_over_its_turns(flips):
    turns = np.array([np.eye(4), *flips])
    symmetries = Symmetries(turns[:, :3, :3], np.array([0.0, 0.0, 1.0]))
    every = Rotation.from_rotvec(np.outer(np.radians(np.arange(360)), (0, 0, 1)))
    for found in Rotation.from_quat(np.random.default_rng(0).normal(size=(6, 4))):
        least = min((found.inv() * every * Rotation.from_matrix((T @ TILTED)[:3, :3])).magnitude().min() for T in turns)
        assert rotation_error(pose(found), TILTED, symmetries) == pytest.approx(least, abs=1e-3)


@pytest.mark.parametrize(
    ("parts", "kind", "same", "different"),
    [
        ([Instance(shape("pyramid"))], "4 turns", turn("z", 90), turn("z", 45)),
        ([Instance(shape("cylinder"))], "axis and flip", turn("z", 33) @ turn("x", 180), turn("x", 45)),
        (built_in_object("cone"), "axis", turn("z", 77), turn("x", 45)),
        ([Instance(shape("sphere"))], "sphere", turn("y", 77), None),
        (built_in_object("ball"), "none", np.eye(4), turn("z", 45)),
    ],
)
def test_symmetries_of_shape_and_texture_are_found_in_any_frame(parts, kind, same, different):
    symmetries = find_symmetries(placed(parts, TILTED))
    assert str(symmetries) == kind
    assert np.degrees(rotation_error(TILTED @ same, TILTED, symmetries)) < 2
    if different is not None:
        assert np.degrees(rotation_error(TILTED @ different, TILTED, symmetries)) == pytest.approx(45, abs=2)


def test_painting_one_end_of_a_block_leaves_one_half_turn():
    mesh = shape("box")
    mesh = replace(
        mesh, vertices=mesh.vertices * (1, 1, 0.5), colours=np.where(mesh.normals[:, 2:] > 0.9, (1, 0, 0), 1)
    )
    symmetries = find_symmetries([Instance(mesh)])
    np.testing.assert_allclose(symmetries.turns, [np.eye(3), np.diag([-1, -1, 1])], atol=0.03)


def test_the_roc_area_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    positives, negatives = rng.integers(2, 9, 40), rng.integers(0, 6, 25)
    expected = roc_auc_score([1] * 40 + [0] * 25, [*positives, *negatives])
    assert roc_area(roc_curve(positives, negatives)) == pytest.approx(expected)


def test_box_iou():
    others = [(2, 1, 4, 2), (5, 5, 1, 1), (0, 0, 4, 2), (0, 0, 0, 0)]
    assert [box_iou((0, 0, 4, 2), other) for other in others] == pytest.approx([2 / 14, 0, 1, 0])
