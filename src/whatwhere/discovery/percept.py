"""What either recipe's networks make of single images."""

from dataclasses import dataclass

from jaxtyping import Bool, Float
from torch import Tensor


@dataclass(frozen=True)
class Percept:
    """Objects and depth in a batch of images, each in its own camera's frame."""

    masks: Float[Tensor, "b 1+k h w"]
    """Each pixel's probability of being background (first) or each object."""
    depth: Float[Tensor, "b h w"]
    """Z-depth, in the units of the training poses."""
    codes: Float[Tensor, "b k c"]
    positions: Float[Tensor, "b k 3"]
    log_yaw: Float[Tensor, "b k bins"]
    """Log probability of yaw `2 pi bin / bins`, anticlockwise seen from above, from the camera's heading."""
    present: Bool[Tensor, "b k"]
    """False where a slot only pads the batch; such a slot has an empty mask."""
