import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Independent, Normal, kl_divergence

from whatwhere.recognition.paper.multipliers import LARGEST, PATIENCE, RATE, Multipliers
from whatwhere.recognition.paper.network import ColumnNetwork, Gaussian

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return ColumnNetwork()


def weights(*layers):
    return sum(inputs * outputs * kernel**2 + outputs for inputs, outputs, kernel in layers)


def normal(gaussian):
    return Independent(Normal(gaussian.mean, (gaussian.log_variance / 2).exp()), 1)


def test_the_networks_have_the_weights_of_the_papers_tables(network):
    tables = {
        "encoder": weights((3, 8, 4), (8, 16, 4), (16, 32, 4), (32, 64, 4), (256, 128, 1), (128, 8 + 8 + 1, 1)),
        "decoder": weights((8, 128, 1), (128, 64, 5), (64, 64, 5), (64, 32, 6), (32, 16, 6), (16, 3, 1)),
        "transition": weights((8 + 7, 128, 1), (128, 256, 1), (256, 256, 1), (256, 8 + 8, 1)),
    }
    assert {name: sum(p.numel() for p in getattr(network, name).parameters()) for name in tables} == tables


def test_shapes(network):
    belief, logits = network.encoder(torch.rand(5, 3, 64, 64))
    moved = network.transition(belief.mean, torch.rand(5, 7))
    assert logits.shape == (5,)
    assert belief.mean.shape == belief.log_variance.shape == moved.mean.shape == moved.log_variance.shape == (5, 8)
    assert network.decoder(moved.mean).shape == (5, 3, 64, 64)


def test_the_decoder_is_table_2_layer_by_layer(network):
    decoder, codes = network.decoder, torch.randn(3, 8, generator=torch.Generator().manual_seed(1))
    maps = decoder.hidden(codes)[..., None, None]
    for layer in (decoder.coarse[0], decoder.coarse[2], decoder.fine[0], decoder.fine[2]):
        maps = F.leaky_relu(F.conv_transpose2d(maps, layer.weight, layer.bias, stride=2))
    torch.testing.assert_close(decoder(codes), decoder.colour(maps).sigmoid(), atol=0.01, rtol=0)


def test_divergences_and_samples_agree_with_torch():
    torch.manual_seed(2)
    p, q, prior = Gaussian(*torch.randn(2, 6, 8)), Gaussian(*torch.randn(2, 6, 8)), Gaussian(*torch.zeros(2, 8))
    torch.testing.assert_close(p.divergence(q), kl_divergence(normal(p), normal(q)))
    torch.testing.assert_close(p.complexity(), kl_divergence(normal(p), normal(prior)))
    torch.testing.assert_close(p.sample(torch.randn(20_000, 6, 8)).std(0), normal(p).stddev, rtol=0.03, atol=0)


def test_multipliers_follow_their_constraints_within_their_bounds():
    multipliers = Multipliers([80.0, 80.0, 80.0, LARGEST, 0.001], [40.0] * 5, CPU)
    for _ in range(100):
        multipliers.update(torch.tensor([400.0, 40.0, 20.0, 400.0, 0.0]))
    assert multipliers.values.tolist() == pytest.approx([80 + 100 * RATE, 80, 80 - 50 * RATE, LARGEST, 0], abs=1e-3)


def test_a_tolerance_loosens_only_while_it_is_broken_and_the_error_stalls():
    multipliers = Multipliers([80.0] * 3, [40.0] * 3, CPU)
    for step in range(3 * PATIENCE):
        multipliers.update(torch.tensor([100.0, 1000.0 - step, 30.0]))
    assert multipliers.tolerances.tolist() == pytest.approx([40 * 1.01**2, 40, 40])


def test_an_error_that_is_not_finite_leaves_the_multipliers_alone():
    multipliers = Multipliers([80.0, 80.0], [40.0, 40.0], CPU)
    multipliers.update(torch.tensor([torch.nan, torch.inf]))
    assert multipliers.values.tolist() == [80, 80]
