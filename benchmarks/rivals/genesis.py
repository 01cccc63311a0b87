"""GENESIS-V2 (Engelcke and others, 2021): stick-breaking clusters pixel embeddings, and a VAE models the parts."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmarks.rivals.layers import (
    Images,
    LogMasks,
    UNet,
    block,
    broadcast,
    coordinates,
    gaussian_divergence,
    mixture_loss,
)

WIDTH = 64  # Of features and of latents.
EMBEDDING = 8
PRIOR_HIDDEN = 256
DOUBLINGS = 4
LEAST_ALPHA = 0.01
PIXEL_DEVIATION = 0.7
# GECO (Rezende and Viola, 2018) lowers the latents' weight until the image term meets its goal, and then raises it.
GOAL = 0.5655  # For each pixel and channel. A perfect image scores 0.5623.
GECO_STEP = 1e-5 * 3 * 64 * 64  # Published for the sum over a 64x64 image.
GECO_SPEED_UP = 10.0
GECO_MEMORY = 0.99
LEAST_WEIGHT = 1e-10

group_norm = partial(nn.GroupNorm, 8)


class Genesis(nn.Module):
    def __init__(self, side: int, slots: int = 7) -> None:
        super().__init__()
        self.slots = slots
        self.backbone = UNet(3, WIDTH, side, group_norm)
        # Embeddings are only ever subtracted from each other, so a bias would cancel.
        self.embedder = nn.Sequential(block(WIDTH, WIDTH, group_norm), nn.Conv2d(WIDTH, EMBEDDING, 1, bias=False))
        self.gate = nn.Parameter(torch.zeros(()))  # At first a pixel's embedding is only its place.
        self.log_bandwidth = nn.Parameter(torch.tensor(-math.log(slots * math.log(2))))
        self.features = nn.Sequential(block(WIDTH, WIDTH, group_norm), nn.Conv2d(WIDTH, 2 * WIDTH, 1))
        self.posterior = nn.Sequential(
            nn.LayerNorm(2 * WIDTH), nn.Linear(2 * WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, 2 * WIDTH)
        )
        layers = [nn.ConvTranspose2d(WIDTH + 2 * (n == 0), WIDTH, 5, 2, 2, 1) for n in range(DOUBLINGS)]
        self.decoder = nn.Sequential(
            *(part for layer in layers for part in (layer, group_norm(WIDTH), nn.ReLU())), nn.Conv2d(WIDTH, 4, 1)
        )
        self.prior_lstm, self.prior_head = nn.LSTMCell(WIDTH, PRIOR_HIDDEN), nn.Linear(PRIOR_HIDDEN, 2 * WIDTH)
        self.register_buffer("latent_weight", torch.ones(()))
        self.register_buffer("mean_excess", torch.zeros(()))

    def attend(self, features: Float[Tensor, "b c side side"]) -> LogMasks:
        """Instance colouring stick-breaking: a random pixel in scope seeds a mask of the pixels embedded near it."""
        places = F.pad(coordinates(features.shape[-1], features.device), (0, 0, 0, 0, EMBEDDING - 2, 0))
        embeddings = (self.gate * self.embedder(features).float() + places).flatten(2)
        draws = torch.rand(embeddings[:, :1].shape, device=features.device)
        log_scope, log_masks = torch.zeros_like(draws), []
        for _ in range(self.slots - 1):
            seeds = embeddings.gather(2, (draws * log_scope.exp()).argmax(2, keepdim=True).expand(-1, EMBEDDING, -1))
            alpha = (-(embeddings - seeds).square().sum(1, keepdim=True) / self.log_bandwidth.exp()).exp()
            alpha = alpha + (alpha.clamp(LEAST_ALPHA, 1 - LEAST_ALPHA) - alpha).detach()
            log_masks.append(log_scope + alpha.log())
            log_scope = log_scope + (1 - alpha).log()
        return torch.cat([*log_masks, log_scope], dim=1).unflatten(2, features.shape[2:])

    def encode(self, images: Images) -> tuple[Float[Tensor, "b k c"], Float[Tensor, "b k c"]]:
        """The means and deviations of each slot's posterior, from the features under its mask."""
        features = self.backbone(images)
        masks = self.attend(features).exp().flatten(2)
        pooled = (masks / (masks.sum(2, keepdim=True) + 1e-5)) @ self.features(features).flatten(2).mT
        means, raw = self.posterior(pooled.float()).float().chunk(2, dim=-1)
        return means, F.softplus(raw + 0.5) + 1e-8

    def decode(self, latents: Float[Tensor, "b k c"], side: int) -> tuple[Float[Tensor, "b k 3 side side"], LogMasks]:
        decoded = self.decoder(broadcast(latents.flatten(0, 1), side >> DOUBLINGS)).float()
        decoded = decoded.unflatten(0, latents.shape[:2])
        return decoded[:, :, :3].sigmoid(), decoded[:, :, 3].log_softmax(1)

    def prior(self, latents: Float[Tensor, "b k c"]) -> tuple[Float[Tensor, "b k c"], Float[Tensor, "b k c"]]:
        """The means and deviations of each slot given those before it. The first is standard."""
        state, outputs = None, []
        with torch.autocast(latents.device.type, enabled=False):
            for latent in latents.unbind(1)[:-1]:
                state = self.prior_lstm(latent, state)
                outputs.append(self.prior_head(state[0]))
        means, raw = torch.stack(outputs, dim=1).chunk(2, dim=-1)
        return F.pad(means.tanh(), (0, 0, 1, 0)), F.pad((raw + 4).sigmoid() + 1e-4, (0, 0, 1, 0), value=1.0)

    def log_masks(self, images: Images) -> LogMasks:
        return self.decode(self.encode(images)[0], images.shape[-1])[1]

    def losses(self, images: Images) -> dict[str, Tensor]:
        means, deviations = self.encode(images)
        latents = means + deviations * torch.randn_like(means)
        colours, log_masks = self.decode(latents, images.shape[-1])
        image = mixture_loss(images, colours, log_masks, images.new_full((self.slots,), PIXEL_DEVIATION))
        divergence = gaussian_divergence(means, deviations, *self.prior(latents)).sum() / len(images)
        return {"image": image, "latents": self._next_weight(image.detach() / images[0].numel() - GOAL) * divergence}

    def _next_weight(self, excess: Float[Tensor, ""]) -> Float[Tensor, ""]:
        weight, mean = self.get_buffer("latent_weight"), self.get_buffer("mean_excess")
        current = weight.clone()
        mean.lerp_(excess.nan_to_num(0.0, 0.0, 0.0), 1 - GECO_MEMORY)
        weight.mul_((-GECO_STEP * torch.where(mean < 0, GECO_SPEED_UP * mean, mean)).exp())
        weight.clamp_(LEAST_WEIGHT, 1 / LEAST_WEIGHT)
        return current
