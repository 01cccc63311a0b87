from itertools import combinations

import cv2
import numpy as np
import pytest

from whatwhere.commands.main import main
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording
from whatwhere.recordings.truth import read_truth
from whatwhere.sim.materials import built_in_finishes
from whatwhere.sim.street import StreetSettings, street_clip
from whatwhere.sim.towns import TOWNS, town
from whatwhere.sim.vehicles import BUILDS

PATTERNS = built_in_finishes(3)


@pytest.fixture(scope="module")
def clips():
    settings = StreetSettings(towns="test", width=24, height=24, frames=3)
    return [street_clip(settings, 0, index, PATTERNS) for index in range(24)]


def outline(body):
    T, build = body.T_world_object, BUILDS[body.shape]
    return tuple(T[:2, 3]), (build.length, build.width), np.degrees(np.arctan2(T[1, 0], T[0, 0]))


def test_vehicles_drive_nose_first_and_some_turn_but_none_collide(clips):
    turns = []
    for _, truths in clips:
        for before, now, after in zip(*(truth.objects for truth in truths), strict=True):
            step = (after.T_world_object - before.T_world_object)[:3, 3] / 2
            assert 0.119 < np.linalg.norm(step) <= 0.35
            assert step @ now.T_world_object[:3, 0] > 0.999 * np.linalg.norm(step)
            turns.append(np.cross(before.T_world_object[:3, 0], after.T_world_object[:3, 0])[2])
        for a, b in combinations(truths[1].objects, 2):
            assert cv2.rotatedRectangleIntersection(outline(a), outline(b))[0] == cv2.INTERSECT_NONE
    assert min(turns) < -0.02 < 0.02 < max(turns)
    assert {len(truths[0].objects) for _, truths in clips} == {1, 2, 3, 4}


def test_the_camera_follows_from_every_side_and_accelerates(clips):
    offsets, accelerations = [], []
    for frames, truths in clips:
        offsets.append((np.linalg.inv(truths[1].objects[0].T_world_object) @ frames[1].T_world_camera)[:2, 3])
        accelerations.append(np.linalg.norm(np.diff([frame.T_world_camera[:3, 3] for frame in frames], 2, axis=0)))
    assert np.mean([(truths[1].instances == 1).any() for _, truths in clips]) > 0.9
    assert all(5 <= np.linalg.norm(offset) <= 9 for offset in offsets)
    assert len({tuple(offset > 0) for offset in offsets}) == 4
    assert np.median(accelerations) > 0.05


def test_test_towns_have_their_own_layouts_and_patterns():
    train, test = (town(TOWNS[name][0], PATTERNS) for name in ("train", "test"))
    assert not set(TOWNS["train"]) & set(TOWNS["test"])
    assert train.patterns
    assert not train.patterns & test.patterns
    assert not np.allclose(train.junctions, test.junctions)
    with pytest.raises(WhatwhereError, match="at least 2 textures"):
        town(0, PATTERNS[:1])


def test_the_command_writes_clips_with_truth(tmp_path):
    for index in range(2):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.full((8, 8, 3), 100 * index, np.uint8))
    out = tmp_path / "out"
    assert main(["simulate", "street", f"--out={out}", "--clips=1", "--towns=test", f"--textures={tmp_path}"]) == 0
    truths = read_truth(Recording.open(out).clips[0])
    assert len(truths) == 7
    assert truths[3].objects[0].shape in BUILDS
    assert truths[3].instances.shape == (128, 128)
