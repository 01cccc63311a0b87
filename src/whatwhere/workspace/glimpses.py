"""The join: discovery says where to look and what to ignore, the finder backs it up, and the columns judge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.fast.hypotheses import Look
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.scanning import SETTLED_ODDS, Finding, reconsidered
from whatwhere.recognition.fast.search import search
from whatwhere.recognition.fast.sightings import BROAD, LARGE_LIBRARY, Effort, Sighting, sight
from whatwhere.recognition.fast.splatting import COVERAGE
from whatwhere.recognition.fast.targets import Target, masked_target, outlined_targets
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.workspace.ground import Ground, Relief
from whatwhere.workspace.keyframes import Keyframe

Mask = Bool[np.ndarray, "h w"]  # At the keyframe's size.

SEARCHED, MOST_PLACES, MOST_JUDGED = 16, 12, 8  # Places that the finder gives, that are outlined, and that are judged.
MOST_HUNCHES = 2  # Places that only the finder suggests, on which the columns may fail in one look.
EFFORT = Effort((12, 5, 3))
LEAST_PIXELS = 12
FLAT, TALL = 0.04, 0.5  # The solidity of a mark on the support, and of a tall object.
LARGEST_UNKNOWN = 0.3  # Share of the frame.
ON_SUPPORT = 0.15  # The least chance that the support reaches as far as its foot.
SAME_MASK, LIKE_MASK = 0.8, 0.5  # Intersections over union.
COVERED = 0.5  # Share of a mask.
STRANGE = 0.2
MOST_BLOTS = 4
SQUARE = np.ones((3, 3), np.uint8)
BRIDGE, RAISED = np.ones((21, 21), np.uint8), 0.6
PLAUSIBLE_ODDS = -1.0


@dataclass(frozen=True, eq=False)
class View:
    """One look, and all that is known of its pixels."""

    retina: Retina
    key: Keyframe
    segmentation: Segmentation | None
    """Of the keyframe."""
    ground: Ground
    relief: Relief | None
    usual_range: float
    is_fresh: bool
    """Whether the finder may see something that it has not seen in the last looks."""

    @cached_property
    def strange(self) -> tuple[Mask, Mask] | None:
        return self.ground.strange(self.key)

    def strangeness(self, mask: Mask) -> float | None:
        """The share of its pixels with colours that are not the support's."""
        return None if self.strange is None or not mask.any() else float(self.strange[0][mask].mean())

    def blots(self, taken: Mask) -> list[Mask]:
        """Patches of such colours on the support, the largest first. They need no object of a familiar kind."""
        if self.strange is None:
            return []
        clean = cv2.morphologyEx((self.strange[0] & self.strange[1] & ~taken).view(np.uint8), cv2.MORPH_OPEN, SQUARE)
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(clean)
        areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
        return [numbers == number for number in np.argsort(-areas)[:MOST_BLOTS] if areas[number] > 3 * LEAST_PIXELS]

    def mask_of(self, target: Target) -> Mask:
        camera = self.key.camera
        warp = target.outlined.to_pixels(camera, len(target.mask))
        return np.asarray(cv2.warpPerspective(target.mask, warp, (camera.width, camera.height)) > 0.5)

    def may_be_object(self, mask: Mask) -> bool:
        """Not a speck, a mark on the support, or something far beyond it."""
        if mask.sum() < LEAST_PIXELS:
            return False
        solidity = None if self.relief is None else self.relief.solidity(mask)
        strangeness = self.strangeness(mask)
        if strangeness is None:
            stands_out = solidity is None or solidity > FLAT
        else:
            stands_out = strangeness > STRANGE or (solidity or 0.0) > TALL
        return self.is_discovered(mask) or (stands_out and self.is_on_support(mask))

    def is_on_support(self, mask: Mask) -> bool:
        if (plane := self.ground.plane) is None or (height := plane.heights(self.key.position)) <= 0:
            return True
        rays = self.key.all_rays[mask]
        if (descents := -(rays @ plane.normal)).max() <= 0:
            return False
        # The foot of one that is cut off may be nearer.
        foot = self.key.position + rays[descents.argmax()] * height / descents.max()
        whole = not (mask[[0, -1]].any() or mask[:, [0, -1]].any())
        feet = np.linspace(foot, self.key.position - height * plane.normal, 8)[: 1 if whole else 3]
        return bool(self.ground.chances(feet, self.usual_range).max() > ON_SUPPORT)

    def is_discovered(self, mask: Mask) -> bool:
        """Views from high above show no parallax on a low object, but discovery may see it."""
        return self.segmentation is not None and bool((self.segmentation.masks[mask] > 0).mean() > COVERED)


@dataclass(frozen=True, eq=False)
class Glimpse:
    """One thing in one look."""

    look: Look
    key: Keyframe
    mask: Mask
    sightings: Sequence[Sighting]
    """The columns' accounts of it, the best first."""
    agreement: float
    """The overlap of its outline with one of discovery's masks."""
    solidity: float | None
    strangeness: float | None
    distance: float | None
    """From the camera, by discovery's depth."""
    region: Mask | None = None
    """If it is unknown: all that discovery sees joined to it. Glimpses of one region share the very array."""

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


def silhouette(sighting: Sighting, camera: Camera) -> Mask:
    """All of the object that a sighting has fitted."""
    return sighting.column.surface.drawn(sighting.pose, camera)[..., COVERAGE] > 0.5


def find_glimpses(
    view: View,
    index: TemplateIndex | None,
    expected: Sequence[Fixation],
    taken: Mask,
    is_stranger: Callable[[Glimpse], bool],
) -> list[Glimpse]:
    """One for each separate thing outside the pixels that are `taken`, the known ones first.

    The columns are spared what `is_stranger`: they have failed on it often enough.
    """
    found = view.segmentation
    segments = [] if found is None else [found.masks == each.id for each in found.objects]
    segments = [mask for mask in segments if mask.sum() >= LEAST_PIXELS]
    own = [masked_target(view.retina, mask) for mask in segments if _is_free(view, mask, taken)]
    places, blots = list(expected), view.blots(taken)
    searched = search(view.retina, None, SEARCHED) if view.is_fresh else []
    for place in (
        *(target.fixation for target in (*own, *(masked_target(view.retina, mask) for mask in blots))),
        *searched,
    ):
        if len(places) < MOST_PLACES and not any(_alike(place, other) for other in places):
            places += [place] * _is_free(view, disc(place, view.key.camera), taken)
    outlined = outlined_targets(view.retina, places) if places else []

    candidates = [_glimpse(view, target, segments) for target in outlined]
    candidates = [each for each in candidates if each.look.target.close is None or _may_fill_the_frame(each, index)]
    candidates.sort(key=lambda each: -_promise(each))
    # Where the outliner takes in a neighbour or loses a part, discovery's own mask gets its turn.
    spare = (_glimpse(view, target, segments) for target in own)
    candidates += [
        replace(each, agreement=max((_iou(each.mask, other.mask) for other in candidates), default=0.0))
        for each in spare
    ]
    judged: list[Glimpse] = []
    claimed, hunches = taken.copy(), 0
    for candidate in candidates:
        repeats = any(_iou(candidate.mask, other.mask) > SAME_MASK for other in judged)
        if len(judged) == MOST_JUDGED or repeats or not _is_free(view, candidate.mask, claimed):
            continue
        hunch = not view.is_discovered(candidate.mask) and not any(map(candidate.look.target.contains, expected))
        spared = is_stranger(candidate) or (hunch and hunches >= MOST_HUNCHES)
        judged.append(glimpse := candidate if index is None or spared else _judged(candidate, index))
        hunches += hunch and glimpse.odds < 0
        if glimpse.odds > SETTLED_ODDS:
            claimed |= silhouette(glimpse.sightings[0], view.key.camera)
    judged = [
        each
        for each in judged
        if each.odds > 0 or (each.mask.mean() < LARGEST_UNKNOWN and view.is_on_support(each.mask))
    ]
    segments = [mask for mask in segments if view.may_be_object(mask)] + blots
    return _with_regions(_separate(judged, taken, view.key.camera), segments, taken, view)


def _glimpse(view: View, target: Target, segments: Sequence[Mask]) -> Glimpse:
    mask, distance = view.mask_of(target), None
    agreement = max((_iou(mask, segment) for segment in segments), default=0.0)
    if view.segmentation is not None and view.segmentation.depth is not None and mask.any():
        distance = float(np.median(view.segmentation.depth[mask]) / target.fixation.R_camera_virtual[2, 2])
    solidity = None if view.relief is None else view.relief.solidity(mask)
    return Glimpse(
        Look(target, view.key.T_world_camera), view.key, mask, (), agreement, solidity, view.strangeness(mask), distance
    )


def _may_fill_the_frame(glimpse: Glimpse, index: TemplateIndex | None) -> bool:
    """The outliner often takes the table for such an object."""
    return index is not None and (glimpse.agreement > LIKE_MASK or (glimpse.solidity or 0) > TALL)


def _judged(glimpse: Glimpse, index: TemplateIndex) -> Glimpse:
    target, effort = glimpse.look.target, BROAD if len(index.columns) >= LARGE_LIBRARY else EFFORT
    finding = reconsidered(Finding(target, sight(index, target, effort)), index, effort)
    return replace(glimpse, look=replace(glimpse.look, target=finding.target), sightings=finding.sightings)


def _separate(glimpses: list[Glimpse], taken: Mask, camera: Camera) -> list[Glimpse]:
    """Of several accounts of one place, a known object's; else the most promising."""
    kept, claimed = [], taken.copy()
    for glimpse in sorted(glimpses, key=lambda each: (-max(each.odds, PLAUSIBLE_ODDS), -_promise(each))):
        if claimed[glimpse.mask].mean() < COVERED:
            kept.append(glimpse)
            claimed |= silhouette(glimpse.sightings[0], camera) if glimpse.odds > 0 else glimpse.mask
    return kept


def _with_regions(glimpses: list[Glimpse], segments: Sequence[Mask], taken: Mask, view: View) -> list[Glimpse]:
    known = np.logical_or.reduce([taken, *(each.mask for each in glimpses if each.odds > 0)])
    discovered = np.logical_or.reduce(
        [np.zeros_like(taken), *(mask for mask in segments if known[mask].mean() < COVERED)]
    )
    pieces = [each for each in glimpses if each.odds <= 0 and discovered[each.mask].mean() > COVERED]
    unknown = np.logical_or.reduce([discovered & ~known, *(each.mask for each in pieces)]).view(np.uint8)
    if (
        view.relief is not None
    ):  # A dark or plain part may be missing between two others, where no view shows the support.
        unknown |= cv2.morphologyEx(unknown, cv2.MORPH_CLOSE, BRIDGE) & (view.relief.raised > RAISED) & ~known
    count, numbers = cv2.connectedComponents(cv2.morphologyEx(unknown, cv2.MORPH_CLOSE, SQUARE))
    regions = [numbers == number for number in range(count)]
    return [
        replace(each, region=regions[np.bincount(numbers[each.mask]).argmax()]) if each in pieces else each
        for each in glimpses
    ]


def _promise(glimpse: Glimpse) -> float:
    """A crisp outline that discovery agrees with, and a whole before its parts."""
    mask = glimpse.look.target.mask
    crispness = np.square(mask).sum() / (mask.sum() + 1e-6)
    return float(glimpse.agreement / 4 + 4 * crispness + 0.25 * np.log(glimpse.mask.sum() * _stands_out(glimpse) + 1))


def _stands_out(glimpse: Glimpse) -> float:
    """Roughly, the share of its pixels that are not the support's."""
    return 1.0 if glimpse.strangeness is None else max(glimpse.strangeness, min((glimpse.solidity or 0) / TALL, 1)) ** 2


def _is_free(view: View, mask: Mask, taken: Mask) -> bool:
    return view.may_be_object(mask) and bool(taken[mask].mean() < COVERED)


def disc(fixation: Fixation, camera: Camera) -> Mask:
    """About where the object of a fixation is."""
    disc = np.zeros((16, 16), np.uint8)
    cv2.circle(disc, (8, 8), 5, (1,), cv2.FILLED)
    return np.asarray(cv2.warpPerspective(disc, fixation.to_pixels(camera, 16), (camera.width, camera.height)) > 0)


def _alike(first: Fixation, second: Fixation) -> bool:
    return second.offset(first) < 0.3 and abs(np.log(first.spread / second.spread)) < 0.35


def _iou(first: Mask, second: Mask) -> float:
    return float(np.count_nonzero(first & second) / (np.count_nonzero(first | second) or 1))
