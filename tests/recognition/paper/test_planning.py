import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.distributions import Dirichlet, Independent, Normal, kl_divergence

from whatwhere.recognition.paper import planning
from whatwhere.recognition.paper.network import ColumnNetwork, Gaussian
from whatwhere.recognition.paper.voting import add_votes, identity_belief, is_settled


def after(*looks):
    concentrations = torch.zeros(len(looks[0]) + 1)
    for votes in looks:
        concentrations = add_votes(concentrations, torch.tensor(votes))
    return concentrations


def test_votes_add_up_and_other_gets_a_half_from_each_look():
    concentrations = after([0.9, 0.8], [1.0, 0.1])
    assert concentrations.tolist() == pytest.approx([1.9, 0.9, 1.0])
    torch.testing.assert_close(identity_belief(concentrations), Dirichlet(concentrations).mean)


def test_other_leads_when_no_column_fires_and_more_looks_outvote_a_false_alarm():
    assert after([0.4, 0.1]).argmax() == 2
    assert after([0.9, 0.0]).argmax() == 0
    assert after([0.9, 0.0], [0.0, 0.0]).argmax() == 2


def test_settled_means_that_no_next_look_can_change_the_answer():
    rng, answers = np.random.default_rng(0), set()
    for _ in range(100):
        now = after(*rng.random((rng.integers(1, 6), 2)).astype(np.float32) ** 2)
        nexts = add_votes(now, torch.tensor(list(itertools.product([0.0, 0.5, 1.0], repeat=2))))
        assert is_settled(now) == bool((nexts.argmax(1) == now.argmax()).all())
        answers.add(is_settled(now))
    assert answers == {True, False}


def test_identity_gain_is_the_rise_in_log_belief():
    gains = planning.identity_gain(after([0.75, 0.75]), torch.tensor([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]), 0)
    np.testing.assert_allclose(gains, np.log(np.array([1.75 / 3.5, 1.75 / 4.5, 0.75 / 3.5]) / 0.375), atol=1e-6)


def test_pose_gain_is_the_mean_divergence_of_bayesian_posteriors_from_the_prediction():
    torch.manual_seed(0)
    prior, noise = Normal(torch.randn(8), torch.rand(8) + 0.5), torch.rand(8) + 0.2
    readings = prior.sample((50_000,)) + noise * torch.randn(50_000, 8)
    variance = 1 / (1 / prior.variance + 1 / noise**2)
    posteriors = Normal(variance * (prior.mean / prior.variance + readings / noise**2), variance.sqrt())
    gain = planning.pose_gain(Gaussian(prior.mean, prior.variance.log()), Gaussian(posteriors.mean[0], variance.log()))
    assert float(gain) == pytest.approx(float(kl_divergence(posteriors, prior).sum(1).mean()), rel=0.01)


def test_surprise_is_a_gaussian_log_density():
    torch.manual_seed(0)
    goal, views = torch.rand(1, 3, 64, 64).double(), torch.rand(4, 3, 64, 64).double()
    preference = Independent(Normal(goal, (2 * planning.PREFERENCE_PRECISION) ** -0.5), 3)
    torch.testing.assert_close(planning.surprise(views, goal), preference.log_prob(goal) - preference.log_prob(views))


def test_prediction_is_exact_for_a_linear_transition():
    torch.manual_seed(0)
    now, mixing, moves = Gaussian(*torch.randn(2, 8)), torch.randn(8, 8), torch.randn(3, 7)
    network = SimpleNamespace(transition=lambda v, a: Gaussian(v @ mixing + a[..., :1], torch.zeros_like(v)))
    predicted = planning.predict(network, now, moves)
    torch.testing.assert_close(predicted.mean, now.mean @ mixing + moves[:, :1], atol=1e-5, rtol=0)
    torch.testing.assert_close(predicted.log_variance.exp(), (now.log_variance.exp() @ mixing**2 + 1).expand(3, 8))


@torch.no_grad()
def test_the_batched_energy_is_equation_3_for_each_move(monkeypatch):
    monkeypatch.setattr(planning, "CPU_CHUNK", 2)
    torch.manual_seed(0)
    networks, predicted = [ColumnNetwork(), ColumnNetwork()], Gaussian(*torch.randn(2, 3, 8))
    now, goal = after([0.6, 0.9]), torch.rand(1, 3, 64, 64)
    gains, surprises = [], []
    for mean, log_variance in zip(predicted.mean, predicted.log_variance, strict=True):
        view = networks[1].decoder(mean[None])
        (_, first), (seen, second) = (network.encoder(view) for network in networks)
        then = now + torch.tensor([first.sigmoid(), second.sigmoid(), 0.5])
        before, later = (Normal(0, (each / 2).exp()).entropy().sum() for each in (log_variance, seen.log_variance))
        gains.append((Dirichlet(then).mean[1] / Dirichlet(now).mean[1]).log() + before - later)
        surprises.append(100 * ((view - goal) ** 2).sum())
    stays = torch.tensor([False, True, False])
    gains, surprises = torch.stack(gains) * ~stays, torch.stack(surprises)
    free, steered = (planning.expected_free_energy(networks, 1, predicted, stays, now, each) for each in (None, goal))
    torch.testing.assert_close(free, -gains, atol=0.02, rtol=0)
    torch.testing.assert_close(steered, surprises - gains, rtol=1e-3, atol=0)
