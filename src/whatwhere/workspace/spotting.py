"""The join: discovery says where to look and what to ignore, the finder backs it up, and the columns judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.scanning import SETTLED_ODDS, Finding, reconsidered
from whatwhere.recognition.fast.search import search
from whatwhere.recognition.fast.sightings import BROAD, LARGE_LIBRARY, Effort, sight
from whatwhere.recognition.fast.splatting import COVERAGE
from whatwhere.recognition.fast.targets import masked_target, outlined_targets
from whatwhere.recognition.fixation import Fixation
from whatwhere.workspace.glimpses import PLAUSIBLE_ODDS, SAME_MASK, Glimpse, overlap
from whatwhere.workspace.keyframes import NEAR
from whatwhere.workspace.view import COVERED, ON_SUPPORT, TALL, Mask, View

SEARCHED, MOST_PLACES, MOST_JUDGED = 16, 12, 8  # Places that the finder gives, that are outlined, and that are judged.
MOST_HUNCHES = 2  # Places that only the finder suggests, on which the columns may fail in one look.
EFFORT = Effort((12, 5, 3))
LARGEST_UNKNOWN = 0.3  # Share of the frame.
BRIDGE = np.ones((21, 21), np.uint8)  # The widest gap between two parts of one object...
RAISED = 0.6  # ...and the share of other views that must deny that the support shows there.


def spot(
    view: View,
    index: TemplateIndex | None,
    expected: Sequence[Fixation],
    taken: Mask,
    is_stranger: Callable[[Glimpse], bool],
) -> list[Glimpse]:
    """A glimpse of each separate thing outside the pixels that are `taken`, the known ones first.

    The columns are spared what `is_stranger`: they have failed on it often enough.
    """
    judged: list[Glimpse] = []
    claimed, hunches, blots = taken.copy(), 0, view.blots(taken)
    for glimpse in _candidates(view, expected, blots, taken):
        target = glimpse.look.target
        if len(judged) == MOST_JUDGED or not _is_free(view, glimpse.mask, claimed):
            continue
        if any(overlap(glimpse.mask, other.mask) > SAME_MASK for other in judged):
            continue
        hunch = not view.is_discovered(glimpse.mask) and not any(map(target.contains, expected))
        spared = is_stranger(glimpse) or (hunch and hunches >= MOST_HUNCHES)
        judged.append(glimpse if index is None or spared else _judged(glimpse, index))
        hunches += hunch and judged[-1].odds < 0
        if judged[-1].odds > SETTLED_ODDS:
            claimed |= _silhouette(judged[-1])
    kept = [g for g in judged if g.odds > 0 or (g.mask.mean() < LARGEST_UNKNOWN and g.footing > ON_SUPPORT)]
    return _with_regions(view, _separate(kept, taken), blots, taken)


def _candidates(view: View, expected: Sequence[Fixation], blots: Sequence[Mask], taken: Mask) -> list[Glimpse]:
    """The outliner's, the most promising first. Where it takes in a neighbour or loses a part, discovery's follow."""
    own = [masked_target(view.retina, mask) for mask in view.segments if _is_free(view, mask, taken)]
    suggested = [target.fixation for target in own] + [masked_target(view.retina, mask).fixation for mask in blots]
    places = list(expected)
    for place in suggested + (search(view.retina, None, SEARCHED) if view.is_fresh else []):
        if len(places) < MOST_PLACES and not any(_alike(place, other) for other in places):
            places += [place] * _is_free(view, view.disc(place), taken)
    outlined = [Glimpse.of(view, target) for target in (outlined_targets(view.retina, places) if places else [])]
    # The outliner often takes the table for an object that fills the frame.
    outlined = [g for g in outlined if g.look.target.close is None or g.agreement > COVERED or (g.solidity or 0) > TALL]
    spare = [Glimpse.of(view, target) for target in own]
    spare = [replace(g, agreement=max((overlap(g.mask, other.mask) for other in outlined), default=0.0)) for g in spare]
    return sorted(outlined, key=_promise, reverse=True) + spare


def _judged(glimpse: Glimpse, index: TemplateIndex) -> Glimpse:
    target, effort = glimpse.look.target, BROAD if len(index.columns) >= LARGE_LIBRARY else EFFORT
    finding = reconsidered(Finding(target, sight(index, target, effort)), index, effort)
    return replace(glimpse, look=replace(glimpse.look, target=finding.target), sightings=finding.sightings)


def _separate(glimpses: list[Glimpse], taken: Mask) -> list[Glimpse]:
    """Of several accounts of one place, a known object's; else the most promising."""
    kept, claimed = [], taken.copy()
    for glimpse in sorted(glimpses, key=lambda each: (-max(each.odds, PLAUSIBLE_ODDS), -_promise(each))):
        if claimed[glimpse.mask].mean() < COVERED:
            kept.append(glimpse)
            claimed |= _silhouette(glimpse) if glimpse.odds > 0 else glimpse.mask
    return kept


def _with_regions(view: View, glimpses: list[Glimpse], blots: Sequence[Mask], taken: Mask) -> list[Glimpse]:
    known = np.logical_or.reduce([taken, *(each.mask for each in glimpses if each.odds > 0)])
    others = [mask for mask in (*view.segments, *blots) if known[mask].mean() < COVERED]
    seen = np.logical_or.reduce([np.zeros_like(taken), *others])
    pieces = [each for each in glimpses if each.odds <= 0 and seen[each.mask].mean() > COVERED]
    unknown = np.logical_or.reduce([seen & ~known, *(each.mask for each in pieces)]).view(np.uint8)
    if view.relief is not None:  # A dark or plain part may be missing between two others.
        unknown |= (cv2.morphologyEx(unknown, cv2.MORPH_CLOSE, BRIDGE) > 0) & (view.relief.raised > RAISED) & ~known
    count, numbers = cv2.connectedComponents(cv2.morphologyEx(unknown, cv2.MORPH_CLOSE, NEAR))
    regions = [numbers == number for number in range(count)]
    return [replace(g, region=regions[np.bincount(numbers[g.mask]).argmax()]) if g in pieces else g for g in glimpses]


def _promise(glimpse: Glimpse) -> float:
    """A crisp outline that discovery agrees with and that holds little of the support, and a whole before its parts."""
    mask, own = glimpse.look.target.mask, 1.0
    if glimpse.strangeness is not None:
        own = max(glimpse.strangeness, min((glimpse.solidity or 0) / TALL, 1)) ** 2
    crispness = np.square(mask).sum() / (mask.sum() + 1e-6)
    return float(4 * crispness + (glimpse.agreement + np.log(own * glimpse.mask.sum() + 1)) / 4)


def _silhouette(glimpse: Glimpse) -> Mask:
    """All of the object that has been fitted to it."""
    best = glimpse.sightings[0]
    return best.column.surface.drawn(best.pose, glimpse.key.camera)[..., COVERAGE] > 0.5


def _is_free(view: View, mask: Mask, taken: Mask) -> bool:
    return view.may_be_object(mask) and bool(taken[mask].mean() < COVERED)


def _alike(first: Fixation, second: Fixation) -> bool:
    return second.offset(first) < 0.3 and abs(np.log(first.spread / second.spread)) < 0.35
