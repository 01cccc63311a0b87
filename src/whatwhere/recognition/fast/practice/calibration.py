"""Fit the verifier to trials, and measure it on others."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from whatwhere.recognition.fast.practice.trials import Trial
from whatwhere.recognition.fast.verifier import Verifier, features

WEIGHT_DECAY = 2e-4
ITERATIONS = 400
BINS = 10


def fitted(trials: Sequence[Trial]) -> Verifier:
    """By maximum likelihood, with right and wrong sightings counting equally."""
    inputs, labels, weights = _tensors(trials)
    verifier = Verifier()
    optimizer = torch.optim.LBFGS(verifier.parameters(), max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.binary_cross_entropy_with_logits(verifier(inputs), labels, weights, reduction="sum")
        value = value + WEIGHT_DECAY * sum(weight.square().sum() for weight in verifier.parameters() if weight.ndim > 1)
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return verifier


@torch.no_grad()
def scores(verifier: Verifier, trials: Sequence[Trial]) -> dict[str, float]:
    """The calibration error is the mean gap between probability and frequency, over bins of probability."""
    inputs, labels, weights = _tensors(trials)
    logits = verifier(inputs)
    gaps = np.bincount((logits.sigmoid() * BINS).long(), (logits.sigmoid() - labels) * weights)
    return {
        "sightings": len(trials),
        "right_accepted": float((logits[labels > 0] > 0).float().mean()),
        "wrong_accepted": float((logits[labels == 0] > 0).float().mean()),
        "log_loss": float(F.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")),
        "calibration_error": float(np.abs(gaps).sum()),
    }


def _tensors(trials: Sequence[Trial]) -> tuple[Float[Tensor, "n f"], Float[Tensor, "n"], Float[Tensor, "n"]]:
    labels = torch.tensor([float(right) for _, _, right in trials])
    weights = torch.where(labels > 0, 0.5 / labels.sum(), 0.5 / (1 - labels).sum())
    return torch.tensor([features(seen, usual) for seen, usual, _ in trials]), labels, weights
