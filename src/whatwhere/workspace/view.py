"""One look, and all that is known of its pixels before any is put down to a thing."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.recognition.fast.targets import Target
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.workspace.ground import Ground, Relief
from whatwhere.workspace.keyframes import NEAR, Keyframe

Mask = Bool[np.ndarray, "h w"]  # At the keyframe's size.

LEAST_PIXELS = 12
FLAT, TALL = 0.04, 0.5  # The solidity of a mark on the support, and of a tall object.
STRANGE = 0.2  # Share of an object's pixels, at the least, with colours that are not the support's.
ON_SUPPORT = 0.15  # The least footing of an unknown object.
COVERED = 0.5  # Share of a mask.
MOST_BLOTS = 4


@dataclass(frozen=True, eq=False)
class View:
    retina: Retina
    key: Keyframe
    segmentation: Segmentation
    """Of the keyframe."""
    ground: Ground
    relief: Relief | None
    usual_range: float
    is_fresh: bool
    """Whether the finder may see something that it has not seen in the last looks."""

    @cached_property
    def segments(self) -> list[Mask]:
        """Discovery's objects."""
        masks = (self.segmentation.masks == each.id for each in self.segmentation.objects)
        return [mask for mask in masks if mask.sum() >= LEAST_PIXELS]

    def blots(self, taken: Mask) -> list[Mask]:
        """Patches of strange colours on the support, the largest first. They need no object of a familiar kind."""
        if self._strange is None:
            return []
        strange, over_support = self._strange
        clean = cv2.morphologyEx((strange & over_support & ~taken).view(np.uint8), cv2.MORPH_OPEN, NEAR)
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(clean)
        areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
        return [numbers == number for number in np.argsort(-areas)[:MOST_BLOTS] if areas[number] > 3 * LEAST_PIXELS]

    def solidity(self, mask: Mask) -> float | None:
        return None if self.relief is None else self.relief.solidity(mask)

    def strangeness(self, mask: Mask, *, over_support: bool = False) -> float | None:
        """The share of its pixels, or of those that look towards the support, with colours that are not its."""
        if self._strange is None or not (mask := mask & self._strange[1] if over_support else mask).any():
            return None
        return float(self._strange[0][mask].mean())

    def is_discovered(self, mask: Mask) -> bool:
        return bool((self.segmentation.masks[mask] > 0).mean() > COVERED)

    def may_be_object(self, mask: Mask) -> bool:
        """Whatever discovery sees; else what is no speck, mark on the support, or something beyond it."""
        if mask.sum() < LEAST_PIXELS:
            return False
        solidity, strangeness = self.solidity(mask), self.strangeness(mask)
        if strangeness is None:
            stands_out = solidity is None or solidity > FLAT
        else:
            stands_out = strangeness > STRANGE or (solidity or 0.0) > TALL
        return self.is_discovered(mask) or (stands_out and self.footing(mask) > ON_SUPPORT)

    def footing(self, mask: Mask) -> float:
        """The chance that the support reaches as far as its foot."""
        if (plane := self.ground.plane) is None or (height := plane.heights(self.key.position)) <= 0:
            return 1.0
        rays = self.key.all_rays[mask]
        if (descents := -(rays @ plane.normal)).max(initial=0) <= 0:
            return 0.0
        foot = self.key.position + rays[descents.argmax()] * height / descents.max()
        whole = not (mask[[0, -1]].any() or mask[:, [0, -1]].any())  # The foot of one that is cut off may be nearer.
        feet = np.linspace(foot, self.key.position - height * plane.normal, 8)[: 1 if whole else 3]
        return float(self.ground.chances(feet, self.usual_range).max())

    def mask_of(self, target: Target) -> Mask:
        return self._unfixated(target.mask, target.outlined)

    def disc(self, fixation: Fixation) -> Mask:
        """About where the object of a fixation is."""
        return self._unfixated(cv2.circle(np.zeros((16, 16), np.uint8), (8, 8), 5, (1,), cv2.FILLED), fixation)

    def _unfixated(self, picture: np.ndarray, fixation: Fixation) -> Mask:
        camera = self.key.camera
        warp = fixation.to_pixels(camera, len(picture))
        return np.asarray(cv2.warpPerspective(picture, warp, (camera.width, camera.height)) > 0.5)

    @cached_property
    def _strange(self) -> tuple[Mask, Mask] | None:
        return self.ground.strange(self.key, self.usual_range)
