"""What the rivals share: a U-Net, pixel coordinates, and the terms of a variational bound."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

Images = Float[Tensor, "b 3 side side"]
LogMasks = Float[Tensor, "b k side side"]

BOTTLENECK_SIDE = 4
BOTTLENECK_WIDTH = 128


def coordinates(side: int, device: torch.device) -> Float[Tensor, "2 side side"]:
    """Each pixel's x and y, from -1 to 1."""
    ramp = torch.linspace(-1, 1, side, device=device)
    return torch.stack(torch.meshgrid(ramp, ramp, indexing="xy"))


def broadcast(latents: Float[Tensor, "n c"], side: int) -> Float[Tensor, "n c+2 side side"]:
    """The input of a spatial broadcast decoder: the latent at every pixel, and that pixel's coordinates."""
    places = coordinates(side, latents.device).permute(1, 2, 0).expand(len(latents), -1, -1, -1)
    tiled = latents[:, None, None].expand(-1, side, side, -1)
    return torch.cat([tiled, places.to(latents.dtype)], dim=-1).permute(0, 3, 1, 2)


def block(inputs: int, outputs: int, norm: Callable[[int], nn.Module]) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), norm(outputs), nn.ReLU())


class UNet(nn.Module):
    """MONet's attention network, which GENESIS-V2 takes over: a block a level down to 4x4, and an MLP at the bottom."""

    def __init__(self, inputs: int, width: int, side: int, norm: Callable[[int], nn.Module]) -> None:
        super().__init__()
        levels = round(math.log2(side / BOTTLENECK_SIDE)) + 1
        widths: Sequence[int] = [width * (1 if level < levels // 2 else 2) for level in range(levels)]
        self.downs = nn.ModuleList(block(*pair, norm) for pair in zip((inputs, *widths), widths, strict=False))
        self.ups = nn.ModuleList(block(2 * a, b, norm) for a, b in zip(widths, (width, *widths), strict=False))
        flat, hidden = widths[-1] * BOTTLENECK_SIDE**2, BOTTLENECK_WIDTH
        sizes = ((flat, hidden), (hidden, hidden), (hidden, flat))
        self.bottom = nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())))

    def forward(self, x: Float[Tensor, "b c side side"]) -> Float[Tensor, "b width side side"]:
        skips = []
        for down in self.downs:
            skips.append(x := down(x[..., ::2, ::2] if skips else x))
        x = self.bottom(x.flatten(1)).view(x.shape)
        for up, skip in zip(reversed(self.ups), reversed(skips), strict=True):
            x = up(torch.cat([F.interpolate(x, skip.shape[2:]).to(skip.dtype), skip], dim=1))
        return x


def mixture_loss(
    images: Images, colours: Float[Tensor, "b k 3 side side"], log_masks: LogMasks, deviations: Float[Tensor, " k"]
) -> Float[Tensor, ""]:
    """An image's negative log likelihood, with each pixel drawn from one of the slots' Gaussians."""
    log_densities = gaussian_log_density(images[:, None], colours, deviations[:, None, None, None]).sum(2)
    return -(log_masks + log_densities).logsumexp(1).sum() / len(images)


def gaussian_log_density(values: Tensor, means: Tensor, deviations: Tensor) -> Tensor:
    return -((values - means) / deviations).square() / 2 - deviations.log() - math.log(2 * math.pi) / 2


def gaussian_divergence(means: Tensor, deviations: Tensor, prior_means: Tensor, prior_deviations: Tensor) -> Tensor:
    """Kullback-Leibler, from the prior, for each dimension."""
    ratios = deviations / prior_deviations
    return (ratios.square() + ((means - prior_means) / prior_deviations).square() - 1) / 2 - ratios.log()
