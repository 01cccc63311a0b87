import numpy as np
import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.tracks import TrackTally, boxes_of, read_mot, score_tracks

A, B = (0, 0, 10, 10), (50, 0, 10, 10)


def test_a_swap_costs_idf1_but_not_f1():
    scores = score_tracks([{1: A, 2: B}] * 4, [{7: A, 8: B}] * 3 + [{8: A, 7: B}])
    assert (scores.f1, scores.idf1) == (1, 6 / 8)


def test_ids_are_matched_for_the_greatest_total_and_not_greedily():
    true, found = [{1: A}] * 5 + [{2: A}] * 2, [{7: A}] * 3 + [{8: A}] * 2 + [{7: A}] * 2
    assert score_tracks(true, found).idf1 == 4 / 7


def test_boxes_match_one_to_one_from_an_iou_of_one_half():
    scores = score_tracks([{1: A, 2: B}], [{1: (0, 0, 10, 5), 2: (0, 5, 10, 5), 3: (50, 0, 10, 4.9)}])
    assert (scores.precision, scores.recall, scores.f1) == (1 / 3, 1 / 2, 2 / 5)
    assert score_tracks([{}], [{}]).f1 is None
    with pytest.raises(WhatwhereError, match="for 1 frames"):
        score_tracks([{}], [])


def test_each_clip_has_its_own_ids():
    tally = TrackTally()
    for found in (7, 8):
        tally.begin_clip()
        tally.add({1: A}, {found: A})
    assert (tally.scores().idf1, tally.scores().true_ids) == (1, 2)


def test_boxes_of_masks():
    assert boxes_of(np.array([[0, 5, 0], [2, 5, 5]])) == {2: (0, 1, 1, 1), 5: (1, 0, 2, 2)}


def test_motchallenge_text(tmp_path):
    path = tmp_path / "gt.txt"
    path.write_bytes(
        b"\xef\xbb\xbf3, 4, 11.5, 21, 5, 6, -1, -1, -1, -1\r\n\r\n1,2,1,1,3,3,1,1,1\r\n1,9,1,1,3,3,0,7,1\r\n"
    )
    assert read_mot(path) == [{2: (0, 0, 3, 3)}, {}, {4: (10.5, 20, 5, 6)}]
    assert read_mot(path, 2, origin=0) == [{2: (1, 1, 3, 3)}, {}]


@pytest.mark.parametrize("line", ["1,2,3", "0,1,1,1,1,1", "1,1,nan,1,1,1", "frame,id,x,y,w,h", "1,7,2,2,2,2"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "gt.txt").write_text(f"1,7,1,1,1,1\n{line}")
    with pytest.raises(WhatwhereError, match="line 2"):
        read_mot(tmp_path / "gt.txt")
