"""The small network that reads a code and a yaw from an object's portrait."""

import math

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from whatwhere.discovery.fast.cutouts import SIDE
from whatwhere.discovery.fast.layer import Layer

HARMONICS = 4  # Enough for a box, which looks the same four times in a turn.
CODE_GAIN = 3.0  # Starts codes far enough apart for matching to tell them from each other.
SHAPE_DIMENSIONS = 7  # The first of a code. The others are left for colour and pattern.
COLOUR_GAIN = 0.5  # Those others learn two or three times the spread, and would decide every distance.


class PortraitReader(nn.Module):
    """It sees neither an object's place nor its surroundings, so that its code tells what the object is."""

    def __init__(self, code_size: int, yaw_bins: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            Layer(4, 32, kernel=4, stride=2),
            Layer(32, 48, stride=2),
            Layer(48, 64, stride=2),
            nn.Flatten(),
            nn.Linear(64 * (SIDE // 8) ** 2, 128),
            nn.ReLU(),
        )
        self.code = nn.Linear(128, code_size)
        self.yaw = nn.Linear(128, 2 * HARMONICS)
        self.yaw_bins = yaw_bins

    def balance_codes(self) -> None:
        """Give shape as much say as colour. Training would undo it, so this is for a reader that has finished."""
        for weights in self.code.parameters():
            weights.data[SHAPE_DIMENSIONS:] *= COLOUR_GAIN

    def forward(
        self, portraits: UInt8[Tensor, "n side side 4"], bearings: Float[Tensor, " n"]
    ) -> tuple[Float[Tensor, "n c"], Float[Tensor, "n bins"]]:
        """Codes and log probabilities of yaw.

        Looks show yaw only against the line of sight, so that line's bearing, anticlockwise from above, is added.
        """
        features = self.layers(portraits.permute(0, 3, 1, 2) / 128)
        angles = torch.arange(self.yaw_bins, device=bearings.device) * (2 * math.pi / self.yaw_bins) - bearings[:, None]
        phases = angles[..., None] * torch.arange(1, HARMONICS + 1, device=bearings.device)
        waves = torch.cat([phases.cos(), phases.sin()], dim=-1)
        log_yaw = (waves * self.yaw(features).float()[:, None]).sum(-1).log_softmax(-1)
        return CODE_GAIN * self.code(features).float(), log_yaw
