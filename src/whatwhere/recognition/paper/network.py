"""One cortical column network: the encoder, decoder and transition model of the paper's Tables 1 to 3."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from whatwhere.training.devices import mixed_precision

LATENT = 8
ACTION = 7
HIDDEN = 128
LOG_VARIANCES = (-12.0, 4.0)  # Keeps the divergences finite.
FIRST_LOG_VARIANCE = -2.0
FIRST_PIXEL_LOGIT = -2.5  # Views are mostly black. From grey, the first steps drive the sigmoid into saturation.

Images = Float[Tensor, "n 3 64 64"]


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Beliefs over the viewpoint's code, with diagonal covariance."""

    mean: Float[Tensor, "*batch 8"]
    log_variance: Float[Tensor, "*batch 8"]

    def __getitem__(self, index: int | slice) -> "Gaussian":
        return Gaussian(self.mean[index], self.log_variance[index])

    def sample(self, noise: Float[Tensor, "*batch 8"]) -> Float[Tensor, "*batch 8"]:
        """A differentiable sample, from standard normal noise."""
        return torch.addcmul(self.mean, noise, (self.log_variance / 2).exp())

    def divergence(self, other: "Gaussian") -> Float[Tensor, "*batch"]:
        """KL[self || other], in nats."""
        log_ratio = self.log_variance - other.log_variance
        gap = (self.mean - other.mean).square() / other.log_variance.exp()
        return (log_ratio.exp() - log_ratio + gap - 1).sum(-1) / 2

    def complexity(self) -> Float[Tensor, "*batch"]:
        """The divergence from the prior, a standard normal."""
        return (self.log_variance.exp() - self.log_variance + self.mean.square() - 1).sum(-1) / 2


class GaussianHead(nn.Module):
    """The last two rows of Tables 1 and 3."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.mean, self.log_variance = nn.Linear(features, LATENT), nn.Linear(features, LATENT)
        nn.init.constant_(self.log_variance.bias, FIRST_LOG_VARIANCE)

    def forward(self, features: Float[Tensor, "*batch features"]) -> Gaussian:
        return Gaussian(self.mean(features), self.log_variance(features).clamp(*LOG_VARIANCES))


class Encoder(nn.Module):
    """Table 1: the where-stream's belief, and the logit of the what-stream's vote."""

    def __init__(self) -> None:
        super().__init__()
        sizes = ((3, 8), (8, 16), (16, 32), (32, 64))
        self.convolutions = _activated(*(nn.Conv2d(before, after, 4, stride=2) for before, after in sizes))
        self.hidden = _activated(nn.Linear(64 * 2 * 2, HIDDEN))
        self.where, self.what = GaussianHead(HIDDEN), nn.Linear(HIDDEN, 1)

    def forward(self, images: Images) -> tuple[Gaussian, Float[Tensor, "n"]]:
        with mixed_precision(images.device):
            maps = self.convolutions(images)
        hidden = self.hidden(maps.float().flatten(1))
        return self.where(hidden), self.what(hidden).squeeze(-1)


class Decoder(nn.Module):
    """Table 2: the view from a viewpoint's code."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(LATENT, HIDDEN)
        self.coarse = _activated(nn.ConvTranspose2d(HIDDEN, 64, 5, stride=2), nn.ConvTranspose2d(64, 64, 5, stride=2))
        self.fine = _activated(nn.ConvTranspose2d(64, 32, 6, stride=2), nn.ConvTranspose2d(32, 16, 6, stride=2))
        self.colour = nn.Conv2d(16, 3, 1)
        assert self.colour.bias is not None
        nn.init.constant_(self.colour.bias, FIRST_PIXEL_LOGIT)

    def forward(self, codes: Float[Tensor, "n 8"]) -> Images:
        # On a 1x1 map the first transposed convolution is a matrix product, and much faster as one.
        first, activation, second, _ = self.coarse
        maps = (self.hidden(codes) @ first.get_parameter("weight").flatten(1)).view(-1, 64, 5, 5)
        maps = (maps + first.get_parameter("bias")[:, None, None]).contiguous(memory_format=torch.channels_last)
        maps = activation(second(activation(maps)))  # In float32: on maps this small, a CPU's bfloat16 is slower.
        with mixed_precision(codes.device):
            logits = self.colour(self.fine(maps))
        return logits.float().sigmoid()


class Transition(nn.Module):
    """Table 3: the belief over the next viewpoint, from a code and a move."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = _activated(nn.Linear(LATENT + ACTION, 128), nn.Linear(128, 256), nn.Linear(256, 256))
        self.where = GaussianHead(256)

    def forward(self, codes: Float[Tensor, "*batch 8"], actions: Float[Tensor, "*batch 7"]) -> Gaussian:
        return self.where(self.hidden(torch.cat([codes, actions], dim=-1)))


class ColumnNetwork(nn.Module):
    """The paper's three networks, and our read-out of the camera's log range and elevation from a code."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder, self.transition = Encoder(), Decoder(), Transition()
        self.readout = nn.Sequential(_activated(nn.Linear(LATENT, HIDDEN), nn.Linear(HIDDEN, HIDDEN)))
        self.readout.append(nn.Linear(HIDDEN, 2))


def as_images(pixels: UInt8[Tensor, "n 64 64 3"]) -> Images:
    """Bytes as the networks take them, with channels last in memory."""
    return pixels.permute(0, 3, 1, 2) / 255


def squared_error(images: Images, targets: Images) -> Float[Tensor, "n"]:
    """Summed over each image."""
    return (images - targets).square().sum((1, 2, 3))


def _activated(*layers: nn.Conv2d | nn.ConvTranspose2d | nn.Linear) -> nn.Sequential:
    """Each layer and a leaky ReLU, with weights that keep the signal's variance."""
    for layer in layers:
        inputs = layer.weight[0].numel()
        if isinstance(layer, nn.ConvTranspose2d):
            inputs = layer.weight[:, 0].numel() // 4  # At stride 2, an output meets a quarter of the kernel.
        nn.init.normal_(layer.weight, std=(2 / inputs) ** 0.5)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*(module for layer in layers for module in (layer, nn.LeakyReLU(inplace=True))))
