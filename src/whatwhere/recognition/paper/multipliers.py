"""Lagrange multipliers, which hold the errors in the free energy to their tolerances."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

LARGEST = 100.0
RATE = 1e-3  # A multiplier's largest change in one step.
PATIENCE = 200  # Steps over which errors are averaged, to tell whether training has stalled.
LOOSENING = 1.01


class Multipliers:
    """One for each constraint "error <= tolerance". Nothing here waits for the device."""

    def __init__(self, values: Sequence[float], tolerances: Sequence[float], device: torch.device) -> None:
        self.values = torch.tensor(values, device=device)
        self.tolerances = torch.tensor(tolerances, device=device)
        self._total = torch.zeros_like(self.values)
        self._best = torch.full_like(self.values, torch.inf)
        self._steps = 0

    def update(self, errors: Float[Tensor, "n"]) -> None:
        """Each multiplier rises if its constraint is broken, and else falls."""
        errors = torch.where(errors.isfinite(), errors, self.tolerances)
        violation = (errors / self.tolerances - 1).clamp(max=1)
        self.values = self.values.add(violation, alpha=RATE).clamp(0, LARGEST)
        self._total += errors
        self._steps += 1
        if self._steps % PATIENCE == 0:
            self._loosen(self._total / PATIENCE)
            self._total.zero_()

    def _loosen(self, errors: Float[Tensor, "n"]) -> None:
        stalled = (errors > self.tolerances) & (errors >= self._best)
        self.tolerances = torch.where(stalled, self.tolerances * LOOSENING, self.tolerances)
        self._best = torch.minimum(self._best, errors)
