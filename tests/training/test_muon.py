import pytest
import torch

from whatwhere.training.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(24, 100), (100, 24)])
def test_orthogonalising_comes_near_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(matrix).float() @ right.T
    assert (values - torch.eye(24)).abs().max() < 0.35
    assert (values - values.diagonal().diag()).abs().max() < 0.05


def test_it_recovers_a_convolution_with_its_bias():
    torch.manual_seed(0)
    true, learned = torch.nn.Conv2d(4, 24, 3), torch.nn.Conv2d(4, 24, 3)
    optimizer = Muon(learned.parameters(), 0.0, 0.0)
    for step in range(150):
        for group in optimizer.param_groups:
            group["lr"] = 0.03 * (1 - step / 150)
        optimizer.zero_grad()
        images = torch.randn(4, 4, 8, 8)
        (learned(images) - true(images).detach()).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(learned.state_dict(), true.state_dict(), atol=0.01, rtol=0)
