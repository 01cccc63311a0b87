"""The splatted surface and its alignment, against the triangle renderer."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.kernels import solve
from whatwhere.geometry.viewpoints import look_at, turn_between, unit
from whatwhere.recognition.fast.alignment import moved
from whatwhere.recognition.fast.fitting import COARSE, FINE, MIDDLE, fit
from whatwhere.recognition.fast.splatting import COLOUR, COVERAGE, DEPTH
from whatwhere.recognition.fast.targets import masked_target
from whatwhere.recognition.fixation import Retina
from whatwhere.recordings.observation import Observation
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import Light

CAMERA = Camera(72, 60, 110.0, 100.0, 33.0, 32.0)


@pytest.fixture(scope="module")
def surface(built_in_library):
    return built_in_library.ensemble().index.columns["mug"].surface


def random_view(rng, distance=0.3):
    return look_at(unit(rng.normal(size=3)) * distance, rng.normal(0, 0.005, 3), rng.normal(size=3))


@pytest.mark.parametrize("distance", [0.12, 0.3, 0.8])
def test_a_drawing_matches_the_rendered_mesh(surface, distance):
    rng = np.random.default_rng(0)
    for _ in range(4):
        T = random_view(rng, distance)
        true, drawn = render(built_in_object("mug"), CAMERA, T), surface.drawn(np.linalg.inv(T), CAMERA, 2.0)
        area, inside = true.coverage.sum(), true.coverage == 1
        assert np.abs(drawn[..., COVERAGE] - true.coverage).sum() < 0.08 * area
        colour = drawn[..., COLOUR : COLOUR + 3] * drawn[..., COVERAGE, None]
        assert np.abs(colour - true.colour).sum() < 3 * 0.07 * area
        assert np.median(np.abs(drawn[..., DEPTH] - true.depth)[inside]) < 0.002


def test_nothing_is_drawn_behind_the_camera_or_from_a_wild_pose(surface):
    for shift in ((0, 0, -0.3), (1e9, 0, 0.3), (0, 0, np.nan)):
        T = np.eye(4)
        T[:3, 3] = shift
        assert not (surface.drawn(T, CAMERA)[..., COVERAGE] > 0).any()


@pytest.mark.parametrize("seed", range(6))
def test_a_rough_pose_comes_right_under_unknown_light_on_a_coloured_ground(surface, seed):
    rng = np.random.default_rng(seed)
    T = random_view(rng)
    seen = render(built_in_object("mug"), CAMERA, T, Light(tuple(rng.normal(size=3) * 5), 0.5, 0.5))
    image = seen.colour + (1 - seen.coverage[..., None]) * (0.6, 0.4, 0.2) + rng.normal(0, 0.01, seen.colour.shape)
    target = masked_target(
        Retina(Observation((255 * image).clip(0, 255).astype(np.uint8), CAMERA, None, seen.coverage > 0.5))
    )
    true = np.linalg.inv(T)
    pose = moved(true, np.concatenate([unit(rng.normal(size=3)) * np.radians(8), rng.normal(0, (0.002, 0.002, 0.01))]))
    for stage in (COARSE, MIDDLE, FINE):
        pose = fit(surface, pose, target.patch(stage.side), stage).T_camera_surface
    assert np.degrees(turn_between(pose, true)) < 1.5
    assert np.linalg.norm(pose[:3, 3] - true[:3, 3]) < 0.006


def test_the_compiled_algebra_agrees_with_numpy_and_scipy():
    rng = np.random.default_rng(0)
    root, step, T = rng.normal(size=(6, 6)), rng.normal(size=6), random_view(rng)
    np.testing.assert_allclose(solve(np.tril(root @ root.T), step, 6), np.linalg.solve(root @ root.T, step), rtol=1e-6)
    np.testing.assert_allclose(
        moved(T, step)[:3, :3], Rotation.from_rotvec(step[:3]).as_matrix() @ T[:3, :3], atol=1e-9
    )
    np.testing.assert_allclose(moved(T, step)[:3, 3], T[:3, 3] + step[3:])
