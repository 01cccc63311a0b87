"""The three terms of the expected free energy, the paper's equation (3), from imagined views. All are in nats."""

from collections.abc import Sequence

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from whatwhere.recognition.paper.multipliers import LARGEST
from whatwhere.recognition.paper.network import LATENT, ColumnNetwork, Gaussian, Images, squared_error
from whatwhere.recognition.paper.voting import add_votes, identity_belief

PREFERENCE_PRECISION = LARGEST  # Nats per unit of squared error: the likelihood that training gives a view.
CPU_CHUNK, GPU_CHUNK = 32, 1024  # Views imagined at once. On a CPU their maps should stay in the cache.
SMALLEST_BELIEF = 1e-12


def predict(network: ColumnNetwork, posterior: Gaussian, moves: Float[Tensor, "n 7"]) -> Gaussian:
    """The belief over the viewpoint after each move, from the belief now, which has no batch axis.

    It has the mean and variance of the transition's predictions from codes on both sides of the mean along each axis.
    """
    axes = torch.eye(LATENT, device=moves.device) * LATENT**0.5
    codes = posterior.sample(torch.cat([axes, -axes]))
    each = network.transition(codes[:, None].expand(-1, len(moves), -1), moves.expand(len(codes), -1, -1))
    variance = each.log_variance.exp().mean(0) + each.mean.var(0, correction=0)
    return Gaussian(each.mean.mean(0), variance.log())


def surprise(imagined: Images, goal: Float[Tensor, "1 3 64 64"]) -> Float[Tensor, "n"]:
    """The preference term: minus the log density of each view under a Gaussian about the goal, less a constant."""
    return PREFERENCE_PRECISION * squared_error(imagined, goal)


def identity_gain(concentrations: Float[Tensor, "k+1"], votes: Float[Tensor, "n k"], true: int) -> Float[Tensor, "n"]:
    """How much each view's votes would raise the log belief in the object that it shows."""
    before, after = (identity_belief(c)[..., true] for c in (concentrations, add_votes(concentrations, votes)))
    return after.clamp(min=SMALLEST_BELIEF).log() - before.clamp(min=SMALLEST_BELIEF).log()


def pose_gain(predicted: Gaussian, seen: Gaussian) -> Float[Tensor, "n"]:
    """The entropy of the belief over the viewpoint before a view is seen, less its entropy after."""
    return (predicted.log_variance - seen.log_variance).sum(-1) / 2


def expected_free_energy(
    networks: Sequence[ColumnNetwork],
    true: int,
    predicted: Gaussian,
    stays: Bool[Tensor, "n"],
    concentrations: Float[Tensor, "k+1"],
    goal: Float[Tensor, "1 3 64 64"] | None,
) -> Float[Tensor, "n"]:
    """Of each predicted viewpoint, if the object is that of column `true`. Every column votes on what it imagines.

    A move that `stays` would show the same image again, so it gains no information.
    """
    chunk = CPU_CHUNK if predicted.mean.is_cpu else GPU_CHUNK
    energies = []
    for start in range(0, len(predicted.mean), chunk):
        some = predicted[start : start + chunk]
        imagined = networks[true].decoder(some.mean)
        beliefs, logits = zip(*(network.encoder(imagined) for network in networks), strict=True)
        gain = identity_gain(concentrations, torch.stack(logits, -1).sigmoid(), true) + pose_gain(some, beliefs[true])
        gain = gain.masked_fill(stays[start : start + chunk], 0)
        energies.append(-gain if goal is None else surprise(imagined, goal) - gain)
    return torch.cat(energies)
