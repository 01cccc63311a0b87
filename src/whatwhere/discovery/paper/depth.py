"""The paper's depth network."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.prediction import PAPER_SCALE
from whatwhere.discovery.unet import Decoder, Encoder, layer_norm, start_near
from whatwhere.geometry.camera import Camera

CHANNELS = (16, 32, 64, 128, 256, 256, 256)
FARTHEST = 7.2 / PAPER_SCALE  # Distance along a ray, in units of the scene's scale.
FARTHEST_START = 0.9  # Share of that range. Very wide lenses would start beyond it, where the sigmoid is flat.


class DepthNetwork(nn.Module):
    """A U-Net that gives each pixel's distance along its ray. It starts out at a z-depth of the scene's scale."""

    def __init__(self, recipe: PaperRecipe) -> None:
        super().__init__()
        channels = recipe.channels(*CHANNELS)
        self.encoder = Encoder(3, channels, layer_norm)
        self.decoder = Decoder(channels, 1, layer_norm)
        start_near(self.decoder.head)

    def forward(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> Float[Tensor, "b h w"]:
        """Z-depth in units of the scene's scale."""
        logits = self.decoder(self.encoder(2 * images - 1), images.shape[2:])[:, 0].float()
        ray_lengths = camera.rays(logits).norm(dim=-1)
        start = torch.logit((ray_lengths / FARTHEST).clamp(max=FARTHEST_START))
        return FARTHEST * (logits + start).sigmoid() / ray_lengths
