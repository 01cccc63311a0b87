import cv2
import numpy as np
import pytest

from whatwhere import Camera
from whatwhere.recognition.capture.aim import Pointer
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.distortion import Distortion
from whatwhere.recordings.lens import Lens


def test_a_box_drawn_on_a_distorted_image_is_moved_as_opencv_moves_its_corners():
    camera, barrel = Camera(320, 240, 200, 200, 160, 120), (-0.25, 0.05, 0, 0, 0, 0, 0, 0)
    frame = Frame("a", np.ones, camera, np.eye(4), lens=Lens(camera, Distortion("opencv", barrel)))
    pointer = Pointer.checked(frame, (230, 160, 40, 30)).undistorted()
    matrix = camera.matrix().double().numpy()
    corners = cv2.undistortPoints(np.array([[[230.0, 160]], [[270, 190]]]), matrix, np.array(barrel), P=matrix)
    assert np.array([pointer.low, pointer.high]) == pytest.approx(corners[:, 0], abs=1.5)
