"""What makes the shipped weights."""

import numpy as np
import pytest
import torch

from whatwhere.recognition.fast.comparison import Comparison
from whatwhere.recognition.fast.networks import CROP_RADII
from whatwhere.recognition.fast.practice import trials
from whatwhere.recognition.fast.practice.calibration import fitted, scores
from whatwhere.recognition.fast.practice.collage import Cutouts
from whatwhere.recognition.fast.practice.learner import Practice
from whatwhere.recognition.fast.practice.sprites import random_sprites
from whatwhere.recognition.fast.shared import SHIPPED
from whatwhere.recognition.fast.silhouettes import moments
from whatwhere.recognition.fast.verifier import CIRCUMSTANCES, FAULTS, UsualErrors, Verifier
from whatwhere.training.model_folder import load_weights


@pytest.fixture(scope="module")
def sprites():
    return [random_sprites((9, index), []) for index in range(2)]


def test_a_sprite_is_pasted_with_its_silhouette_where_it_was_asked_for(sprites):
    images, fixations, _ = sprites[0]
    cutout = Cutouts(torch.from_numpy(images[:1, 0]) / 255, torch.from_numpy(fixations[:1, 0]))
    pasted = cutout.placed(torch.tensor([[0.2, -0.1]]), torch.tensor([0.5]), torch.tensor([1.0]), 48)
    x, y, radius, _ = moments(pasted[0, 3].numpy())
    assert (x, y, radius * CROP_RADII) == pytest.approx((0.2, -0.1, 0.5), abs=0.01)


def test_the_shipped_networks_do_every_exercise_better_than_untrained_ones(sprites):
    learner = Practice(iter([sprites, []]), objects=2, device=torch.device("cpu"))
    torch.manual_seed(0)
    untrained = learner.losses(0.0)
    sum(untrained.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in learner.network.parameters())
    load_weights(SHIPPED, learner.network)
    learner.network.eval()
    torch.manual_seed(0)
    with torch.no_grad():
        assert all(loss < untrained[name] for name, loss in learner.losses(0.0).items())


def test_no_fault_ever_makes_a_verifier_surer():
    torch.manual_seed(0)
    features = (3 * torch.randn(500, FAULTS + CIRCUMSTANCES)).requires_grad_()
    Verifier()(features).sum().backward()
    assert (features.grad[:, :FAULTS] <= 0).all()


def test_calibration_recovers_known_probabilities():
    rng, plain = np.random.default_rng(0), Comparison(*[0.5] * len(Comparison._fields))
    made = [
        (plain._replace(across_error=0.02 * np.exp(rng.normal(0.5 - right, 0.7))), UsualErrors(), right)
        for right in (True, False) * 600
    ]
    torch.manual_seed(0)
    result = scores(fitted(made[:600]), made[600:])
    assert result["right_accepted"] == pytest.approx(0.762, abs=0.07)  # The normal distribution at 0.5 / 0.7.
    assert result["calibration_error"] < 0.06


def test_trials_give_right_sightings_smaller_errors_than_wrong_ones(monkeypatch):
    monkeypatch.setattr(trials, "OBJECTS", 1)
    monkeypatch.setattr(trials, "LOOKS", 24)
    monkeypatch.setattr(trials, "PHOTOGRAPHED", 1.0)
    results = trials.trials((9, 0), [])
    right, wrong = ([seen.broad_across_error for seen, _, label in results if label == kind] for kind in (True, False))
    assert np.median(right) < np.median(wrong)
