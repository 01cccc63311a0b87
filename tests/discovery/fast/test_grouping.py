import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from whatwhere.discovery.fast.grouping import group_votes


def grouped(true, rng, reach=1.0):
    """Group noisy votes, each of which goes the share `reach` of the way to its object's centre."""
    places = np.indices(true.shape)[::-1]
    offsets, log_radius = rng.normal(0, 0.3, places.shape), np.zeros(true.shape)
    for number in np.unique(true)[1:]:
        mask = true == number
        offsets[:, mask] += reach * (places[:, mask].mean(1, keepdims=True) - places[:, mask])
        log_radius[mask] = np.log(mask.sum() / np.pi) / 2
    return group_votes(np.float32(true > 0), np.float32(offsets), np.float32(log_radius), 0.5)


@pytest.mark.parametrize("side", [0, 1, 3, 7])
def test_any_number_of_touching_objects_come_apart(side):
    true = np.zeros((80, 96), int)
    true[5 : 5 + 10 * side, 5 : 5 + 10 * side] = np.kron(1 + np.arange(side**2).reshape(side, side), np.ones((10, 10)))
    found = grouped(true, np.random.default_rng(side))
    assert found.max() == side**2
    assert adjusted_rand_score(true.ravel(), found.ravel()) == 1


def test_an_object_cut_in_two_by_another_stays_one():
    true = np.zeros((64, 64), int)
    true[20:40, 5:55], true[10:60, 35:43] = 1, 2
    assert adjusted_rand_score(true.ravel(), grouped(true, np.random.default_rng(0)).ravel()) == 1


def test_a_large_object_whose_votes_fall_short_stays_one():
    true = np.zeros((96, 128), int)
    true[30:60, 4:124] = 1
    assert grouped(true, np.random.default_rng(0), reach=0.55).max() == 1
