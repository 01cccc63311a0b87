"""The published architecture and training settings."""

import math
from dataclasses import dataclass

from whatwhere.errors import WhatwhereError

FEWEST_CHANNELS = 8  # Thinner layers are no faster on vector hardware.


@dataclass(frozen=True)
class PaperRecipe:
    """OPPLE as published. The defaults need a GPU; on a CPU, lower `width` and `batch`."""

    width: float = 1.0
    """Multiplies the channels of every layer."""
    pixels: int = 128 * 128
    """Images are shrunk to about this many pixels."""
    batch: int = 24
    """Triplets of frames in a step."""
    slots: int = 3
    """Objects in an image."""
    learning_rate: float = 3e-4

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise WhatwhereError(f"The paper recipe's {name} must be positive and finite, not {value}.")
        if self.batch < 2:
            raise WhatwhereError("The paper recipe's batch must be at least 2: its contrast term compares scenes.")

    def channels(self, *published: int) -> tuple[int, ...]:
        """The published channel counts at this width."""
        return tuple(max(round(count * self.width), FEWEST_CHANNELS) for count in published)
