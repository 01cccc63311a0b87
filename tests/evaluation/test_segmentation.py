import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.segmentation import abs_rel, score_masks


@pytest.mark.parametrize("side", [5, 64, 700])
def test_ari_agrees_with_scikit_learn_at_any_size(side):
    rng = np.random.default_rng(side)
    true = rng.integers(0, 4, (side, side)).astype(np.uint8) * 60
    found = np.where(rng.random(true.shape) < 0.7, true, rng.integers(0, 6, true.shape))
    scores = score_masks(true, found)
    assert scores.ari == pytest.approx(adjusted_rand_score(true.ravel(), found.ravel()))
    assert scores.ari_fg == pytest.approx(adjusted_rand_score(true[true > 0], found[true > 0]))


def test_matching_is_one_to_one_and_a_missed_object_counts_zero():
    true = np.array([[0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3]])
    found = np.array([[0, 0, 0, 0, 9, 7, 7, 7, 7, 7, 0]])
    scores = score_masks(true, found)
    assert scores.ious == {1: 0.6, 2: 0.0, 3: 0.0}
    assert scores.matches == scores.detected == {1: 7}
    assert scores.found_count == 2


@pytest.mark.parametrize("factor", [85, 1 << 24, -1])
def test_large_and_negative_ids_score_as_small_ones_do(factor):
    true, found = np.random.default_rng(0).choice([0, 1, 3], (2, 16, 16))
    small, other = score_masks(true, found), score_masks(true * factor, found * factor)
    assert other.ious == {factor * number: iou for number, iou in small.ious.items()}
    assert (other.ari, other.ari_fg, other.found_count) == (small.ari, small.ari_fg, 2)


def test_an_object_matched_to_the_background_is_not_detected():
    scores = score_masks(np.array([[1, 1, 1, 0]]), np.zeros((1, 4), int))
    assert scores.matches == {1: 0}
    assert scores.detected == {}


def test_images_with_one_object_or_none_are_defined():
    empty, one = np.zeros((4, 4), int), np.eye(4, dtype=int)
    assert (score_masks(empty, empty).ari, score_masks(empty, empty).ious) == (1.0, {})
    assert score_masks(empty, one).ari == 0.0
    assert (score_masks(one, one).ari_fg, score_masks(one, one).ious) == (None, {1: 1.0})


def test_abs_rel_skips_unknown_depth():
    true, found = np.array([[2.0, 4.0, 0.0]]), np.array([[3.0, 3.0, 9.0]])
    assert abs_rel(true, found) == pytest.approx(0.375)
    assert abs_rel(true, found, np.array([[False, True, True]])) == pytest.approx(0.25)
    assert abs_rel(true, found, true == 0) is None


def test_sizes_that_differ_are_named():
    with pytest.raises(WhatwhereError, match=r"\(2, 2\).*\(2, 3\)"):
        score_masks(np.zeros((2, 2), int), np.zeros((2, 3), int))
