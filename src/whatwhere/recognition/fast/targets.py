"""A target is something in a frame that has been outlined and fixated, ready for the columns to judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float32

from whatwhere.recognition.fast.networks import CROP, GREY
from whatwhere.recognition.fast.patches import Patch
from whatwhere.recognition.fast.search import fixation_at
from whatwhere.recognition.fast.shared import shared
from whatwhere.recognition.fast.silhouettes import moments, refixated
from whatwhere.recognition.fixation import BLENDED, Fixation, Retina

NETWORK_CHANNELS = [0, 1, 2, 4]  # Of a cut: colour, and where the frame reaches.
WELL_CENTRED = 0.12  # An outline this near to a fixation's centre and size is not taken again.
CRISP = 0.8  # The mean probability of an outline's own pixels.
CLOSE_SHARE = 0.15  # Of the frame's middle, which an object that overflows the frame must cover.


@dataclass(frozen=True, eq=False)
class Target:
    """`mask` is the probability that a pixel of the fixation `outlined` shows it."""

    retina: Retina
    outlined: Fixation
    mask: Float32[np.ndarray, "s s"]
    fixation: Fixation
    """Centred on its whole silhouette, as templates are."""
    cut_off: bool
    """Whether it reaches the frame's border."""
    close: Fixation | None = None
    """The frame's middle, if the object overflows the frame, so that its silhouette says little."""
    suggested: Fixation | None = None
    """Where the finder put the object, if the outline disagrees. It may have taken in a neighbour."""
    _patches: dict[int, Patch] = field(default_factory=dict)

    @property
    def is_crisp(self) -> bool:
        """Whether the outliner is confident. Where there is no one object, it draws a haze."""
        return bool(np.square(self.mask).sum() > CRISP * self.mask.sum())

    def patch(self, side: int) -> Patch:
        """The same one for every fit of this size, so that their likelihoods compare."""
        if side not in self._patches:
            self._patches[side] = Patch.around(self.retina, self.outlined, self.mask, side)
        return self._patches[side]

    def crops(self, fixations: Sequence[Fixation]) -> Float32[np.ndarray, "n s s 4"]:
        """For the shared networks. A caller's mask takes the background away."""
        cuts = self.retina.cuts(fixations, CROP)
        if self.retina.masked:
            cuts[..., :3] = GREY + (cuts[..., :3] - GREY) * cuts[..., 3:4]
        return cuts[..., NETWORK_CHANNELS]

    def is_like(self, fixation: Fixation, tolerance: float = WELL_CENTRED) -> bool:
        """Whether a fixation has about the same centre and size as this target's."""
        growth = fixation.spread / self.fixation.spread
        return self.fixation.offset(fixation) < tolerance and abs(growth - 1) < 1.5 * tolerance

    def contains(self, fixation: Fixation) -> bool:
        """Whether a fixation is on this target, or on a part of it."""
        return fixation.spread < 1.4 * self.fixation.spread and self.fixation.offset(fixation) < 0.55


def frame_middle(retina: Retina) -> Fixation:
    """The largest fixation that the frame fills."""
    camera = retina.camera
    ray = np.array([(camera.width / 2 - camera.cx) / camera.fx, (camera.height / 2 - camera.cy) / camera.fy, 1.0])
    return Fixation.toward(ray, min(camera.width / camera.fx, camera.height / camera.fy) / 2)


def masked_target(retina: Retina, mask: Bool[np.ndarray, "h w"] | None = None) -> Target:
    """What a mask of the whole frame marks, at any size. By default it is the caller's."""
    marked = np.ascontiguousarray(retina.level(1)[..., 3] > 0 if mask is None else mask, np.uint8)
    camera = retina.camera.resized(marked.shape[1], marked.shape[0])
    sums = cv2.moments(marked, binaryImage=True)
    area = sums["m00"]
    radius = max(((sums["mu20"] + sums["mu02"]) / area) ** 0.5, 1.0)
    rough = fixation_at(camera, sums["m10"] / area + 0.5, sums["m01"] / area + 0.5, 1.5 * radius)
    visible = cv2.warpPerspective(
        marked.astype(np.float32), rough.to_pixels(camera, 2 * CROP), (2 * CROP,) * 2, flags=BLENDED
    )
    shape = moments(visible)
    cut_off = bool(marked[[0, -1]].any() or marked[:, [0, -1]].any())
    close = frame_middle(retina) if cut_off and area > CLOSE_SHARE * min(marked.shape) ** 2 else None
    return Target(retina, rough, visible, rough if shape is None else refixated(rough, shape), cut_off, close)


def outlined_targets(retina: Retina, fixations: Sequence[Fixation]) -> list[Target]:
    """In the same order. An object that overflows the frame comes first if it explains the first, and else last."""
    middle = frame_middle(retina)
    *rough, central = outline(retina, [*fixations, middle])
    targets = [target for target in rough if target is not None]
    if again := [i for i, target in enumerate(targets) if not target.is_like(target.outlined)]:
        for i, better in zip(again, outline(retina, [targets[i].fixation for i in again]), strict=True):
            first, target = targets[i].outlined, better or targets[i]
            targets[i] = target if target.is_like(first, 1.5 * WELL_CENTRED) else replace(target, suggested=first)
    targets = [target for target in targets if target.is_crisp or target is targets[0]]
    if central is None:
        return targets
    if not (central.cut_off and central.mask.mean() > CLOSE_SHARE):
        return [*targets, central] if central.is_crisp else targets
    explains = not targets or central.contains(targets[0].fixation) or targets[0].contains(central.fixation)
    close = replace(central, close=middle)
    return [close, *targets] if explains else [*targets, close]


def outline(retina: Retina, fixations: Sequence[Fixation]) -> list[Target | None]:
    """Whatever each fixation is on, if anything."""
    cuts = retina.cuts(fixations, CROP)
    targets: list[Target | None] = []
    for fixation, cut, (visible, whole) in zip(
        fixations, cuts, shared().outline(cuts[..., NETWORK_CHANNELS]), strict=True
    ):
        # Faint doubts far from the object would otherwise swell its radius.
        shape = moments(((whole - 0.2) / 0.6).clip(0, 1))
        inner = cv2.erode(np.ascontiguousarray(cut[..., 4]), np.ones((3, 3), np.uint8), borderValue=(0,))
        rim = visible * (cut[..., 4] - inner) > 0.5
        targets.append(shape and Target(retina, fixation, visible, refixated(fixation, shape), bool(rim.sum() > 1)))
    return targets
