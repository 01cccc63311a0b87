"""A glimpse is one thing in one look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from whatwhere.recognition.fast.hypotheses import Look
from whatwhere.recognition.fast.sightings import Sighting
from whatwhere.recognition.fast.targets import Target, masked_target
from whatwhere.workspace.keyframes import Keyframe
from whatwhere.workspace.view import Mask, View

SAME_MASK = 0.8  # An intersection over union.
PLAUSIBLE_ODDS = -1.0  # From which a column's account of a glimpse is followed up.


@dataclass(frozen=True, eq=False)
class Glimpse:
    look: Look
    key: Keyframe
    mask: Mask
    agreement: float
    """The overlap of its outline with one of discovery's masks."""
    solidity: float | None
    strangeness: float | None
    footing: float
    distance: float | None
    """From the camera, by discovery's depth."""
    sightings: Sequence[Sighting] = ()
    """The columns' accounts of it, the best first."""
    region: Mask | None = None
    """If it is unknown: all that is seen joined to it. Glimpses of one region share the very array."""

    @classmethod
    def of(cls, view: View, target: Target) -> "Glimpse":
        mask, depth, distance = view.mask_of(target), view.segmentation.depth, None
        if depth is not None and mask.any():
            distance = float(np.median(depth[mask]) / target.fixation.R_camera_virtual[2, 2])
        agreement = max((overlap(mask, segment) for segment in view.segments), default=0.0)
        look = Look(target, view.key.T_world_camera)
        return cls(
            look, view.key, mask, agreement, view.solidity(mask), view.strangeness(mask), view.footing(mask), distance
        )

    @property
    def odds(self) -> float:
        """That it is a known object."""
        return self.sightings[0].odds if self.sightings else -np.inf

    @property
    def eye(self) -> Float[np.ndarray, "3"]:
        return self.key.position

    @cached_property
    def colour(self) -> Float[np.ndarray, "3"]:
        return np.asarray(self.key.image[self.mask].mean(axis=0))


def joined(parts: Sequence[Glimpse]) -> Glimpse:
    """Glimpses of one object's parts in one look, and whatever else their region holds."""
    largest = max(parts, key=lambda each: each.mask.sum())
    mask = np.logical_or.reduce([each.mask if each.region is None else each.region for each in parts])
    if mask.sum() < largest.mask.sum() / SAME_MASK:
        return largest
    target = masked_target(largest.look.target.retina, mask)
    return replace(largest, look=replace(largest.look, target=target), mask=mask)


def overlap(first: Mask, second: Mask) -> float:
    """The intersection over the union."""
    return float(np.count_nonzero(first & second) / (np.count_nonzero(first | second) or 1))
