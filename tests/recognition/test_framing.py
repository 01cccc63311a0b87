import math

import numpy as np
import pytest

from whatwhere import Camera
from whatwhere.geometry.viewpoints import look_at
from whatwhere.recognition.framing import half_view, in_view


def test_points_beyond_an_edge_or_behind_the_camera_are_out_of_view():
    camera = Camera(40, 20, 20.0, 20.0, 10.0, 10.0)  # At a depth of 2 it sees 1 to the left, up and down, and 3 right.
    along_y, back = look_at(np.zeros(3), np.array([(0, 1, 0), (0, -1, 0)]))
    points = np.array([(2.9, 2, 0), (3.1, 2, 0), (-0.9, 2, 0.9), (-1.1, 2, 0), (0, 2, -1.1), (0, -2, 0)])
    assert in_view(points, np.array([along_y, back]), camera).tolist() == [
        [True, False, True, False, False, False],
        [False, False, False, False, False, True],
    ]


def test_the_half_view_is_that_of_the_narrower_side():
    assert half_view(Camera.from_fov(40, 20, math.pi / 2)) == pytest.approx(0.5)
