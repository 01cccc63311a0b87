"""The column paper's statistics against scipy and scikit-learn, and the ablations' own logic."""

import math
import operator

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from benchmarks.ccn import ablations, likeness, scores
from benchmarks.ccn.pictures import _orbited
from benchmarks.ccn.processes import processes
from whatwhere.render.objects import OBJECTS, built_in_object
from whatwhere.sim.single import YCB14, SingleObjectWorld


@pytest.mark.parametrize("digits", [1, 9])  # Few digits make ties.
def test_a_columns_roc_is_scikit_learns_on_the_views_that_it_judged(digits):
    rng = np.random.default_rng(0)
    own, others = rng.normal(1.5, 1, 150).round(digits), rng.normal(0, 1, 200).round(digits)
    records = [{"object": "mug", "votes": {"mug": vote}} for vote in own]
    records += [{"object": "knife", "votes": {"mug": vote, "can": -vote}} for vote in others]
    records += [{"object": "can", "votes": {"can": 9.0}}]
    labels, votes = np.arange(350) < 150, np.r_[own, others]
    false, true, _ = metrics.roc_curve(labels, votes, drop_intermediate=False)
    found = scores.column_roc(records, "mug")
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(labels, votes))
    assert found["true_rates"] == pytest.approx([true[false <= rate].max() for rate in scores.FALSE_RATES], abs=1e-4)


def test_accuracy_by_looks_has_scipys_interval_over_the_draws():
    right = np.random.default_rng(0).random((5, 40, 3)) < [0.6, 0.8, 0.9]
    draws = [[{"expected": True, "answers": list(answers)} for answers in draw] for draw in right]
    for found, shares in zip(scores.accuracy_by_looks(draws, 3), right.mean(axis=1).T, strict=True):
        low, high = stats.ttest_1samp(shares, 0).confidence_interval(0.95)
        assert found == pytest.approx({"mean": shares.mean(), "low": low, "high": high})


def test_equal_draws_have_an_interval_of_no_width_and_one_draw_has_none():
    assert scores.interval([1.0] * 5) == {"mean": 1, "low": 1, "high": 1}
    assert scores.interval([0.5]) == {"mean": 0.5, "low": None, "high": None}


def test_goal_errors_are_those_at_the_end():
    records = [{"mm": [90, 1], "degrees": [50, 4]}, {"mm": [3], "degrees": [4]}]
    assert scores.goal_errors(records) == {
        "mm": {"mean": 2, "deviation": pytest.approx(math.sqrt(2))},
        "degrees": {"mean": 4, "deviation": 0},
    }


def test_an_orbit_turns_the_camera_about_the_objects_upright_axis():
    world = SingleObjectWorld(built_in_object(OBJECTS[0]), YCB14, 0)
    x, y, z = world.T_object_camera[:3, :3]
    turned = _orbited(world, math.pi / 2)
    np.testing.assert_allclose((np.linalg.inv(world.T_world_object) @ turned)[:3, :3], [-y, x, z], atol=1e-9)
    centres = [np.linalg.solve(T, [*world.centre, 1]) for T in (world.T_world_camera, turned)]
    np.testing.assert_allclose(*centres, atol=1e-9)


def test_a_name_that_a_look_did_not_propose_gets_its_lowest_likeness():
    looks = [{"a": 0.9, "b": 0.8}, {}, {"b": 0.7, "c": 0.5}]
    assert likeness.leader(looks[:1]) == ("a", 0.9)
    assert likeness.leader(looks) == ("b", pytest.approx(0.75))
    assert likeness.leader([{}])[0] is None


def test_no_threshold_gets_more_episodes_right_than_the_chosen_one():
    rng = np.random.default_rng(0)
    records = [
        {"expected": expected, "leaders": [("a", rng.uniform(0.4, 0.8) + 0.2 * (expected == "a"))]}
        for expected in ["a", "a", "b", None] * 15
    ]

    def right(threshold):
        return sum(likeness.answered(record, [threshold])["answers"] == [record["expected"]] for record in records)

    assert right(likeness.best_threshold(records, 1)) == max(map(right, [0, *(r["leaders"][0][1] for r in records), 1]))


def test_a_summary_counts_the_episodes_that_change_hands():
    whole, other = (
        [{"expected": "a", "answers": list(answers), "degrees": None} for answers in each]
        for each in (["a", "ba", "a", "b"], ["b", "bb", "a", "bba"])
    )
    figures = ablations.summary(other, whole)
    assert (figures["lost"], figures["won"], figures["embodied_accuracy"], figures["mean_looks"]) == (2, 1, 0.5, 1.75)


@pytest.mark.parametrize("part", [name for name, each in ablations.ABLATIONS.items() if each.policy != "random"])
def test_an_ablation_replaces_something_that_the_recipe_has_and_puts_it_back(part):
    patcher = ablations.ABLATIONS[part].replaced()
    before = getattr(patcher.getter(), patcher.attribute)
    with patcher:
        assert getattr(patcher.getter(), patcher.attribute) != before
    assert getattr(patcher.getter(), patcher.attribute) == before


def test_processes_give_their_results_in_order():
    cases = [(number, 7) for number in range(20)]
    with processes(2) as starmap:
        assert list(starmap(operator.sub, cases)) == list(range(-7, 13))
        assert list(starmap(operator.sub, [])) == []
