import numpy as np
import pytest
import torch

from benchmarks.device_search import DeviceSweep
from whatwhere.geometry.sweep import enlarge, photometric_errors

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("steps", [(-2, -1, 1, 2), (0, -1, 1, 0), (1, 2, 3, 4), (-1, 0, 0, 0)])
def test_the_sweep_in_torch_has_the_errors_of_the_host_s(device, steps):
    rng = np.random.default_rng(0)
    reference, *others = rng.integers(0, 256, (5, 12, 16, 3), dtype=np.uint8)
    projections = np.eye(3, 4) + rng.normal(size=(3, 4, 3, 4)) * [[0.1, 0.1, 2, 4], [0.1, 0.1, 2, 4], [0, 0, 0.1, 0.5]]
    pixels, tolerance = rng.integers(0, (16, 12), (50, 2), dtype=np.int32), rng.uniform(40, 120, (12, 16))
    frames = reference, np.float32(tolerance), enlarge(others), np.float32(steps)
    arguments = *frames, np.float32(projections), pixels, rng.random((50, 5), np.float32), 0.3, 0.2
    same = np.isclose(DeviceSweep(device)(*arguments), photometric_errors(*arguments), atol=1e-5)
    assert same.mean() > 0.99  # A sample on the border between two subpixels may round either way.
