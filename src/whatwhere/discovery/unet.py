"""The two halves of the U-Net that the paper's three networks share. They take images of any size."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

LEAK = 0.1

Norm = Callable[[int], nn.Module]


class PaddedConv(nn.Conv2d):
    """A convolution whose padding is added beforehand.

    oneDNN's bfloat16 kernels can leave garbage as the gradient of a tap that only ever sees implicit padding, as
    happens when a map is smaller than the kernel's reach.
    """

    def forward(self, x: Tensor) -> Tensor:
        padded = nn.functional.pad(x, self._reversed_padding_repeated_twice)
        return nn.functional.conv2d(padded, self.weight, self.bias, self.stride, 0, self.dilation)


def layer_norm(channels: int) -> nn.Module:
    """Normalises each image's features over channels and pixels."""
    return nn.GroupNorm(1, channels)


def activated(layer: nn.Conv2d | nn.ConvTranspose2d, norm: Norm) -> nn.Sequential:
    """A convolution followed by its norm and a leaky ReLU."""
    return nn.Sequential(layer, norm(layer.out_channels), nn.LeakyReLU(LEAK, inplace=True))


def start_near(layer: nn.Linear | nn.Conv2d | nn.ConvTranspose2d, bias: float = 0.0) -> None:
    """Make an output layer start near a constant. Its weights stay non-zero, so gradients reach what is below."""
    with torch.no_grad():
        layer.weight.mul_(0.1)
    if layer.bias is not None:
        nn.init.constant_(layer.bias, bias)


class Encoder(nn.Module):
    """One level for each entry of `channels`, each half the size of the last, rounded up."""

    def __init__(self, inputs: int, channels: Sequence[int], norm: Norm) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            activated(PaddedConv(before, after, 3, stride=2, padding=1), norm)
            for before, after in zip((inputs, *channels), channels, strict=False)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """Every level's features, finest first."""
        features = []
        x = x.contiguous(memory_format=torch.channels_last)
        for level in self.levels:
            x = level(x)
            features.append(x)
        return features


class Decoder(nn.Module):
    """Climbs from an encoder's coarsest level, joined by a vector, to twice the size of its finest.

    The `unskipped` finest levels get no skip connection.
    """

    def __init__(self, channels: Sequence[int], outputs: int, norm: Norm, *, vector: int = 0, unskipped: int = 0):
        super().__init__()
        self.unskipped = unskipped
        self.levels = nn.ModuleList()
        inputs = channels[-1] + vector
        for level in reversed(range(len(channels) - 1)):
            self.levels.append(activated(nn.ConvTranspose2d(inputs, channels[level], 4, stride=2, padding=1), norm))
            inputs = channels[level] * (1 if level < unskipped else 2)
        self.head = nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)

    def forward(self, features: Sequence[Tensor], size: Sequence[int], vector: Tensor | None = None) -> Tensor:
        """The output at `size`, the height and width of the encoder's input."""
        x = features[-1]
        if vector is not None:
            x = torch.cat([x, vector.to(x.dtype)[..., None, None].expand(-1, -1, *x.shape[2:])], dim=1)
        for level, layer in zip(reversed(range(len(self.levels))), self.levels, strict=True):
            x = _crop(layer(x.contiguous(memory_format=torch.channels_last)), features[level].shape[2:])
            if level >= self.unskipped:
                x = torch.cat([x, features[level]], dim=1)
        return _crop(self.head(x), size)


def _crop(x: Tensor, size: Sequence[int]) -> Tensor:
    """Drop the row or column that doubling an odd size adds."""
    return x if tuple(x.shape[2:]) == tuple(size) else x[..., : size[0], : size[1]]
