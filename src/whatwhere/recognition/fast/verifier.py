"""Known or unknown: a sighting's errors, turned into calibrated log odds by a very small shipped network.

The network is monotone: whatever the circumstances, a larger error never makes it surer. So it stays sensible on
cameras and objects unlike the procedural ones that it was fitted on.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from whatwhere.recognition.fast.comparison import Comparison
from whatwhere.training.model_folder import load_weights

SHIPPED = Path(__file__).parents[2] / "weights" / "verifier"
FAULTS, CIRCUMSTANCES, WIDTH = 16, 9, 24


class UsualErrors(NamedTuple):
    """A column's median errors on its own photographs. They are zero for a mesh, whose surface is exact."""

    along: float = 0.0
    across: float = 0.0
    cast: float = 0.0
    edge: float = 0.0
    texture_disagreement: float = 0.0


class Verifier(nn.Module):
    """Faults enter, and all hidden units count, only against the object."""

    def __init__(self) -> None:
        super().__init__()
        self.faults, self.circumstances = nn.Linear(FAULTS, WIDTH, bias=False), nn.Linear(CIRCUMSTANCES, WIDTH)
        self.output, self.prior = nn.Linear(WIDTH, 1, bias=False), nn.Linear(CIRCUMSTANCES, 1)

    def forward(self, features: Float[Tensor, "*batch f"]) -> Float[Tensor, "*batch"]:
        faults, circumstances = features[..., :FAULTS], features[..., FAULTS:]
        hidden = faults @ self.faults.weight.abs().T + self.circumstances(circumstances)
        # One grave fault drives half of the units. The other half reward a fit that is good in every way.
        grave, slight = hidden.chunk(2, dim=-1)
        doubts = torch.cat([nn.functional.softplus(grave), nn.functional.logsigmoid(slight)], dim=-1)
        return (self.prior(circumstances) - doubts @ self.output.weight.abs().T)[..., 0]


def features(seen: Comparison, usual: UsualErrors) -> list[float]:
    """The faults, then the circumstances, each about zero for a middling case."""
    log = math.log
    along, across = usual.along + 0.012, usual.across + 0.007
    faults = (
        log(seen.along_error / along) - 0.7,
        log(seen.across_error / across) - 0.5,
        log((seen.broad_along_error + 0.003) / (0.7 * usual.along + 0.008)) - 1,
        log((seen.broad_across_error + 0.002) / (0.7 * usual.across + 0.004)) - 1,
        log((seen.total_error + 0.01) / (2 * along + across)) - 0.7,
        log((seen.cast + 0.008) / (usual.cast + 0.01)) - 1,
        2 * abs(log(seen.brightness)),
        5 * seen.shading,
        12 * abs(seen.veil),
        log(1.03 - min(seen.covered, 1)) + 2,
        log(1.03 - min(seen.supported, 1)) + 2,
        log((1.03 - seen.texture_agreement) / (usual.texture_disagreement + 0.1)) - 1,
        2 * abs(log((seen.seen_texture + 0.02) / (seen.drawn_texture + 0.02))),
        log(1.01 - seen.edge_agreement) + 2,
        2 * log((seen.edge_error + 0.05) / (0.6 * usual.edge + 0.3)) - 1,
        -math.asinh(seen.gain) + 2,
    )
    circumstances = (
        (log(seen.area + 1) - 6) / 2,
        log(seen.drawn_texture + 0.01) + 2.5,
        log(seen.contrast + 0.02) + 1.2,
        log(seen.busyness + 0.005) + 3,
        log(seen.lightness + 0.03) + 1,
        float(usual.along > 0),
        log(along / 0.03),
        log(across / 0.012),
        usual.texture_disagreement,
    )
    return [*faults, *circumstances]


def known_odds(seen: Comparison, usual: UsualErrors) -> float:
    """For even odds beforehand."""
    with torch.inference_mode():
        return float(np.nan_to_num(_shipped()(torch.tensor(features(seen, usual))).item(), nan=-99.0))


@cache
def _shipped() -> Verifier:
    with torch.random.fork_rng(devices=[]):
        verifier = Verifier()
    load_weights(SHIPPED, verifier)
    return verifier
