"""Go through a frame's targets, and let the columns account for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whatwhere.recognition.fast.fitting import FINE
from whatwhere.recognition.fast.lighting import MASK
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.search import Candidate, search
from whatwhere.recognition.fast.sightings import Effort, Sighting, sight
from whatwhere.recognition.fast.splatting import COVERAGE
from whatwhere.recognition.fast.targets import Target, masked_target, outlined_targets
from whatwhere.recognition.fixation import Retina

MOST_TARGETS = 8
LEAST_SALIENCE = -3.0  # Of any but the first.
PART_SHARE, PART_ODDS = 0.55, 3.0
SETTLED_ODDS = 2.0  # A target explained this well is not looked at again, nor are its parts.


class Finding(NamedTuple):
    """A target and its sightings, the best first."""

    target: Target
    sightings: list[Sighting]

    @property
    def odds(self) -> float:
        """That it is known."""
        return self.sightings[0].odds

    def includes(self, other: Target) -> bool:
        """Whether another target is this one or a part of it, by its outline or by the object fitted to it."""
        own, patch = self.target.fixation, self.target.patch(FINE.side)
        if other.fixation.spread > 1.4 * own.spread and self.target.close is None:
            return False
        x, y, z = other.fixation.R_camera_virtual[:, 2]
        column, row = int(patch.camera.fx * x / z + patch.camera.cx), int(patch.camera.fy * y / z + patch.camera.cy)
        around = np.s_[max(row - 1, 0) : max(row + 2, 0), max(column - 1, 0) : max(column + 2, 0)]
        cover = self.sightings[0].fit.drawing[..., COVERAGE] if self.odds > SETTLED_ODDS else patch.pixels[..., MASK]
        return own.offset(other.fixation) < 0.3 or cover[around].max(initial=0) > 0.5


def scan(index: TemplateIndex, retina: Retina, expected: Sequence[Candidate], effort: Effort) -> list[Finding]:
    """One finding for each separate thing. A caller's mask is the only target."""
    if retina.masked:
        target = masked_target(retina)
        return [Finding(target, sight(index, target, effort))]
    found = search(retina, index.prototypes, MOST_TARGETS)
    candidates = [*expected, *found[:1], *(each for each in found[1:] if each.salience > LEAST_SALIENCE)]
    findings: list[Finding] = []
    for target in outlined_targets(retina, candidates):
        if any(_settles(finding, target) for finding in findings):
            continue
        new = Finding(target, sight(index, target, effort))
        rivals = [old for old in findings if old.includes(target) or new.includes(old.target)]
        if all(_prefers(new, rival) for rival in rivals):
            findings = [old for old in findings if not any(old is rival for rival in rivals)] + [new]
    return findings


def _settles(finding: Finding, target: Target) -> bool:
    old = finding.target
    repeats = old.close is target.close and old.fixation.offset(target.fixation) < 0.08
    repeats = repeats and 0.9 < old.fixation.spread / target.fixation.spread < 1.11
    return repeats or (finding.odds > SETTLED_ODDS and finding.includes(target))


def _prefers(new: Finding, old: Finding) -> bool:
    """Of two accounts of one place, the likelier. But a part displaces a whole only if it alone is surely known."""
    small, large = sorted((new, old), key=lambda finding: finding.target.patch(FINE.side).solid_angle)
    if small.target.patch(FINE.side).solid_angle > PART_SHARE * large.target.patch(FINE.side).solid_angle:
        return new.odds > old.odds
    return new is (small if small.odds > PART_ODDS and large.odds < 0 else large)
