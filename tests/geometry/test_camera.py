import math

import pytest
import torch

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera, project, unproject

CAMERA = Camera(width=6, height=4, fx=5.0, fy=8.0, cx=2.5, cy=1.0)


def test_projection_matches_a_worked_example_and_the_matrix():
    point = torch.tensor([1.0, -0.5, 2.0])
    assert project(point, CAMERA).tolist() == [5.0, -1.0]
    assert (CAMERA.matrix() @ point).tolist() == [10.0, -2.0, 2.0]


def test_pixel_centres_are_at_halves():
    assert CAMERA.pixels().shape == (4, 6, 2)
    assert CAMERA.pixels()[1, 4].tolist() == [4.5, 1.5]


def test_unprojected_pixels_keep_their_z_and_project_back():
    depth = 0.5 + torch.rand(2, 3, 4, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    points = unproject(depth, CAMERA)
    torch.testing.assert_close(points[..., 2], depth)
    torch.testing.assert_close(project(points, CAMERA), CAMERA.pixels(depth).expand(2, 3, -1, -1, -1))


def test_the_field_of_view_reaches_the_images_edges():
    camera = Camera.from_fov(40, 20, math.pi / 2)
    edges = project(torch.tensor([[-1.0, 0.0, 1.0], [1.0, 0.5, 1.0]]), camera)
    torch.testing.assert_close(edges, torch.tensor([[0.0, 10.0], [40.0, 20.0]]))


def test_a_resized_camera_sees_the_same_view():
    point = torch.tensor([0.3, 0.2, 1.5])
    torch.testing.assert_close(project(point, CAMERA.resized(18, 2)), project(point, CAMERA) * torch.tensor([3, 0.5]))


def test_points_on_and_behind_the_lens_stay_finite():
    points = torch.tensor([[1.0, 1.0, 0.0], [1.0, 1.0, -2.0]], requires_grad=True)
    pixels = project(points, CAMERA)
    pixels.sum().backward()
    assert pixels.isfinite().all()
    assert points.grad.isfinite().all()


@pytest.mark.parametrize("values", [(0, 4, 1, 1, 0, 0), (4, 4, -1, 1, 0, 0), (4, 4, 1, 1, math.nan, 0)])
def test_impossible_intrinsics_are_refused(values):
    with pytest.raises(WhatwhereError, match="finite and positive"):
        Camera(*values)
