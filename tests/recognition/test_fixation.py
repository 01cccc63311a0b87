import numpy as np
import pytest

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, sphere_directions, turn_between
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.recordings.observation import Observation
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render

CAMERA = Camera(320, 200, 260.0, 240.0, 150.0, 110.0)


@pytest.mark.parametrize(("spread", "roll"), [(0.2, 0.0), (0.15, 2.0), (0.3, -0.7)])
def test_a_fixation_shows_what_a_camera_turned_that_way_would(spread, roll):
    parts, T = built_in_object("house"), look_at(np.array([0.5, 0.2, 0.2]), np.array([0.0, 0.12, 0.0]))
    retina = Retina(Observation((255 * render(parts, CAMERA, T).colour).round().astype(np.uint8), CAMERA))
    fixation = Fixation.toward(np.linalg.inv(T)[:3, 3], spread).rolled(roll)
    turned = render(parts, fixation.camera(40), T @ fixation.T_camera_virtual)
    assert turned.coverage.mean() > 0.05
    assert np.abs(retina.cut(fixation, 40)[..., :3] - turned.colour).mean() < 0.015


def test_a_cut_says_where_the_frame_ends():
    retina = Retina(Observation(np.zeros((200, 320, 3), np.uint8), CAMERA))
    left_border = Fixation.toward(np.array([-CAMERA.cx / CAMERA.fx, 0.0, 1.0]), 0.1)
    reaches = retina.cut(left_border, 20)[..., 4]
    assert not reaches[:, :9].any()
    assert reaches[:, 11:].all()


def test_cameras_face_their_target_even_along_the_up_direction():
    positions = np.concatenate([2 * sphere_directions(50), [[0, 0, 1], [0, 0, -3]]])
    T = look_at(positions, np.zeros(3))
    np.testing.assert_allclose(np.linalg.det(T), 1)
    np.testing.assert_allclose(np.linalg.inv(T)[:, :2, 3], 0, atol=1e-12)
    assert (T[:50, 2, 1] < 0).all()  # The image's y points down.
    assert turn_between(Fixation(np.eye(3), 1).rolled(0.3).T_camera_virtual, np.eye(4)) == pytest.approx(0.3)
