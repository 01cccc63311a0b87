"""The paper's object network: a U-Net with an LSTM in its bottleneck that reads out one object at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from whatwhere.discovery.paper.depth import FARTHEST
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.unet import Decoder, Encoder, PaddedConv, activated, start_near
from whatwhere.geometry.camera import Camera

FINE_CHANNELS = (64, 64, 64, 128)  # The first keeps the image's size; the pyramid follows the last.
COARSE_CHANNELS = (128, 256, 256, 256)
PYRAMID_CHANNELS = 256
DILATIONS = (6, 12, 18)
LSTM_CHANNELS = 256
CODE_DIMENSIONS = 64
YAW_BINS = 120
DROPOUT = 0.05
VIEW_MARGIN = 1.2  # Positions lie within this multiple of the field of view.
START_LOGIT = -5.0  # Each object starts with under 1 % of every pixel, so that depth is learned first.


@dataclass(frozen=True)
class Slots:
    """What the LSTM reads out of a batch of images."""

    codes: Float[Tensor, "b k 64"]
    positions: Float[Tensor, "b k 3"]
    """In units of the scene's scale."""
    log_yaw: Float[Tensor, "b k 120"]


class AtrousPyramid(nn.Module):
    """Atrous spatial pyramid pooling: parallel convolutions that see ever further, mixed back to the input's width."""

    def __init__(self, channels: int, branch: int) -> None:
        super().__init__()
        dilated = [PaddedConv(channels, branch, 3, padding=rate, dilation=rate) for rate in DILATIONS]
        layers = [nn.Conv2d(channels, branch, 1), *dilated]
        self.branches = nn.ModuleList(activated(layer, nn.BatchNorm2d) for layer in layers)
        self.mix = activated(nn.Conv2d(branch * len(layers), channels, 1), nn.BatchNorm2d)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(torch.cat([branch(x) for branch in self.branches], dim=1))


class ObjectNetwork(nn.Module):
    """Encodes an image, reads its objects out of the coarsest level, and decodes each one's code to a mask."""

    def __init__(self, recipe: PaperRecipe) -> None:
        super().__init__()
        stem, *fine = recipe.channels(*FINE_CHANNELS)
        coarse = recipe.channels(*COARSE_CHANNELS)
        branch, hidden = recipe.channels(PYRAMID_CHANNELS, LSTM_CHANNELS)
        self.slots = recipe.slots
        self.stem = activated(nn.Conv2d(3, stem, 3, padding=1), nn.BatchNorm2d)
        self.fine = Encoder(stem, fine, nn.BatchNorm2d)
        self.pyramid = AtrousPyramid(fine[-1], branch)
        self.coarse = Encoder(fine[-1], coarse, nn.BatchNorm2d)
        self.dropout = nn.Dropout(DROPOUT)
        self.lstm = nn.LSTMCell(coarse[-1], hidden)
        self.code_head = nn.Linear(hidden, CODE_DIMENSIONS)
        self.position_head = nn.Linear(hidden, 3)
        self.yaw_head = nn.Linear(hidden, YAW_BINS)
        self.decoder = Decoder((*fine, *coarse), 1, nn.BatchNorm2d, vector=CODE_DIMENSIONS)
        self.stem_skip = nn.Conv2d(stem, 1, 1)
        start_near(self.position_head)
        start_near(self.yaw_head)
        start_near(self.decoder.head, START_LOGIT)
        start_near(self.stem_skip)

    def encode(self, images: Float[Tensor, "b 3 h w"]) -> list[Tensor]:
        """Features at every level, from the image's own size down (to 1x1 for a 128x128 image)."""
        stem = self.stem((2 * images - 1).contiguous(memory_format=torch.channels_last))
        *fine, middle = self.fine(stem)
        middle = self.pyramid(middle)
        return [stem, *fine, middle, *self.coarse(middle)]

    def read_slots(self, features: Sequence[Tensor], camera: Camera) -> Slots:
        """Each object's code, position and yaw, in float32: a velocity is a small difference of two positions."""
        scene = self.dropout(features[-1].float().mean((2, 3)))
        with torch.autocast(scene.device.type, enabled=False):
            state, outputs = None, []
            for _ in range(self.slots):
                state = self.lstm(scene, state)
                outputs.append(state[0])
            objects = torch.stack(outputs, dim=1)
            positions = _bounded_positions(self.position_head(objects), camera)
            return Slots(self.code_head(objects), positions, self.yaw_head(objects).log_softmax(-1))

    def decode_masks(
        self, features: Sequence[Tensor], codes: Float[Tensor, "b k 64"], wanted: slice
    ) -> Float[Tensor, "wanted 1+k h w"]:
        """Masks of the wanted images. Objects compete with each other and the background, whose logit is zero."""
        stem = _repeat_images(features[0], wanted, 1)
        levels = [_repeat_images(level, wanted, self.slots) for level in features[1:]]
        logits = self.decoder(levels, stem.shape[2:], codes[wanted].flatten(0, 1))[:, 0].unflatten(0, (-1, self.slots))
        # The last layer is linear, so the finest skip's part of it is the same for every slot.
        return F.pad(logits.float() + self.stem_skip(stem).float(), (0, 0, 0, 0, 1, 0)).softmax(1)


def _repeat_images(features: Float[Tensor, "b c h w"], wanted: slice, times: int) -> Tensor:
    """Like `repeat_interleave`, but features and gradients stay channels-last: mixed layouts are slow."""
    chosen = features.permute(0, 2, 3, 1)[wanted, None]
    return chosen.expand(-1, times, -1, -1, -1).flatten(0, 1).permute(0, 3, 1, 2)


def _bounded_positions(outputs: Float[Tensor, "*batch 3"], camera: Camera) -> Float[Tensor, "*batch 3"]:
    """Bearing, elevation and distance, squashed to their ranges. Zeros are straight ahead at the scene's scale."""
    half_width = math.atan(max(camera.cx, camera.width - camera.cx) / camera.fx)
    half_height = math.atan(max(camera.cy, camera.height - camera.cy) / camera.fy)
    bearing = VIEW_MARGIN * half_width * outputs[..., 0].tanh()
    dip = VIEW_MARGIN * half_height * outputs[..., 1].tanh()
    distance = FARTHEST * (outputs[..., 2] - math.log(FARTHEST - 1)).sigmoid()
    direction = torch.stack([bearing.sin() * dip.cos(), dip.sin(), bearing.cos() * dip.cos()], dim=-1)
    return distance[..., None] * direction
