"""Lessons, varied at random and turned into the targets of one training step, on the device that holds them."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from whatwhere.discovery.fast.lessons import Stack
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.variations import LAST_NUMBER, mirrored, pasted, turned
from whatwhere.geometry.camera import Camera

USUAL_AREA = 300.0  # Pixels. Smaller objects weigh more a pixel, and larger ones less.
PAIRS_PER_LESSON = 2  # Always this many, as every new batch size costs the convolutions a fresh plan.


@dataclass(frozen=True)
class Batch:
    images: Float[Tensor, "b 3 h w"]
    on_object: Float[Tensor, "b h w"]
    mask_weight: Float[Tensor, "b h w"]
    votes: Float[Tensor, "b 3 h w"]
    """The offset to the object's centre, and its log radius."""
    vote_weight: Float[Tensor, "b h w"]
    log_depth: Float[Tensor, "b h w"]
    depth_weight: Float[Tensor, "b h w"]
    pairs: UInt8[Tensor, "n 2 side side 4"]
    turns: Float[Tensor, " n"]
    distinct: Bool[Tensor, " n"]
    """False where a pair only repeats an earlier one, to fill the batch."""


def vary(lessons: Stack, camera: Camera, recipe: FastRecipe, scarcity: float) -> Stack:
    """Turn, mirror and paste, each in its share of the lessons and in place, and then recolour them all.

    `scarcity` runs from 0, for a recording with frames enough, to 1.
    """
    count, device = len(lessons.image), lessons.image.device

    def some(share: float) -> Tensor:
        return torch.rand(count, device=device).argsort()[: round(share * count)]

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=device).uniform_(low, high)

    if n := len(rows := some(scarcity)):
        turns, zooms = recipe.most_turn * uniform(-1, 1, n, 3), recipe.most_zoom * uniform(-0.5, 1, n)
        lessons.put(rows, turned(lessons.take(rows), camera, turns, zooms))
    if len(rows := some(0.5)):
        lessons.put(rows, mirrored(lessons.take(rows)))
    if n := len(rows := some(recipe.paste_chance)):
        donors = lessons.take((rows + 1) % count)
        lessons.put(rows, pasted(lessons.take(rows), donors, uniform(0, 1, n), uniform(-1, 1, n)))
    jitter = torch.randn(count, 1, device=device) + torch.randn(count, 3, device=device) / 3
    gains = (recipe.colour_jitter * (1 + scarcity) * jitter).exp().repeat(1, camera.width)[:, None]
    lessons.image.copy_(lessons.image.flatten(2).float().mul_(gains).add_(0.5).clamp_(max=255).view_as(lessons.image))
    return lessons


def make_batch(lessons: Stack) -> Batch:
    """What the networks should answer, and how much each pixel counts."""
    numbers, mask_weight = lessons.masks.long(), lessons.mask_weight / 255
    count, height, width = numbers.shape
    x, y = (torch.arange(size, dtype=torch.float32, device=numbers.device) for size in (width, height))

    def of_each_pixel(values: Float[Tensor, "b numbers"]) -> Float[Tensor, "b h w"]:
        return values.gather(1, numbers.flatten(1)).view_as(numbers)

    ones = x.new_ones(()).expand_as(numbers)
    in_columns = x.new_zeros(count, LAST_NUMBER + 1, width).scatter_add_(1, numbers, ones)
    y_sums = torch.zeros_like(in_columns).scatter_add_(1, numbers, y[:, None].expand_as(numbers)).sum(2)
    areas = in_columns.sum(2).clamp(min=1)
    offsets = [of_each_pixel((in_columns * x).sum(2) / areas) - x, of_each_pixel(y_sums / areas) - y[:, None]]
    emphasis = (USUAL_AREA / areas).sqrt().clamp(max=2.0)
    emphasis[:, 0].zero_()
    emphasis = of_each_pixel(emphasis)

    turns = lessons.turns.flatten()
    padding, slots = turns.isnan(), torch.arange(PAIRS_PER_LESSON * count, device=turns.device)
    pair_count = (~padding).sum()
    chosen = padding.int().argsort(stable=True)[slots % pair_count.clamp(min=1)]
    return Batch(
        images=lessons.image.permute(0, 3, 1, 2) / 255,
        on_object=lessons.masks.clamp(max=1).float(),
        mask_weight=mask_weight * emphasis.clamp(min=1.0),
        votes=torch.stack([*offsets, of_each_pixel((areas / math.pi).log() / 2)], dim=1),
        vote_weight=mask_weight * emphasis,
        log_depth=lessons.log_depth.float(),
        depth_weight=lessons.depth_weight / 255 * (1 + 2 * emphasis),
        pairs=lessons.pairs.flatten(0, 1).index_select(0, chosen),
        turns=turns[chosen],
        distinct=slots < pair_count,
    )
