import math
from dataclasses import replace

import pytest

from whatwhere.discovery.health import Health

SOUND = Health(objects_per_image=2.5, object_share=0.1, depth_spread=0.8, error_ratio=0.4)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"error_ratio": 1.1}, "copying"),
        ({"depth_spread": 0.001}, "flat"),
        ({"object_share": 0.99}, "collapsed"),
        ({"objects_per_image": 0, "searched_bodies": 2.5}, "no objects"),
        ({"depth_spread": math.nan}, "finite"),
    ],
)
def test_each_kind_of_failure_is_named(change, word):
    (failure,) = replace(SOUND, **change).failures
    assert word in failure


def test_a_still_scene_gets_a_notice_and_a_flat_one_that_predicts_well_passes():
    assert SOUND.failures == SOUND.notices == ()
    still = replace(SOUND, objects_per_image=0, object_share=0)
    assert still.notices
    assert not still.failures
    assert not replace(SOUND, depth_spread=0.001, error_ratio=0.05).failures
