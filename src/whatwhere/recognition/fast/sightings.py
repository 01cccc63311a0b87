"""What one look says of one target: many proposals are fitted roughly, and the few that predict it best finely."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.column import Column
from whatwhere.recognition.fast.fitting import COARSE, FINE, MIDDLE, Fit, Stage, fit
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.targets import Target
from whatwhere.recognition.fast.verifier import known_odds

SAME_POSE = math.radians(10)
SCRAP_PIXELS, SCRAP_AGREEMENT, SCRAP_NATS = 500, 0.6, 3.0
UNLIKE = 0.66  # The cosine below which a target is seldom known, and gets a third of the effort.
MOST_FINENESS = 3.0  # Surfels across a pixel.
HOPELESS_ODDS = -9.0  # Few fits this poor come right.
CAST_SCALE = 0.02  # Radians of colour that light commonly adds. The tail is heavy, for light that has changed.
VEIL_SCALE, VEIL_WEIGHT = 0.04, 0.15
CAST_WEIGHT, BRIGHTNESS_WEIGHT, SHADING_WEIGHT, STRANGE_SIDE_WEIGHT = 0.12, 0.15, 0.3, 0.5
INDEPENDENT_PIXELS = 30.0  # What a look's pixels are worth when the surface is exact. Their errors are related.
ROUGH_INDEPENDENT_PIXELS = 12.0  # When it comes from photographs.


class Effort(NamedTuple):
    """How many poses each stage takes on, and how far behind the best one they may be."""

    counts: tuple[int, int, int] = (14, 6, 4)
    margins: tuple[float, float, float] = (0.3, 1.2, 0.6)
    """In cosine, then in nats a pixel."""
    last_stage: Stage = FINE


QUICK = Effort()
BROAD = Effort((24, 10, 5))  # For a large library, which has more lookalikes.
LARGE_LIBRARY = 20
THOROUGH = Effort((64, 32, 10), (0.45, 2.0, 1.0), FINE._replace(steps=12))  # A goal is seen once, and in no hurry.


@dataclass(frozen=True, eq=False)
class Sighting:
    """One column's account of a target."""

    name: str
    column: Column
    fit: Fit
    merit: float
    """The log likelihood a pixel, less the cost of unusual light. It ranks sightings of one patch."""
    is_scrap: bool
    """Whether the frame's border leaves too few pixels or marks of it, which a piece of almost anything would fit."""

    @classmethod
    def fitted(cls, name: str, column: Column, T_camera_surface: Pose, target: Target, stage: Stage) -> "Sighting":
        """From a first guess."""
        patch = target.patch(stage.side)
        across = min(stage.surfels_across, MOST_FINENESS * math.sqrt(patch.camera.width * patch.camera.height))
        result = fit(column.surface, T_camera_surface, patch, stage._replace(surfels_across=across))
        seen, T = result.comparison, result.T_camera_surface
        cost = CAST_WEIGHT * math.log1p((seen.cast / (CAST_SCALE + column.usual.cast)) ** 2)
        cost += BRIGHTNESS_WEIGHT * math.log1p((math.log(seen.brightness) / 0.4) ** 2) + SHADING_WEIGHT * seen.shading
        cost += VEIL_WEIGHT * math.log1p((seen.veil / VEIL_SCALE) ** 2)
        cost += STRANGE_SIDE_WEIGHT * (1 - column.surface.familiarity(unit(-T[None, :3, 3] @ T[:3, :3]))[0])
        unmarked = max(seen.texture_agreement, seen.edge_agreement) < SCRAP_AGREEMENT
        return cls(name, column, result, seen.gain - cost, target.cut_off and (seen.area < SCRAP_PIXELS or unmarked))

    @property
    def pose(self) -> Pose:
        """`T_camera_surface`."""
        return self.fit.T_camera_surface

    def nats_behind(self, other: "Sighting") -> float:
        """How much less likely it is than another sighting of the same patch."""
        worth = (
            INDEPENDENT_PIXELS
            if self.column.surface.is_exact and other.column.surface.is_exact
            else ROUGH_INDEPENDENT_PIXELS
        )
        return worth * (other.merit - self.merit)

    @cached_property
    def odds(self) -> float:
        """The log odds that the target is this object, rather than one that was never taught."""
        return known_odds(self.fit.comparison, self.column.usual) - SCRAP_NATS * self.is_scrap

    def refined(self, target: Target, stage: Stage) -> "Sighting":
        """Fitted further."""
        return self.fitted(self.name, self.column, self.pose, target, stage)

    def agrees(self, other: "Sighting") -> bool:
        """Whether both have the same object at much the same turn."""
        return self.name == other.name and self.is_near(other.pose)

    def is_near(self, T_camera_surface: Pose) -> bool:
        """Whether a pose has much the same turn."""
        return bool(np.vdot(self.pose[:3, :3], T_camera_surface[:3, :3]) > 1 + 2 * math.cos(SAME_POSE))


def sight(index: TemplateIndex, target: Target, effort: Effort = QUICK) -> list[Sighting]:
    """The best distinct accounts of a target, the best first."""
    proposals = index.propose(target, effort.counts[0], effort.margins[0])
    if max(proposal.likeness for proposal in proposals) < UNLIKE:
        effort = effort._replace(counts=(effort.counts[0] // 3, effort.counts[1] // 3, effort.counts[2] // 3))
        del proposals[effort.counts[0] :]
    sightings = [Sighting.fitted(name, index.columns[name], T, target, COARSE) for name, T, _ in proposals]
    for stage, count, margin in zip((MIDDLE, effort.last_stage), effort.counts[1:], effort.margins[1:], strict=True):
        sightings = leading(sightings, count, margin)
        hopeless = all(sighting.odds < HOPELESS_ODDS for sighting in sightings[:2])
        sightings = [sighting.refined(target, stage) for sighting in sightings[: 1 + count // 6 if hopeless else count]]
    return leading(sightings, len(sightings), math.inf)


def leading(sightings: Sequence[Sighting], count: int, margin: float) -> list[Sighting]:
    """The best distinct ones. The best of each object comes before any object's third."""
    ranked = sorted(sightings, key=lambda sighting: -sighting.merit)
    distinct: list[Sighting] = []
    for sighting in ranked:
        if sighting.merit >= ranked[0].merit - margin and not any(map(sighting.agrees, distinct)):
            distinct.append(sighting)
    names = [sighting.name for sighting in distinct]
    order = sorted(range(len(names)), key=lambda i: names[:i].count(names[i]) >= max(2, count // 2))
    return [distinct[i] for i in sorted(order[:count])]
