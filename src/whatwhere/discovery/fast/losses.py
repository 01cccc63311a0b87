"""How far the networks' answers lie from the search's."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from whatwhere.discovery.fast.batches import USUAL_AREA, Batch
from whatwhere.discovery.fast.reader import SHAPE_DIMENSIONS, PortraitReader
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.unet import Maps
from whatwhere.discovery.motion import IDENTITY_DIMENSIONS, angular_velocity_posterior

SMALLEST_RADIUS = 2.0  # Pixels added to a radius before votes are measured against it.
TURN_KAPPA = 200.0  # Von Mises concentration of a searched turn: about 4 degrees.


def map_losses(maps: Maps, batch: Batch, recipe: FastRecipe) -> dict[str, Tensor]:
    """The terms `mask`, `votes` and `searched depth`."""
    mask = F.binary_cross_entropy_with_logits(maps.object_odds, batch.on_object, batch.mask_weight)
    misses, weight = (maps.offsets - batch.votes[:, :2]).abs().sum(1), batch.vote_weight
    miss = misses / (batch.votes[:, 2].exp() + SMALLEST_RADIUS) + (maps.log_radius - batch.votes[:, 2]).abs()
    log_depth = torch.lerp(maps.log_depths[:, 0], maps.log_depths[:, 1], batch.on_object)
    depth = ((log_depth - batch.log_depth).abs() * batch.depth_weight).sum() / (batch.depth_weight.sum() + 1)
    return {
        "mask": recipe.mask_weight * mask,
        "votes": recipe.vote_weight * (miss * weight).sum() / (weight.sum() + USUAL_AREA),
        "searched depth": recipe.depth_weight * depth,
    }


def pair_losses(reader: PortraitReader, batch: Batch, recipe: FastRecipe) -> dict[str, Tensor]:
    """The terms `match`, `shape` and `turn`: the paper's soft matching and turn posterior, on searched pairs."""
    count, distinct, views = len(batch.pairs), batch.distinct, batch.pairs
    if recipe.shape_weight:
        views = torch.cat([views, _silhouettes(views[:, 1:])], dim=1)
    outputs = reader(views.flatten(0, 1), batch.turns.new_zeros(count * views.shape[1]))
    codes, log_yaw = (output.unflatten(0, views.shape[:2]) for output in outputs)
    identity, whole = (_match_losses(codes[:, :2, :size], distinct) for size in (IDENTITY_DIMENSIONS, recipe.code_size))
    posterior = angular_velocity_posterior(log_yaw[:, 0], log_yaw[:, 1], batch.turns.new_zeros(count))
    angles = torch.arange(recipe.yaw_bins, device=posterior.device) * (2 * math.pi / recipe.yaw_bins)
    likelihood = TURN_KAPPA * ((angles - batch.turns[:, None]).cos() - 1)
    shares = distinct / distinct.sum()
    terms = {
        "match": recipe.code_weight * (shares * (identity + whole)).sum() / 2,
        "turn": recipe.yaw_weight * -(shares * (posterior + likelihood).logsumexp(-1)).sum(),
    }
    if recipe.shape_weight:
        terms["shape"] = (
            recipe.shape_weight * (shares * _match_losses(codes[:, ::2, :SHAPE_DIMENSIONS], distinct)).sum()
        )
    return terms


def _silhouettes(portraits: UInt8[Tensor, "n 1 side side 4"]) -> UInt8[Tensor, "n 1 side side 4"]:
    """Mirrored and in one random colour, so that only shape can match them. Else codes hold little but colour."""
    mask = portraits[..., 3:].flip(3)
    return torch.cat([(mask * torch.rand(len(mask), 1, 1, 1, 3, device=mask.device)).byte(), mask], dim=-1)


def _match_losses(codes: Float[Tensor, "n 2 c"], distinct: Bool[Tensor, " n"]) -> Float[Tensor, " n"]:
    """Each code should pick its own partner among all the others and the background's zero. Repeats score 0."""
    here, there = codes.unbind(1)
    distances = (here[:, None] - F.pad(there, (0, 0, 0, 1))).square().sum(-1)
    scores = torch.where(F.pad(distinct, (0, 1), value=True), -distances, -math.inf).log_softmax(-1)
    return torch.where(distinct, -scores.diagonal(), 0.0)
