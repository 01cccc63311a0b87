"""The compact U-Net: for each pixel, whether it is on an object, where that object's centre is, and depth."""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from whatwhere.discovery.fast.layer import Layer

VOTE_UNIT = 8.0  # Pixels; it keeps the head's outputs near 1.
RARE = -3.0  # The first log odds of an object.
MAPS = 6


@dataclass(frozen=True)
class Maps:
    object_odds: Float[Tensor, "b h w"]
    offsets: Float[Tensor, "b 2 h w"]
    """From each pixel to the centre of its object's mask, as (x, y) in pixels."""
    log_radius: Float[Tensor, "b h w"]
    """Of a disc with the mask's area, in pixels."""
    log_depths: Float[Tensor, "b 2 h w"]
    """If the pixel is background, and if it is on an object, relative to the scene's scale. Apart, neither blurs."""


class Context(nn.Module):
    """Self-attention over the coarsest cells: the depth of a plain wall follows from corners far away."""

    def __init__(self, channels: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.place = nn.Linear(2, channels)
        self.norms = nn.ModuleList([nn.LayerNorm(channels), nn.LayerNorm(channels)])
        self.queries_keys_values = nn.Linear(channels, 3 * channels)
        self.merge = nn.Linear(channels, channels)
        self.think = nn.Sequential(nn.Linear(channels, 2 * channels), nn.ReLU(), nn.Linear(2 * channels, channels))

    def forward(self, x: Float[Tensor, "b c h w"], rays: Float[Tensor, "h w 2"]) -> Float[Tensor, "b c h w"]:
        cells = (x.permute(0, 2, 3, 1) + self.place(2 * rays)).flatten(1, 2)
        parts = self.queries_keys_values(self.norms[0](cells)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        cells = cells + self.merge(F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
        cells = cells + self.think(self.norms[1](cells))
        return cells.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


class UNet(nn.Module):
    """It works at half the image's size and below, and gives four pixels' answers for each finest cell."""

    def __init__(self, channels: tuple[int, ...], context: bool = True) -> None:
        super().__init__()
        self.stem = Layer(3, channels[0], kernel=4, stride=2)
        self.downs = nn.ModuleList(Layer(fine, coarse, stride=2) for fine, coarse in pairwise(channels))
        self.place = nn.Linear(2, channels[2], bias=False) if context else None
        self.encoders = nn.ModuleList(Layer(width, width, residual=True) for width in channels)
        self.context = Context(channels[-1]) if context else None
        self.bottom = Layer(channels[-1], channels[-1], residual=True)
        self.ups = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(channels))
        self.decoders = nn.ModuleList(Layer(width, width, residual=True) for width in channels[:-1])
        self.head = nn.Conv2d(channels[0], 4 * MAPS, 1)
        self.coarse_head = nn.Conv2d(channels[1], MAPS - 1, 1)
        for head in (self.head, self.coarse_head):
            head.weight.data *= 0.1
            head.bias.data.zero_()  # type: ignore[union-attr]

    def forward(self, images: Float[Tensor, "b 3 h w"], rays: Float[Tensor, "h w 2"]) -> Maps:
        """`rays` holds each pixel's x and y at z = 1. The image's sides are multiples of 16."""
        # The square root evens out exposure: dim scenes get as much of the range as bright ones.
        x, dtype = 4 * (images + 0.01).sqrt() - 2.5, self.head.weight.dtype
        x = self.stem(x.to(dtype).contiguous(memory_format=torch.channels_last))
        skips = [self.encoders[0](x)]
        for level, (down, encoder) in enumerate(zip(self.downs, self.encoders[1:], strict=True), start=1):
            x = down(skips[-1])
            if level == 2 and self.place is not None:
                x = x + self.place(2 * rays[4::8, 4::8].to(dtype)).permute(2, 0, 1)
            skips.append(encoder(x))
        x, cell = skips[-1], 2 ** len(skips)
        if self.context is not None:
            x = self.context(x, rays[cell // 2 :: cell, cell // 2 :: cell].to(dtype))
        x = self.bottom(x)
        for level in reversed(range(len(self.ups))):
            coarse = x
            x = skips[level] + F.interpolate(self.ups[level](x), scale_factor=2.0)
            x = self.decoders[level](x)
        fine = F.pixel_shuffle(self.head(x).float().contiguous(), 2)
        # Votes and depth vary smoothly, so most of them comes from a coarser level and the finest adds their edges.
        smooth = fine[:, 1:] + F.interpolate(
            self.coarse_head(coarse).float().contiguous(), scale_factor=4.0, mode="bilinear"
        )
        return Maps(fine[:, 0] + RARE, VOTE_UNIT * smooth[:, :2], smooth[:, 2] + 2, smooth[:, 3:])
