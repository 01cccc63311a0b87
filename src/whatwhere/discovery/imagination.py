"""The network that imagines the next frame, for the pixels that warping cannot reach (equation 2)."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from whatwhere.discovery.motion import ObjectMotion
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.unet import Decoder, Encoder, layer_norm, start_near
from whatwhere.geometry.rigid import rotation_vector

FINEST_SKIP = 16  # Pixels per cell. Finer skip connections would let it copy the image, in place of the warp.
DEPTH_RANGE = 5.0  # Bound on the log of depth over the scene's scale.
STATE = 15  # The camera's shift and turn, and an object's position, velocity and turn.


class Imagination(nn.Module):
    """A U-Net that sees one object, or the background, at a time. It starts out near the image's mean colour.

    It works on images `downscale` times smaller than those it is given, and is blended in only where warping covers
    a pixel less than `enough_coverage`.
    """

    def __init__(self, channels: tuple[int, ...], downscale: int = 1, enough_coverage: float = 1.0) -> None:
        super().__init__()
        self.downscale, self.enough_coverage = downscale, enough_coverage
        unskipped = sum(downscale * 2 ** (level + 1) < FINEST_SKIP for level in range(len(channels)))
        self.encoder = Encoder(4, channels, layer_norm)
        self.decoder = Decoder(channels, 5, layer_norm, vector=STATE, unskipped=unskipped)
        start_near(self.decoder.head)

    def forward(
        self,
        image: Float[Tensor, "b 3 h w"],
        percept: Percept,
        motion: ObjectMotion,
        T_next_current: Float[Tensor, "b 4 4"],
        scale: float,
    ) -> tuple[Float[Tensor, "b 3 h w"], Float[Tensor, "b h w"]]:
        """The next image and its depth."""
        log_depth = (percept.depth.float() / scale).clamp(min=math.exp(-DEPTH_RANGE)).log()
        scene = self._shrink(torch.cat([image, log_depth[:, None]], dim=1))
        layers = scene[:, None] * self._shrink(percept.masks.float())[:, :, None]

        present = F.pad(percept.present, (1, 0), value=True)
        state = _layer_states(percept, motion, T_next_current, scale)
        decoded = self.decoder(self.encoder(layers[present]), scene.shape[2:], state[present]).float()
        outputs = decoded.new_zeros(*present.shape, *decoded.shape[1:]).index_put((present,), decoded)
        colour, depth, logits = outputs.split([3, 1, 1], dim=2)

        shares = torch.where(present[..., None, None, None], logits, -math.inf).softmax(1)
        colour = (colour + image.mean((2, 3)).logit(eps=0.01)[:, None, :, None, None]).sigmoid()
        depth = scale * depth.clamp(-DEPTH_RANGE, DEPTH_RANGE).exp()
        merged = (shares * torch.cat([colour, depth], dim=2)).sum(1)
        if self.downscale > 1:
            merged = F.interpolate(merged, image.shape[2:], mode="bilinear")
        return merged[:, :3], merged[:, 3]

    def _shrink(self, x: Tensor) -> Tensor:
        return x if self.downscale == 1 else F.avg_pool2d(x, self.downscale, ceil_mode=True)


def _layer_states(
    percept: Percept, motion: ObjectMotion, T_next_current: Float[Tensor, "b 4 4"], scale: float
) -> Float[Tensor, "b 1+k 15"]:
    objects = torch.cat([percept.positions.float() / scale, motion.velocity / scale, motion.turn], dim=-1)
    layers = F.pad(objects, (0, 0, 1, 0))
    camera = torch.cat([T_next_current[:, :3, 3] / scale, rotation_vector(T_next_current)], dim=-1)
    return torch.cat([camera[:, None].expand(-1, layers.shape[1], -1), layers], dim=-1)
