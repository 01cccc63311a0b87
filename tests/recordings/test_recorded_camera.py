import numpy as np
import pytest

from whatwhere import Camera, Recording, WhatwhereError
from whatwhere.geometry.viewpoints import look_at, sphere_directions
from whatwhere.recordings.recorded_camera import RecordedCamera

IMAGES = [np.full((8, 8, 3), index, np.uint8) for index in range(10)]
CAMERA = Camera.from_fov(8, 8, 1.0)


@pytest.mark.parametrize("scale", [0.3, 300.0])
def test_it_jumps_to_the_nearest_frame_in_any_units(scale):
    poses = look_at(scale * sphere_directions(10), np.zeros(3))
    recording = Recording.from_arrays(IMAGES, CAMERA, poses, masks=np.ones((10, 8, 8), bool))
    camera = RecordedCamera(recording, start=4)
    assert camera.look().image[0, 0, 0] == 4
    for index, pose in enumerate(camera.views):
        camera.move_to(look_at(1.1 * pose[:3, 3] + 0.05 * scale, np.zeros(3)))
        seen = camera.look()
        assert (seen.image[0, 0, 0], seen.mask) == (index, None)
        assert seen.T_world_camera == pytest.approx(poses[index])
    assert RecordedCamera(recording, masks=True).look().mask.all()


def test_it_needs_poses():
    with pytest.raises(WhatwhereError, match="camera poses"):
        RecordedCamera(Recording.from_arrays(IMAGES, CAMERA))
