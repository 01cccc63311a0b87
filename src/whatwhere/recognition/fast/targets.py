"""A target is something in a frame that has been outlined and fixated, ready for the columns to judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from jaxtyping import Float32

from whatwhere.recognition.fast.networks import CROP, GREY
from whatwhere.recognition.fast.patches import Patch
from whatwhere.recognition.fast.search import Candidate, fixation_at
from whatwhere.recognition.fast.shared import shared
from whatwhere.recognition.fast.silhouettes import moments, refixated
from whatwhere.recognition.fixation import Fixation, Retina

NETWORK_CHANNELS = [0, 1, 2, 4]  # Of a cut: colour, and where the frame reaches.
WELL_CENTRED = 0.12  # An outline this near to a fixation's centre and size is not taken again.
CLOSE_SHARE = 0.15  # Of the frame's middle, which an object that overflows the frame must cover.
CLOSE_SALIENCE = 0.0


@dataclass(frozen=True, eq=False)
class Target:
    """`mask` is the probability that a pixel of the fixation `outlined` shows it."""

    retina: Retina
    outlined: Fixation
    mask: Float32[np.ndarray, "s s"]
    fixation: Fixation
    """Centred on its whole silhouette, as templates are."""
    salience: float
    cut_off: bool
    """Whether it reaches the frame's border."""
    close: Fixation | None = None
    """The frame's middle, if the object overflows the frame, so that its silhouette says little."""
    _patches: dict[int, Patch] = field(default_factory=dict)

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

    def contains(self, fixation: Fixation) -> bool:
        """Whether a fixation is on this target, or on a part of it."""
        return fixation.spread < 1.4 * self.fixation.spread and self.fixation.offset(fixation) < 0.55


def frame_middle(retina: Retina) -> Fixation:
    """The largest fixation that the frame fills."""
    camera = retina.camera
    ray = np.array([(camera.width / 2 - camera.cx) / camera.fx, (camera.height / 2 - camera.cy) / camera.fy, 1.0])
    return Fixation.toward(ray, min(camera.width / camera.fx, camera.height / camera.fy) / 2)


def masked_target(retina: Retina) -> Target:
    """What the caller's mask marks."""
    mask = retina.level(1)[..., 3]
    sums = cv2.moments(np.ascontiguousarray(mask), binaryImage=True)
    area = sums["m00"]
    radius = max(((sums["mu20"] + sums["mu02"]) / area) ** 0.5, 1.0)
    rough = fixation_at(retina.camera, sums["m10"] / area + 0.5, sums["m01"] / area + 0.5, 1.5 * radius)
    cut = retina.cut(rough, 2 * CROP)
    visible = np.ascontiguousarray(cut[..., 3] * cut[..., 4])
    shape = moments(visible)
    cut_off = bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())
    close = frame_middle(retina) if cut_off and area > CLOSE_SHARE * min(mask.shape) ** 2 else None
    return Target(retina, rough, visible, rough if shape is None else refixated(rough, shape), 0.0, cut_off, close)


def outlined_targets(retina: Retina, candidates: Sequence[Candidate]) -> list[Target]:
    """In the candidates' order. An object that overflows the frame comes first or last, as it explains them or not."""
    middle = frame_middle(retina)
    *rough, central = _outline(retina, [*candidates, Candidate(middle, CLOSE_SALIENCE)])
    targets = [target for target in rough if target is not None]
    again = [i for i, target in enumerate(targets) if not _is_centred(target)]
    if again:
        better = _outline(retina, [Candidate(targets[i].fixation, targets[i].salience) for i in again])
        for i, target in zip(again, better, strict=True):
            targets[i] = target or targets[i]
    if central is None:
        return targets
    if not (central.cut_off and central.mask.mean() > CLOSE_SHARE):
        return targets or [central]
    first = not targets or central.contains(targets[0].fixation) or targets[0].contains(central.fixation)
    close = Target(retina, middle, central.mask, central.fixation, central.salience, True, middle)
    return [close, *targets] if first else [*targets, close]


def _is_centred(target: Target) -> bool:
    shrink = target.fixation.spread / target.outlined.spread
    return target.outlined.offset(target.fixation) < WELL_CENTRED and abs(shrink - 1) < 1.5 * WELL_CENTRED


def _outline(retina: Retina, candidates: Sequence[Candidate]) -> list[Target | None]:
    cuts = retina.cuts([candidate.fixation for candidate in candidates], CROP)
    targets: list[Target | None] = []
    for (fixation, salience), cut, (visible, whole) in zip(
        candidates, cuts, shared().outline(cuts[..., NETWORK_CHANNELS]), strict=True
    ):
        # Faint doubts far from the object would otherwise swell its radius.
        shape = moments(((whole - 0.2) / 0.6).clip(0, 1))
        inner = cv2.erode(np.ascontiguousarray(cut[..., 4]), np.ones((3, 3), np.uint8), borderValue=(0,))
        rim = visible * (cut[..., 4] - inner) > 0.5
        found = shape and Target(retina, fixation, visible, refixated(fixation, shape), salience, bool(rim.sum() > 1))
        targets.append(found)
    return targets
