from dataclasses import replace

import cv2
import numpy as np
import pytest

from whatwhere.discovery.survey import survey
from whatwhere.discovery.views import resample
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_scale_comes_from_the_data_in_any_unit(unit):
    clips, depths = [], []
    for index in range(4):
        frames, truths = room_clip(RoomSettings(), 3, index)
        stretch = np.ones((4, 4))
        stretch[:3, 3] = unit
        clips.append(Clip(str(index), [replace(f, T_world_camera=f.T_world_camera * stretch) for f in frames]))
        depths.append(truths[3].depth * unit)
    found = survey(Recording(clips), 128 * 128)
    assert found.views.stride == 1
    assert found.scale == pytest.approx(np.median(depths), rel=0.3)
    assert found.near < np.quantile(depths, 0.02) < np.quantile(depths, 0.98) < found.far


@pytest.mark.parametrize(("speed", "strides"), [(0.012, range(4, 11)), (0.1, range(1, 4))], ids=["slow", "quick"])
def test_the_stride_follows_a_slow_camera_unless_the_objects_are_quick(speed, strides):
    settings = RoomSettings(
        frames=61,
        camera_step=0.012,
        camera_pan=0.003,
        smooth_camera=True,
        object_speed=(speed, speed),
        object_turn=speed / 2,
        room=(16.0, 16.0, 4.0),
        object_distance=(2.5, 4.0),
    )
    assert survey(Recording([Clip("", room_clip(settings, 3, 0)[0])]), 128 * 128).views.stride in strides


def test_resampling_puts_a_point_where_the_other_lens_sees_it():
    source, target = Camera(300, 200, 210, 200, 140, 110), Camera(64, 48, 61, 63, 32, 24)
    image = cv2.circle(np.zeros((200, 300, 3), np.uint8), (180, 80), 12, (255, 255, 255), cv2.FILLED)
    moments = cv2.moments(resample(image, source, target)[..., 0])
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert found == pytest.approx([32 + 61 * (180.5 - 140) / 210, 24 + 63 * (80.5 - 110) / 200], abs=0.1)
