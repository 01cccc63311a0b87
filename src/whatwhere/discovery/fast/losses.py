"""How far the networks' answers lie from the search's."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from whatwhere.discovery.fast.batches import USUAL_AREA, Batch
from whatwhere.discovery.fast.reader import PortraitReader
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.unet import Maps
from whatwhere.discovery.motion import IDENTITY_DIMENSIONS, angular_velocity_posterior

SMALLEST_RADIUS = 2.0  # Pixels added to a radius before votes are measured against it.
TURN_KAPPA = 200.0  # Von Mises concentration of a searched turn: about 4 degrees.
PAIRS = 24  # Always this many, as every new batch size costs the convolutions a fresh plan.


def map_losses(maps: Maps, batch: Batch, recipe: FastRecipe) -> dict[str, Tensor]:
    """The terms `mask`, `votes` and `searched depth`."""
    mask = F.binary_cross_entropy_with_logits(maps.object_odds, batch.on_object, batch.mask_weight)
    where = batch.vote_weight.nonzero(as_tuple=True)
    votes, weight = batch.votes.permute(0, 2, 3, 1)[where], batch.vote_weight[where]
    miss = (maps.offsets.permute(0, 2, 3, 1)[where] - votes[:, :2]).abs().sum(1) / (votes[:, 2].exp() + SMALLEST_RADIUS)
    miss = miss + (maps.log_radius[where] - votes[:, 2]).abs()
    log_depth = torch.lerp(maps.log_depths[:, 0], maps.log_depths[:, 1], batch.on_object)
    depth = ((log_depth - batch.log_depth).abs() * batch.depth_weight).sum() / (batch.depth_weight.sum() + 1)
    return {
        "mask": recipe.mask_weight * mask,
        "votes": recipe.vote_weight * (miss * weight).sum() / (weight.sum() + USUAL_AREA),
        "searched depth": recipe.depth_weight * depth,
    }


def pair_losses(reader: PortraitReader, batch: Batch, recipe: FastRecipe) -> dict[str, Tensor]:
    """The terms `match` and `turn`: the paper's soft matching and turn posterior, scored on searched pairs."""
    count = min(len(batch.pairs), PAIRS)
    if count < 2:
        return {}
    pairs = batch.pairs[torch.arange(PAIRS, device=batch.pairs.device) % count]
    outputs = reader(pairs.flatten(0, 1), batch.turns.new_zeros(2 * PAIRS))
    codes, log_yaw = (output.unflatten(0, (PAIRS, 2))[:count] for output in outputs)
    match = sum(_match_loss(*codes[..., :size].unbind(1)) for size in (IDENTITY_DIMENSIONS, recipe.code_size)) / 2
    posterior = angular_velocity_posterior(log_yaw[:, 0], log_yaw[:, 1], batch.turns.new_zeros(count))
    angles = torch.arange(recipe.yaw_bins, device=posterior.device) * (2 * math.pi / recipe.yaw_bins)
    likelihood = TURN_KAPPA * ((angles - batch.turns[:count, None]).cos() - 1)
    turn = -(posterior + likelihood).logsumexp(-1).mean()
    return {"match": recipe.code_weight * torch.as_tensor(match), "turn": recipe.yaw_weight * turn}


def _match_loss(here: Float[Tensor, "n c"], there: Float[Tensor, "n c"]) -> Float[Tensor, ""]:
    """Each code should pick its own partner among all the others and the background's zero."""
    distances = (here[:, None] - F.pad(there, (0, 0, 0, 1))).square().sum(-1)
    return F.cross_entropy(-distances, torch.arange(len(here), device=here.device))
