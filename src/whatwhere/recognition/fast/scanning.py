"""Go through a frame's targets, and let the columns account for each."""

from collections.abc import Sequence
from typing import NamedTuple

from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.search import Candidate, search
from whatwhere.recognition.fast.sightings import Effort, Sighting, sight
from whatwhere.recognition.fast.targets import Target, masked_target, outlined_targets
from whatwhere.recognition.fixation import Retina

MOST_TARGETS = 8
LEAST_SALIENCE = -3.0  # Of any but the first.
SETTLED_ODDS = 2.0  # A target explained this well is not looked at again, nor are its parts.


class Finding(NamedTuple):
    """A target and its sightings, the best first."""

    target: Target
    sightings: list[Sighting]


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
        rivals = [
            old for old in findings if old.target.contains(target.fixation) or target.contains(old.target.fixation)
        ]
        if all(_prefers(new, rival) for rival in rivals):
            findings = [old for old in findings if not any(old is rival for rival in rivals)] + [new]
    return findings


def _settles(finding: Finding, target: Target) -> bool:
    old = finding.target
    if not old.contains(target.fixation):
        return False
    repeats = old.close is None and target.close is None and old.fixation.offset(target.fixation) < 0.08
    repeats = repeats and 0.9 < old.fixation.spread / target.fixation.spread < 1.11
    return repeats or finding.sightings[0].odds > SETTLED_ODDS


def _prefers(new: Finding, old: Finding) -> bool:
    """Of two accounts of one place, the likelier; but a part must be known to displace an unknown whole."""
    odds = new.sightings[0].odds
    is_part = new.target.fixation.spread < 0.6 * old.target.fixation.spread
    return odds > max(old.sightings[0].odds, SETTLED_ODDS if is_part else -float("inf"))
