"""Objects cut out and scaled to one size, and the small network that reads a code and a yaw from them."""

import math

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor, nn

from whatwhere.discovery.fast.unet import Layer

SIDE = 24
FRAMING = 4.6  # A portrait's side, in standard deviations of the mask along its longer axis.
HARMONICS = 4  # Enough for a box, which looks the same four times in a turn.
CODE_GAIN = 3.0  # Starts codes far enough apart for matching to tell them from each other.


def portrait(image: UInt8[np.ndarray, "h w 3"], mask: Bool[np.ndarray, "h w"]) -> UInt8[np.ndarray, "side side 4"]:
    """The object's colours on black, and its mask, centred and scaled by its moments."""
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    area = max(moments["m00"], 1)
    zoom = FRAMING * math.sqrt(max(moments["mu20"], moments["mu02"]) / area + 1) / (2 * SIDE)
    x, y = (moments[name] / area - zoom * (SIDE - 0.5) for name in ("m10", "m01"))
    cut = cv2.copyTo(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), mask.view(np.uint8))
    affine = np.array([[zoom, 0, x], [0, zoom, y]])
    doubled = cv2.warpAffine(cut, affine, (2 * SIDE, 2 * SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(doubled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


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
