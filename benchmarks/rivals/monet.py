"""MONet (Burgess and others, 2019): an attention network cuts masks off the image, and a VAE models each part."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from benchmarks.rivals.layers import Images, LogMasks, UNet, broadcast, gaussian_divergence, mixture_loss

LATENTS = 16
HIDDEN = 256
DECODER_LAYERS = 4
BACKGROUND_DEVIATION, OBJECT_DEVIATION = 0.09, 0.11  # The first slot's is smaller, which draws the background to it.
LATENT_WEIGHT = 0.5  # The paper's beta...
MASK_WEIGHT = 0.5  # ...and gamma.


class MONet(nn.Module):
    def __init__(
        self,
        side: int,
        slots: int = 4,
        attention: int = 64,
        encoder: Sequence[int] = (32, 32, 64, 64),
        decoder: int = 32,
    ) -> None:
        super().__init__()
        self.slots = slots
        instance_norm = partial(nn.InstanceNorm2d, affine=True)
        self.attention = nn.Sequential(UNet(4, attention, side, instance_norm), nn.Conv2d(attention, 1, 1))
        self.encoder = nn.Sequential(
            *(part for pair in pairwise((4, *encoder)) for part in (nn.Conv2d(*pair, 3, 2, 1), nn.ReLU())),
            nn.Flatten(),
            nn.Linear(encoder[-1] * (side >> len(encoder)) ** 2, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, 2 * LATENTS),
        )
        widths = (LATENTS + 2, *[decoder] * DECODER_LAYERS)
        self.decoder = nn.Sequential(
            *(part for pair in pairwise(widths) for part in (nn.Conv2d(*pair, 3), nn.ReLU())), nn.Conv2d(decoder, 4, 1)
        )
        self.register_buffer("deviations", torch.tensor([BACKGROUND_DEVIATION] + [OBJECT_DEVIATION] * (slots - 1)))

    def log_masks(self, images: Images) -> LogMasks:
        """Each step takes a share of the scope that is left, and the last slot takes the rest."""
        log_scope, log_masks = torch.zeros_like(images[:, :1]), []
        for _ in range(self.slots - 1):
            logits = self.attention(torch.cat([images, log_scope], dim=1)).float()
            log_masks.append(log_scope + F.logsigmoid(logits))
            log_scope = log_scope + F.logsigmoid(-logits)
        return torch.cat([*log_masks, log_scope], dim=1)

    def encode(self, images: Images, log_masks: LogMasks) -> tuple[Float[Tensor, "bk c"], Float[Tensor, "bk c"]]:
        """The means and deviations of each slot's posterior."""
        parts = torch.cat([images[:, None].expand(-1, self.slots, -1, -1, -1), log_masks[:, :, None]], dim=2)
        means, log_deviations = self.encoder(parts.flatten(0, 1)).float().chunk(2, dim=1)
        return means, log_deviations.exp()

    def decode(self, latents: Float[Tensor, "bk c"], side: int) -> tuple[Float[Tensor, "b k 3 side side"], LogMasks]:
        """Each slot's colours, and the masks as the VAE sees them."""
        decoded = self.decoder(broadcast(latents, side + 2 * DECODER_LAYERS)).float().unflatten(0, (-1, self.slots))
        return decoded[:, :, :3], decoded[:, :, 3].log_softmax(1)

    def losses(self, images: Images) -> dict[str, Tensor]:
        log_masks = self.log_masks(images)
        means, deviations = self.encode(images, log_masks)
        colours, decoded_log_masks = self.decode(means + deviations * torch.randn_like(means), images.shape[-1])
        divergence = gaussian_divergence(means, deviations, torch.zeros_like(means), torch.ones_like(means))
        return {
            "image": mixture_loss(images, colours, log_masks, self.get_buffer("deviations")),
            "latents": LATENT_WEIGHT * divergence.sum() / len(images),
            "masks": MASK_WEIGHT * (log_masks.exp() * (log_masks - decoded_log_masks)).sum() / len(images),
        }
