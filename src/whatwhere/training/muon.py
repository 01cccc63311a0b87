"""Muon (Jordan and others, 2024) for convolutions as well as matrices, with Adam for every other weight."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from whatwhere.training.devices import mixed_precision
from whatwhere.training.graphs import Replayed

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # The quintic that drives singular values towards 1 fastest.
ITERATIONS = 4
ADAM_SIZE = 0.2  # The usual root mean square of Adam's updates; matching it lets one learning rate serve both.
NARROWEST = 24  # Heads and embeddings with fewer rows or columns than this are left to Adam.


class Muon(torch.optim.AdamW):
    """Steps along the momentum with its singular values evened out, which small networks learn from in fewer steps."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        parameters = list(parameters)
        wide = [p for p in parameters if p.ndim > 1 and min(len(p), p[0].numel()) >= NARROWEST]
        rest = [p for p in parameters if not any(p is other for other in wide)]
        groups = [{"params": rest, "weight_decay": 0.0}, {"params": wide, "weight_decay": weight_decay}]
        super().__init__(groups, lr=lr, betas=(MOMENTUM, 0.99), fused=True)
        self._updates = Replayed(_updates)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Uses up the wide weights' gradients, so that Adam then sees only the others'."""
        group = self.param_groups[1]
        if weights := [weight for weight in group["params"] if weight.grad is not None]:
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            directions, momenta = [each.grad for each in weights], [self.state[each]["momentum"] for each in weights]
            torch._foreach_lerp_(momenta, directions, 1 - MOMENTUM)
            torch._foreach_lerp_(directions, momenta, MOMENTUM)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, self._updates(*directions), alpha=-group["lr"])
            for weight in weights:
                weight.grad = None
        super().step(closure)


def _updates(*directions: Tensor) -> list[Tensor]:
    """Each direction orthogonalised, at the size of Adam's updates and in its own layout."""
    updates = []
    for direction in directions:
        matrix = orthogonalise(direction.flatten(1))
        update = torch.empty_like(direction).copy_(matrix.reshape(direction.shape))
        updates.append(update.mul_(ADAM_SIZE * max(matrix.shape) ** 0.5))
    return updates


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-12)
    with mixed_precision(matrix.device):
        for _ in range(ITERATIONS):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
