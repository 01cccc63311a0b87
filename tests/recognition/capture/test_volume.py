import numpy as np
import pytest

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at
from whatwhere.recognition.capture.shots import Sight
from whatwhere.recognition.capture.volume import Volume

CENTRE, RADIUS = np.array([5.0, -2.0, 0.3]), 0.8


@pytest.fixture(scope="module")
def sphere():
    grid = Volume.between(CENTRE - 1, CENTRE + 1.1, 40**3)
    ranges = np.linalg.norm(grid.places(grid.values > 0) - CENTRE, axis=1).reshape(grid.values.shape)
    return grid.holding((RADIUS - ranges) / grid.step).surface


def test_a_sphere_has_its_radius_normals_and_area(sphere):
    outward, sizes = sphere.points - CENTRE, np.linalg.norm(sphere.areas, axis=1)
    np.testing.assert_allclose(np.linalg.norm(outward, axis=1), RADIUS, rtol=0.005)
    assert ((outward * sphere.areas).sum(axis=1) / sizes / RADIUS).min() > 0.98
    assert sizes.sum() == pytest.approx(4 * np.pi * RADIUS**2, rel=0.01)


def test_depth_is_that_of_the_near_side(sphere):
    depth = sphere.depth(Sight(Camera.from_fov(33, 33, 1.0), look_at(np.add(CENTRE, (0, 3, 0)), CENTRE)))
    assert depth[16, 16] == pytest.approx(3 - RADIUS, abs=0.005)
    assert depth[0, 0] == 0


def test_a_solid_that_fills_its_grid_is_closed():
    surface = Volume.between(np.zeros(3), np.ones(3), 1000).surface
    np.testing.assert_allclose(surface.areas.sum(axis=0), 0, atol=1e-12)
    assert (surface.points * surface.areas).sum() / 3 == pytest.approx(1.1**3, rel=0.15)
