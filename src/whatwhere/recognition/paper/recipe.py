"""The published training settings, and those that the paper leaves to us."""

import math
from dataclasses import dataclass

from whatwhere.errors import WhatwhereError


@dataclass(frozen=True)
class PaperRecipe:
    """A cortical column network as published."""

    views: int = 14_000
    """The most views of the object, and of things that are not it."""
    cpu_rendering_share: float = 0.15
    """Of the time budget, the most that making those views may take."""
    gpu_rendering_share: float = 0.3
    """Larger, because a GPU learns few views by heart."""
    cpu_batch: int = 8
    """Pairs of views in a step."""
    gpu_batch: int = 64
    learning_rate: float = 5e-4
    decay_share: float = 0.3
    """The rate falls to zero over this last share of training."""
    tolerance: float = 40.0
    """On the squared error of an image, summed over its 3x64x64 values."""
    identity_tolerance: float = 0.01
    """On the binary cross-entropy, in nats."""
    reconstruction_multiplier: float = 80.0
    """At the start. So are the next two."""
    prediction_multiplier: float = 100.0
    identity_multiplier: float = 100.0
    identity_scale: float = 30.0
    """Multiplies the cross-entropy, which is one number against an image's 12,288."""
    transition_weight: float = 50.0
    prior_weight: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value < math.inf:
                raise WhatwhereError(f"The paper recipe's {name} must be positive and finite, not {value}.")
