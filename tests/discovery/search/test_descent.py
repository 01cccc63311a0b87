"""The descent against plain NumPy: residuals from interpolated images, and Jacobians from finite differences."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere.discovery.search.descent import EVIDENCE, OUTLIER, SCALE, UNKNOWNS, descend
from whatwhere.discovery.search.fitting import SPREAD, Motion
from whatwhere.geometry.sweep import SUBPIXELS

SIDE, COUNT, TOLERANCE = 24, 37, 30.0
INTRINSICS = np.array([[20.0, 0, 12], [0, 20, 12], [0, 0, 1]])
STEPS = np.float32([-1, 0, 2])
SLOPES = SUBPIXELS * np.array([[1, 0], [0, 2], [1, 1]])  # Each channel is a ramp, which interpolation gives exactly.


def ramps():
    rows, columns = np.indices((SUBPIXELS * SIDE, SUBPIXELS * SIDE), dtype=np.uint32)
    return np.stack([columns | 2 * rows << 8 | (columns + rows) << 16 | 255 << 24] * len(STEPS))


def colours_at(points, cameras):
    landed = np.einsum("mij,mnj->mni", cameras[..., :3], points) + cameras[:, None, :, 3]
    return (landed[..., :2] / landed[..., 2:] - 0.5 / SUBPIXELS) @ SLOPES.T


def moved(unknowns, points, relief, pivot, velocity):
    """For a body that does not turn yet."""
    scaling = np.exp(unknowns[SCALE])
    arms = points * np.exp(unknowns[SCALE] + relief @ unknowns[SCALE + 1 :])[:, None] - scaling * pivot
    middles = scaling * (pivot + STEPS[:, None] * (velocity + unknowns[:3] * pivot[2]))
    return np.stack([Rotation.from_rotvec(step * unknowns[3:SCALE]).apply(arms) for step in STEPS]) + middles[:, None]


@pytest.mark.parametrize("seed", range(4))
def test_an_iteration_is_a_robust_gauss_newton_step(seed):
    rng = np.random.default_rng(seed)
    pivot, velocity, start = np.array([0.1, -0.1, 3]), rng.normal(0, 0.05, 3), SPREAD * rng.normal(0, 0.3, UNKNOWNS)
    points, relief = pivot + rng.uniform(-0.5, 0.5, (COUNT, 3)), rng.normal(0, 0.2, (COUNT, 3))
    points[0, 0] = 5  # Out of view.
    cameras = INTRINSICS @ np.concatenate([np.tile(np.eye(3), (3, 1, 1)), rng.normal(0, 0.1, (3, 3, 1))], axis=2)

    def seen(unknowns):
        return colours_at(moved(unknowns, points, relief, pivot, velocity), cameras)[STEPS != 0, 1:]

    colours = rng.integers(0, 255, (COUNT, 3), dtype=np.uint8)
    colours[1:] = seen(np.zeros(UNKNOWNS)).mean(axis=0) + rng.normal(0, 2, (COUNT - 1, 3))
    residuals = seen(np.zeros(UNKNOWNS)) - colours[1:]
    jacobian = np.stack([(seen(1e-6 * one) - seen(-1e-6 * one)) / 2e-6 for one in np.eye(UNKNOWNS)], axis=-1)
    weights = EVIDENCE / 3 / ((residuals**2).mean(axis=-1) + (OUTLIER * TOLERANCE) ** 2)
    covariance = np.linalg.inv(np.einsum("mn,mnci,mncj->ij", weights, jacobian, jacobian) + np.diag(SPREAD**-2))
    expected = -covariance @ (np.einsum("mn,mnci,mnc->i", weights, jacobian, residuals) + start / SPREAD**2)
    expected /= max(1, np.abs(expected / SPREAD).max())

    motion, tolerance = np.array([pivot, velocity, np.zeros(3)]), np.full(COUNT, TOLERANCE, np.float32)
    surface, bends = (each.T.astype(np.float32, order="C") for each in (points, relief))
    change, deviation = descend(
        ramps(), STEPS[None], cameras, colours, tolerance, surface, bends, motion, start, SPREAD
    )

    assert change / SPREAD == pytest.approx(expected / SPREAD, abs=1e-3)
    assert deviation == pytest.approx(covariance[SCALE, SCALE] ** 0.5, rel=1e-3)
    found = Motion(*motion).poses(STEPS) @ np.vstack([surface, np.ones(COUNT)])
    assert found[:, :3].transpose(0, 2, 1) == pytest.approx(moved(change, points, relief, pivot, velocity), abs=1e-4)


def test_body_poses_turn_as_scipy_does():
    pivot, velocity, turn = np.random.default_rng(0).normal(size=(3, 3))
    pose, point = Motion(pivot, velocity, turn).poses(np.array([-1.5]))[0], np.array([1.0, 2, 3])
    expected = Rotation.from_rotvec(-1.5 * turn).apply(point - pivot) + pivot - 1.5 * velocity
    assert pose[:3, :3] @ point + pose[:3, 3] == pytest.approx(expected)
