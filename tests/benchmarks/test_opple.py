import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.opple.neighbours import against_shuffles, nearest_in_other_clips, neighbour_test, repeated_objects
from benchmarks.opple.overlaps import METRE_CUTS, PIXEL_CUTS, Answers
from benchmarks.opple.sheets import mask_picture, shown, shown_places
from benchmarks.opple.sightings import Sighting, position_sample
from benchmarks.results import Options
from benchmarks.rivals import protocols
from whatwhere.discovery.segmentation import FoundObject
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Clip, Frame, Recording
from whatwhere.recordings.truth import TrueObject
from whatwhere.report.pictures import PALETTE


def sighting(clip, code, shape="cube", material="plain", iou=0.9, height=0.5):
    true = TrueObject(1, shape, material, np.eye(4) + height * np.eye(4, k=1))
    found = FoundObject(1, (0, 0, 1, 1), 1.0, (-3.0, 0.0, 3.0), 0.0, np.array([code]), 0)
    return Sighting(clip, 0, true, np.array([0.0, 3.0, 4.0]), 1, iou, found)


def test_the_neighbour_is_the_nearest_of_another_clip():
    rng = np.random.default_rng(0)
    clips = np.repeat(np.arange(30), rng.integers(1, 22, 30))
    codes = rng.normal(size=(30, 4))[clips] + rng.normal(0, 0.05, (len(clips), 4))  # A clip's own lie nearest.
    expected = np.where(clips[:, None] == clips, np.inf, cdist(codes, codes)).argmin(1)
    assert np.array_equal(nearest_in_other_clips(codes, clips), expected)


def test_only_well_found_objects_of_other_clips_are_neighbours():
    seen = [
        *(sighting(0, code, "cube", "red") for code in (0.0, 0.1)),
        sighting(1, 1.0, "cube", "blue"),
        sighting(2, 3.0, "cone", "blue"),
        sighting(3, 3.1, "cone", "red", iou=0.5),
    ]
    test = neighbour_test(seen, np.random.default_rng(0))
    assert (test["views"], test["objects"], test["shape"]["same"], test["texture"]["same"]) == (4, 3, 0.75, 0.25)
    assert neighbour_test(seen[:2], np.random.default_rng(0)) is None


def test_shuffles_follow_the_odds_of_drawing_pairs_however_many_views_an_object_has():
    bodies = np.repeat(np.arange(200), 7)
    figures = against_shuffles(bodies // 50, 7 * (bodies ^ 1), bodies, np.random.default_rng(0))
    chance = 49 / 199  # That the other of a pair is among the remaining 49 of the same label.
    assert figures["same"] == 1
    assert figures["shuffled_mean"] == pytest.approx(chance, abs=0.005)
    assert figures["shuffled_deviation"] == pytest.approx((chance * (1 - chance) / 100) ** 0.5, rel=0.1)


def test_an_object_is_repeated_only_by_its_like_in_another_clip():
    seen = [sighting(0, 0), sighting(0, 0), sighting(1, 0, height=0.6), sighting(2, 0, shape="cone")]
    assert (repeated_objects(seen), repeated_objects([*seen, sighting(3, 0)])) == (0, 1)


def test_positions_are_polar_and_only_of_matched_objects():
    sample = position_sample([sighting(0, 0), replace(sighting(1, 0), found=None)], np.random.default_rng(0))
    true, found = {"true_degrees": [0], "true_metres": [5]}, {"found_degrees": [-45], "found_metres": [4.24]}
    assert sample == {"matched": 1, "iou": [0.9]} | true | found


def test_bins_hold_every_object_and_agree_with_counting_cuts():
    rng = np.random.default_rng(0)
    pixels, metres = 2 ** rng.integers(0, 14, 60), rng.integers(1, 20, 60) / 2  # Many lie on a cut.
    ious = np.array([0, 1, *rng.random(58)])
    answers = Answers([], pixels, metres)
    binned, counts = answers.binned(ious), np.array(answers.bins()["objects"])
    rows, columns = (pixels[:, None] >= PIXEL_CUTS).sum(1), (metres[:, None] >= METRE_CUTS).sum(1)
    for (row, column), count in np.ndenumerate(counts):
        inside = ious[(rows == row) & (columns == column)]
        assert count == len(inside)
        expected = pytest.approx(inside.mean(), abs=6e-4) if count else None
        assert binned["iou_by_size_and_distance"][row][column] == expected
    assert counts.sum() == 60
    assert binned["iou_histogram"] == [sum(min(int(20 * iou), 19) == place for iou in ious) for place in range(20)]


def test_each_iou_goes_to_its_own_object_whatever_the_segments_are_numbered():
    true, found = np.array([[0, 0, 0, 1, 1, 2, 2]]), np.array([[2, 2, 2, 2, 1, 0, 0]])
    means = Answers([true], np.array([1, 5000]), np.array([9.0, 1.0])).score([found])["iou_by_size_and_distance"]
    assert (means[0][-1], means[-1][0]) == (0.5, 1)
    assert np.array_equal(mask_picture(true, found)[0, 4:6], PALETTE[:2])


def test_the_shown_places_are_those_of_the_shown_frames():
    clips = [Clip(str(size), [Frame(f"{size}/{index}", None) for index in range(size)]) for size in (7, 3, 4)]
    names = [frame.name for clip in clips for frame in clip.frames]
    by_place = [names[place] for place in shown_places(Recording(clips))]
    assert by_place == [clip.frames[index].name for clip, index in shown(Recording(clips))] == ["7/3", "3/1", "4/2"]


def test_a_copied_trial_must_be_the_only_one_from_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(protocols, "MASKS", tmp_path)
    names = ["monet-6min-cuda-test0-a", "monet-128-6min-cuda-test0-a", "monet-6min-cpu-test0-a"]
    for name in [*names, "fast-6min-cuda-test0-a", "fast-6min-cuda-test0-b"]:
        np.savez(tmp_path / f"rooms-{name}.npz", masks=np.zeros((1, 2, 2)), training=json.dumps({"name": name}))
    assert protocols.copied_trial("monet", 6, Options(0, False)).training == {"name": names[0]}
    for method, count in (("fast", 2), ("genesis", 0)):
        with pytest.raises(WhatwhereError, match=f"holds {count}"):
            protocols.copied_trial(method, 6, Options(0, False))
