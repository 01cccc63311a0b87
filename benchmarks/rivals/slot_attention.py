"""Slot Attention (Locatello and others, 2020): slots compete for pixels, and each is decoded to colours and a mask."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from benchmarks.rivals.layers import Images, LogMasks, coordinates

ITERATIONS = 3
HIDDEN = 128
LARGEST_SPRITES = 64  # Up to this side, the architecture is the narrower one for sprites; above, the one for CLEVR.
EPSILON = 1e-8


class Placed(nn.Module):
    """Adds a learned function of each pixel's distances to the four borders."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(4, channels)

    def forward(self, x: Float[Tensor, "b side side c"]) -> Float[Tensor, "b side side c"]:
        places = (coordinates(x.shape[1], x.device).permute(1, 2, 0) + 1) / 2
        return x + self.linear(torch.cat([places, 1 - places], dim=-1))


class Competition(nn.Module):
    """The Slot Attention module. Its softmax is over slots, so they must share the inputs out."""

    def __init__(self, inputs: int, size: int, slots: int) -> None:
        super().__init__()
        self.slots = slots
        self.mean, self.log_deviation = (nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, size))) for _ in range(2))
        self.keys_values = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, 2 * size, bias=False))
        self.queries = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size, bias=False))
        self.gru = nn.GRUCell(size, size)
        self.mlp = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, size))

    def forward(self, inputs: Float[Tensor, "b n c"]) -> Float[Tensor, "b k size"]:
        keys, values = self.keys_values(inputs).chunk(2, dim=-1)
        noise = torch.randn(len(inputs), self.slots, keys.shape[-1], device=inputs.device)
        slots = self.mean + self.log_deviation.exp() * noise
        for _ in range(ITERATIONS):
            attention = ((self.queries(slots) @ keys.mT).float() / math.sqrt(keys.shape[-1])).softmax(1) + EPSILON
            updates = (attention / attention.sum(2, keepdim=True)) @ values
            with torch.autocast(inputs.device.type, enabled=False):
                slots = self.gru(updates.float().flatten(0, 1), slots.flatten(0, 1)).view_as(slots)
            slots = slots + self.mlp(slots)
        return slots


class SlotAttention(nn.Module):
    def __init__(self, side: int, slots: int = 4, size: int = 64) -> None:
        super().__init__()
        width, doublings = (32, 0) if side <= LARGEST_SPRITES else (64, 4)
        self.first_side = side >> doublings
        self.encoder = _rectified([nn.Conv2d(inputs, width, 5, padding=2) for inputs in (3, width, width, width)])
        self.features = nn.Sequential(
            Placed(width), nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.competition = Competition(width, size, slots)
        self.placed = Placed(size)
        inputs = [size] + [width] * (doublings or 2)
        layers = [
            nn.ConvTranspose2d(count, width, 5, 2, 2, 1) if n < doublings else nn.Conv2d(count, width, 5, padding=2)
            for n, count in enumerate(inputs)
        ]
        self.decoder = nn.Sequential(_rectified(layers), nn.Conv2d(width, 4, 3, padding=1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, images: Images) -> tuple[Float[Tensor, "b k 3 side side"], LogMasks]:
        """Each slot's colours, from -1 to 1, and its mask."""
        slots = self.competition(self.features(self.encoder(2 * images - 1).permute(0, 2, 3, 1)).flatten(1, 2))
        tiled = slots.flatten(0, 1)[:, None, None].expand(-1, self.first_side, self.first_side, -1)
        decoded = self.decoder(self.placed(tiled).permute(0, 3, 1, 2)).float().unflatten(0, slots.shape[:2])
        return decoded[:, :, :3], decoded[:, :, 3].log_softmax(1)

    def log_masks(self, images: Images) -> LogMasks:
        return self(images)[1]

    def losses(self, images: Images) -> dict[str, Tensor]:
        colours, log_masks = self(images)
        return {"image": ((log_masks.exp()[:, :, None] * colours).sum(1) - (2 * images - 1)).square().mean()}


def _rectified(layers: list[nn.Module]) -> nn.Sequential:
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))
