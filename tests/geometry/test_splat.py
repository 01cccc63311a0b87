import itertools
import math

import numpy as np
import pytest
import torch

from whatwhere.geometry.camera import Camera, unproject
from whatwhere.geometry.splat import splat

CAMERA = Camera(width=5, height=4, fx=4.0, fy=2.0, cx=2.5, cy=2.0)


def scattered(batch, layers):
    """Points that land in, around and outside the image, a few of them behind the camera."""
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape):
        return torch.rand(*shape, dtype=torch.float64, generator=generator)

    points = unproject(1 + 2 * uniform(batch, layers, 4, 5), CAMERA) + 2 * uniform(batch, layers, 4, 5, 3) - 1
    points[:, 0, 0] *= -1
    return uniform(batch, 2, 4, 5), points, uniform(batch, layers, 4, 5)


def naive_splat(values, points, weights, beta):
    """Equations 7 and 8 as written, for one image."""
    sums, total, coverage = np.zeros((len(values) + 1, 4, 5)), np.zeros((4, 5)), np.zeros((4, 5))
    for (layer, i, j), (q, p) in itertools.product(np.ndindex(weights.shape), np.ndindex(4, 5)):
        x, y, z = points[layer, i, j]
        if z > 0:
            u, v = CAMERA.fx * x / z + CAMERA.cx, CAMERA.fy * y / z + CAMERA.cy
            weight = weights[layer, i, j] * max(1 - abs(u - p - 0.5), 0) * max(1 - abs(v - q - 0.5), 0)
            coverage[q, p] += weight
            total[q, p] += weight * math.exp(-beta * z)
            sums[:, q, p] += weight * math.exp(-beta * z) * np.append(values[:, i, j], z)
    means = np.divide(sums, total, out=np.zeros_like(sums), where=total > 0)
    return means[:-1], means[-1], coverage


def test_it_matches_a_naive_loop():
    inputs = scattered(batch=2, layers=3)
    result = splat(*inputs, CAMERA, beta=1.3)
    for image in range(2):
        expected = naive_splat(*(each[image].numpy() for each in inputs), beta=1.3)
        for found, wanted in zip(vars(result).values(), expected, strict=True):
            np.testing.assert_allclose(found[image], wanted, atol=1e-10)


def test_gradcheck():
    inputs = [each.requires_grad_() for each in scattered(batch=1, layers=2)]
    assert torch.autograd.gradcheck(lambda *each: tuple(vars(splat(*each, CAMERA, beta=1.3)).values()), inputs)


def test_a_whole_pixel_flow_shifts_the_image_and_leaves_a_hole():
    values = torch.arange(20.0).view(1, 1, 4, 5)
    points = unproject(torch.full((1, 1, 4, 5), 4.0), CAMERA) + torch.tensor([1.0, 0, 0])
    result = splat(values, points, torch.ones(1, 1, 4, 5), CAMERA, beta=1.0)
    torch.testing.assert_close(result.values[..., 1:], values[..., :-1])
    assert not result.values[..., 0].any()
    assert not result.depth[..., 0].any()
    torch.testing.assert_close(result.coverage[0], torch.tensor([0.0, 1, 1, 1, 1]).expand(4, 5))


@pytest.mark.parametrize("near", [1.0, 5000.0])
def test_near_hides_far_at_any_distance(near):
    """The white right half lands on the black left half, from 10 units further away."""
    values = torch.tensor([0.0, 0, 1, 1, 0]).expand(1, 1, 4, 5)
    rays = CAMERA.rays()[:, [0, 1, 0, 1, 4]]
    points = (rays * (near + 10 * values[0, 0, ..., None]))[None, None]
    result = splat(values, points, torch.ones(1, 1, 4, 5), CAMERA, beta=1.0)
    torch.testing.assert_close(result.values[0, 0, :, :2], torch.full((4, 2), 1 / (1 + math.exp(10))))
    torch.testing.assert_close(result.coverage[0, :, :2], torch.full((4, 2), 2.0))


def test_the_sky_survives_beside_near_things():
    depth = torch.ones(1, 1, 4, 5)
    depth[..., :2, :] = 1e6
    result = splat(torch.ones(1, 1, 4, 5), unproject(depth, CAMERA), torch.ones(1, 1, 4, 5), CAMERA, beta=1.0)
    torch.testing.assert_close(result.values, torch.ones(1, 1, 4, 5))
    torch.testing.assert_close(result.depth[0, 0], depth[0, 0, 0])


@pytest.mark.parametrize("weight", [0.0, 1e-30, 2e-6, 1.0])
@pytest.mark.parametrize("shift", [0.0, 0.125, 1.0, 1e9], ids=["still", "border", "whole pixels", "outside"])
@pytest.mark.parametrize("depths", [(1, 1), (1, 1e6), (-1, 1), (0, 1e-5), (-1, -1)])
def test_values_and_gradients_are_finite(depths, shift, weight):
    depth = torch.tensor(depths, dtype=torch.float32).repeat(10).view(1, 1, 4, 5)
    points = unproject(depth, CAMERA) + torch.tensor([shift, 0, 0])
    inputs = [each.requires_grad_() for each in (torch.ones(1, 3, 4, 5), points, torch.full((1, 1, 4, 5), weight))]
    total = sum(each.sum() for each in vars(splat(*inputs, CAMERA, beta=1.0)).values())
    assert total.isfinite()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(total, inputs))
