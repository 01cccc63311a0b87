"""Discovery cuts objects of a new kind in pieces. Two objects show a gap from many sides; the parts of one do not."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import cv2
import numpy as np

from whatwhere.geometry.viewpoints import unit
from whatwhere.workspace.glimpses import Glimpse, joined
from whatwhere.workspace.thing import Thing

NEW_SIDE = math.radians(20)
SIDES = 3  # More from which two things were joined than twice those that showed a gap, for them to be one.


@dataclass
class _Record:
    gazes: list[np.ndarray] = field(default_factory=list)
    joined: int = 0
    apart: int = 0


class Pieces:
    """What looks have shown of each pair of unknown things."""

    def __init__(self) -> None:
        self._records: defaultdict[frozenset[Thing], _Record] = defaultdict(_Record)

    def gather(self, glimpses: Sequence[Glimpse], things: Sequence[Thing]) -> dict[Glimpse, list[Thing]]:
        """Join the glimpses of each region, unless it holds things that are apart. Each comes with those it holds."""
        self._records = defaultdict(_Record, {pair: each for pair, each in self._records.items() if pair <= {*things}})
        regions: dict[object, list[Glimpse]] = {}
        for glimpse in glimpses:
            regions.setdefault(glimpse if glimpse.region is None else id(glimpse.region), []).append(glimpse)
        held = {
            key: [] if parts[0].odds > 0 else [thing for thing in things if _holds(parts[0], thing)]
            for key, parts in regions.items()
        }
        owners = {thing: key for key, members in held.items() for thing in members if thing.name is None}
        for first, second in combinations(owners, 2):
            self._note(first, second, glimpses[0].eye, together=owners[first] == owners[second])
        gathered: dict[Glimpse, list[Thing]] = {}
        for key, parts in regions.items():
            members = held[key]
            if any(thing.name for thing in members) or any(self._apart(*pair) for pair in combinations(members, 2)):
                gathered |= {each: [] for each in parts}
            else:
                gathered[joined(parts)] = members
        return gathered

    def are_one(self, first: Thing, second: Thing) -> bool:
        record = self._records.get(frozenset((first, second)), _Record())
        return (
            _are_near(first, second) and record.joined >= 2 * record.apart + SIDES and not (first.name or second.name)
        )

    def _apart(self, first: Thing, second: Thing) -> bool:
        record = self._records[frozenset((first, second))]
        return record.apart > record.joined if _are_near(first, second) else first.is_mapped and second.is_mapped

    def _note(self, first: Thing, second: Thing, eye: np.ndarray, *, together: bool) -> None:
        record, gaze = self._records[frozenset((first, second))], unit(first.place.centre - eye)
        end_on = abs(gaze @ unit(first.place.centre - second.place.centre)) > math.cos(2 * NEW_SIDE)
        if not (end_on and together) and all(gaze @ other < math.cos(NEW_SIDE) for other in record.gazes):
            record.gazes.append(gaze)
            record.joined, record.apart = record.joined + together, record.apart + (not together)


def _are_near(first: Thing, second: Thing) -> bool:
    gap = np.linalg.norm(first.place.centre - second.place.centre)
    return bool(gap < 1.4 * (first.place.radius + second.place.radius))


def _holds(glimpse: Glimpse, thing: Thing) -> bool:
    """Whether a glimpse's region covers the middle of a thing."""
    region = glimpse.mask if glimpse.region is None else glimpse.region
    pixel, depth = glimpse.key.project(thing.place.centre)
    if not glimpse.key.sees(pixel):
        return False
    radius = min(round(0.4 * thing.place.radius * glimpse.key.camera.fx / depth), len(region))
    disc = cv2.circle(np.zeros(region.shape, np.uint8), pixel.astype(int).tolist(), radius, (1,), cv2.FILLED)
    return bool(region[disc > 0].mean() > 0.3)
