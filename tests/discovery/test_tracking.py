"""Scripted scenes, in which the true ids are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere import Camera, Tracker, WhatwhereError
from whatwhere.discovery.segmentation import FoundObject, Segmentation

WIDTH, HEIGHT, SIDE = 320, 120, 16


def follow(scene, codes=None, views=None, **options):
    """The ids that each true object gets. A frame maps true ids to a square's left, top and perhaps depth."""
    tracker, given, random = Tracker(**options), {}, np.random.default_rng(0)
    for index, frame in enumerate(scene):
        masks, objects, shown = np.zeros((HEIGHT, WIDTH), np.int32), [], []
        for true in random.permutation(list(frame)).tolist():
            x, y, *depth = frame[true]
            (left, top), (right, bottom) = np.rint([(x, y), (x + SIDE, y + SIDE)]).clip(0, (WIDTH, HEIGHT)).astype(int)
            if right > left and bottom > top:
                shown.append(true)
                masks[top:bottom, left:right] = len(shown)
                code = np.ones(4) if codes is None else codes(true, random)
                box, position = (left, top, right - left, bottom - top), (0, 0, *depth) if depth else None
                objects.append(FoundObject(len(shown), box, 1.0, position, None, code, 0))
        tracked = tracker.update(Segmentation(masks, None, tuple(objects)), *(views[index] if views else ()))
        for true, before, after in zip(shown, objects, tracked.objects, strict=True):
            assert np.array_equal(tracked.masks == after.id, masks == before.id)
            given.setdefault(true, set()).add(after.id)
    return given


def one_id_each(given):
    return all(len(ids) == 1 for ids in given.values()) and len(set().union(*given.values())) == len(given)


def belt(travels):
    random = np.random.default_rng(1)
    places = np.c_[WIDTH - np.cumsum(random.uniform(20, 60, 40)), random.uniform(10, 90, 40)]
    return [dict(enumerate(places + np.array((travel, 0)) + random.normal(0, 0.4, (40, 2)))) for travel in travels]


@pytest.mark.parametrize("speed", [3, 14, 40])
def test_identical_parts_keep_their_ids_on_a_belt_and_pass_none_on(speed):
    given = follow(belt(speed * np.arange(25)), lambda _, random: 5 + random.normal(0, 0.1, 4))
    assert len(given) > 8
    assert one_id_each(given)


def test_a_part_missed_on_its_second_frame_does_not_upset_those_behind_it():
    scene = [{n: (50 * (frame - n) + 10, 40 + 5 * (n % 3)) for n in range(frame + 1)} for frame in range(14)]
    del scene[8][7]
    given = follow([{n: place for n, place in frame.items() if n in (0, 3, 5) or n > 6} for frame in scene])
    del given[7]
    assert one_id_each(given)


def test_a_belt_may_stop_and_start():
    assert one_id_each(follow(belt(np.cumsum([0, 0, 0, 25, 25, 25] * 3))))


def test_objects_that_cross_while_one_is_hidden_keep_their_ids():
    scene = [{1: (20 + 4 * n, 50), 2: (280 - 4 * n, 52)} for n in range(65)]
    for frame in scene[18:48]:
        del frame[2]
    assert one_id_each(follow(scene))
    assert len(follow(scene, patience=29)[2]) == 2


def test_one_that_enters_where_another_left_is_new():
    leaving = [{1: (270 + 5 * n, 50)} for n in range(12)]
    assert one_id_each(follow(leaving + [{2: frame[1]} for frame in leaving[::-1]]))


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_codes_of_any_scale_tell_that_two_objects_met_and_turned_back(scale):
    gaps = [*range(40, 0, -2), *[0] * 5, *range(0, 40, 2)]
    scene = [{1: (150 - gap, 50), 2: (150 + gap, 52)} for gap in gaps]
    for frame in scene[18:28]:
        frame.clear()
    assert not one_id_each(follow(scene))
    assert one_id_each(follow(scene, lambda true, random: scale * (np.eye(4)[true] + random.normal(0, 0.1, 4))))


def test_the_cameras_own_motion_is_taken_out():
    camera, random = Camera(WIDTH, HEIGHT, 200, 200, WIDTH / 2, HEIGHT / 2), np.random.default_rng(2)
    points = np.array([(-0.2, 0, 2), (0.3, 0, 8), (0.1, 0.05, 3), (-0.5, 0.1, 5)])
    scene, views = [], []
    for _ in range(12):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("y", random.uniform(-0.1, 0.1)).as_matrix()
        pose[:2, 3] = random.uniform(-1, 1, 2) * (0.8, 0.3)
        seen = (points - pose[:3, 3]) @ pose[:3, :3]
        scene.append({n: (200 * x / z + 152, 200 * y / z + 52, z) for n, (x, y, z) in enumerate(seen)})
        views.append((camera, pose))
    assert not one_id_each(follow(scene))
    assert one_id_each(follow(scene, views=views))
    with pytest.raises(WhatwhereError, match="4x4"):
        follow(scene, views=[(camera, np.eye(3))])
