import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from whatwhere.geometry.sweep import UNSEEN, best_planes, enlarge, lowest_planes, photometric_errors

PIXELS = np.indices((24, 32), dtype=np.int32)[::-1].reshape(2, -1).T.copy()


def smooth_image(rng):
    return cv2.resize(rng.integers(40, 220, (4, 5, 3), dtype=np.uint8), (32, 24), interpolation=cv2.INTER_CUBIC)


def errors_of(reference, others, steps, projections, inverse_depths, worse_side=0.3, shadow=1.0):
    tolerance, steps = np.full((24, 32), 80, np.float32), np.float32(steps)
    return photometric_errors(
        reference,
        tolerance,
        enlarge(others),
        steps,
        np.float32([projections]),
        PIXELS,
        inverse_depths,
        worse_side,
        shadow,
    )[0]


@pytest.mark.parametrize("seed", range(3))
def test_errors_equal_those_of_plain_interpolation(seed):
    rng = np.random.default_rng(seed)
    reference, *others = (smooth_image(rng) for _ in range(5))
    projections = np.eye(3, 4) + rng.normal(size=(4, 3, 4)) * [
        [0.02, 0.02, 1, 2],
        [0.02, 0.02, 1, 2],
        [0, 0, 0.01, 0.02],
    ]
    inverse_depths = rng.uniform(0.1, 1, (len(PIXELS), 3)).astype(np.float32)
    points = np.stack(np.broadcast_arrays(PIXELS[:, :1] + 0.5, PIXELS[:, 1:] + 0.5, 1.0, inverse_depths), axis=-1)
    each, inside = [], True
    for image, projection in zip(others, projections, strict=True):
        x, y, z = np.moveaxis(points @ projection.T, -1, 0)
        colours = [map_coordinates(image[..., c] * 1.0, [y / z - 0.5, x / z - 0.5], mode="nearest") for c in range(3)]
        each.append(np.minimum(np.abs(np.stack(colours, -1) - reference.reshape(-1, 1, 3)).mean(-1) / 80, 1))
        inside &= (x / z > 1) & (x / z < 31) & (y / z > 1) & (y / z < 23)
    better, worse = np.sort([np.mean(each[:2], 0), np.mean(each[2:], 0)], axis=0)
    found = errors_of(reference, others, [-2, -1, 1, 2], projections, inverse_depths)
    assert np.abs(found - (0.7 * better + 0.3 * worse))[inside].mean() < 0.01


def test_a_shadow_costs_its_price_and_a_pixel_out_of_view_a_fixed_error():
    lit, ones = np.full((24, 32, 3), (250, 220, 190), np.uint8), np.ones((len(PIXELS), 1), np.float32)
    shaded = (0.7 * lit).round().astype(np.uint8)
    assert errors_of(shaded, [lit], [1], [np.eye(3, 4)], ones, shadow=0.2) == pytest.approx(0.2, abs=0.01)
    assert errors_of(lit, [shaded], [1], [np.eye(3, 4)], ones, shadow=0.2) == pytest.approx(66 / 80, abs=0.01)
    assert errors_of(lit, [lit], [1], [-np.eye(3, 4)], ones) == pytest.approx(UNSEEN)


def test_the_minimum_of_a_parabola_is_found_between_planes():
    minima = np.random.default_rng(0).uniform(0.6, 6.4, 50)
    assert lowest_planes((np.arange(8) - minima[:, None]) ** 2) == pytest.approx(minima, abs=1e-5)


def test_a_plain_patch_takes_the_depth_around_it_and_a_real_step_stays():
    true = np.where(np.arange(30) < 15, 3, 11) * np.ones((20, 1))
    errors = np.minimum(np.abs(np.arange(16) - true[..., None]) / 3, 1).astype(np.float32)
    errors[5:12, 4:10] = np.random.default_rng(0).uniform(0, 0.03, (7, 6, 16))
    assert np.abs(best_planes(errors, 0.08, 0.8) - true).max() < 0.5


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 1, 8), (7, 19, 8), (18, 6, 5)])
def test_planes_are_those_of_a_plain_dynamic_programme_along_four_directions(shape):
    errors = (np.random.default_rng(0).integers(0, 1024, shape) / 1024).astype(np.float32)
    apart = np.abs(np.subtract.outer(*[np.arange(shape[2])] * 2))
    penalties, total = np.select([apart == 0, apart == 1], [0, 0.125], 0.5), np.zeros(shape)
    for turns in range(4):
        paths = np.rot90(errors, turns).astype(float)
        for row in range(1, len(paths)):
            paths[row] += (paths[row - 1][:, None] + penalties).min(axis=2)
        total += np.rot90(paths, -turns)
    expected = lowest_planes(total.reshape(-1, shape[2])).reshape(shape[:2])
    assert best_planes(errors, 0.125, 0.5) == pytest.approx(expected, abs=1e-4)
