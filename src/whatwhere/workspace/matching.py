"""Which thing a glimpse shows, and which things are one."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from whatwhere.workspace.glimpses import Glimpse
from whatwhere.workspace.thing import MOVED_ODDS, Thing

GATE = 7.0  # Squared deviations.
LARGEST_GROWTH = 1.0  # In log size, from a part to the whole that holds it.
COLOUR_DOUBT = 30.0  # Grey levels between the mean colours of one object's nearest sides.
SAME_NAME, OTHER_NAME, PRESENCE = -2.0, 3.0, -0.3  # Added to the squared deviations; the last for each nat.
SAME_PLACE = 0.75  # Of the larger radius, between the centres of two things that are one.


def nearest(glimpse: Glimpse, things: Sequence[Thing]) -> Thing | None:
    thing = min(things, key=lambda each: _cost(each, glimpse), default=None)
    return thing if thing is not None and _cost(thing, glimpse) < GATE else None


def match(glimpses: Mapping[Glimpse, Sequence[Thing]], things: Sequence[Thing]) -> dict[Glimpse, Thing]:
    """One to one. Each glimpse comes with the things whose middles it covers, since they may be its parts."""
    rows = list(glimpses)
    costs = np.reshape([[_cost(thing, each) for thing in things] for each in rows], (len(rows), len(things)))
    for row, held in enumerate(glimpses.values()):
        if len(held) > 1 or (held and held[0].place.growth(rows[row]) < LARGEST_GROWTH):
            column = things.index(max(held, key=strength))
            costs[row, column] = min(costs[row, column], 0.8 * GATE)
    pairs = zip(*linear_sum_assignment(costs.clip(max=GATE)), strict=True)
    return {rows[row]: things[column] for row, column in pairs if costs[row, column] < GATE}


def share_a_place(first: Thing, second: Thing) -> bool:
    named, other = sorted((first, second), key=lambda thing: thing.name is None)
    gap = np.linalg.norm(first.place.centre - second.place.centre)
    if named.name is None:
        return bool(gap < SAME_PLACE * max(first.place.radius, second.place.radius))
    T_world_box, size = named.box(None)
    if other.name is not None:
        return bool(gap < SAME_PLACE * min(size.min(), other.box(None)[1].min()))
    outside = np.abs((other.place.centre - T_world_box[:3, 3]) @ T_world_box[:3, :3]) - size / 2
    return bool(outside.max() < SAME_PLACE / 3 * other.place.radius)


def strength(thing: Thing) -> tuple[bool, bool, int, float, int]:
    """Of two things in one place, the stronger stays. Of two with names, that is the one seen last."""
    named = thing.name is not None
    return thing.is_mapped, named, named * thing.last_seen, thing.presence, len(thing.glimpses)


def _cost(thing: Thing, glimpse: Glimpse) -> float:
    cost = thing.place.misfit(glimpse) + PRESENCE * min(thing.presence, 3.0)
    if thing.name is None or glimpse.odds <= 0:
        colours = np.array([each.colour for each in thing.glimpses])
        return cost + float(np.square(colours - glimpse.colour).mean(axis=1).min()) / COLOUR_DOUBT**2
    if any(each.name in thing.probabilities for each in glimpse.sightings if each.odds > 0):
        return cost + SAME_NAME
    return np.inf if thing.is_settled and glimpse.odds > MOVED_ODDS else cost + OTHER_NAME
