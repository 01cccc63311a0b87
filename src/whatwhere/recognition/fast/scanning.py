"""Go through a frame's targets, and let the columns account for each."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.fast.fitting import FINE
from whatwhere.recognition.fast.lighting import MASK
from whatwhere.recognition.fast.networks import CROP
from whatwhere.recognition.fast.plain_ground import figure_on_plain_ground
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.search import search
from whatwhere.recognition.fast.sightings import HOPELESS_ODDS, SCRAP_AGREEMENT, Effort, Sighting, sight
from whatwhere.recognition.fast.splatting import COVERAGE
from whatwhere.recognition.fast.targets import Target, frame_middle, masked_target, outline, outlined_targets
from whatwhere.recognition.fixation import Fixation, Retina

MOST_TARGETS, MOST_PIECES = 8, 3
PIECE_REACH = 0.75  # Of a fixation's half side.
LEAST_DIVISIBLE = 300  # Pixels. Pieces of a smaller figure could not be told from other things.
PART_SHARE, SPECK_SHARE = 0.55, 0.1  # Of a whole's size. Something smaller still is rather an object lying on it.
SURE_ODDS = 4.0
SETTLED_ODDS = 2.0  # A target explained this well is not looked at again, nor are its parts.


class Finding(NamedTuple):
    """A target and its sightings, the best first."""

    target: Target
    sightings: list[Sighting]

    @property
    def odds(self) -> float:
        """That it is known."""
        return self.sightings[0].odds

    @property
    def size(self) -> float:
        """The solid angle of its outline."""
        return self.target.patch(FINE.side).solid_angle + 1e-12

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


def scan(index: TemplateIndex, retina: Retina, expected: Sequence[Fixation], effort: Effort) -> list[Finding]:
    """One finding for each separate thing. A caller's mask is the only target."""
    if retina.masked:
        target = masked_target(retina)
        return [Finding(target, sight(index, target, effort))]
    findings: list[Finding] = []
    figure, targets = figure_on_plain_ground(retina), None
    if figure is not None:
        target = masked_target(retina, figure.mask)
        findings.append(Finding(target, sight(index, target, effort)))
        if figure.alone:
            targets = [] if findings[0].odds > SETTLED_ODDS else _pieces(index, target, figure.mask)
    if targets is None:
        targets = outlined_targets(retina, [*expected, *search(retina, index.prototypes, MOST_TARGETS)])
    for target in targets:
        if any(_settles(finding, target) for finding in findings):
            continue
        new = reconsidered(Finding(target, sight(index, target, effort)), index, effort)
        rivals = [old for old in findings if old.includes(target) or new.includes(old.target)]
        if all(_prefers(new, rival) for rival in rivals):
            findings = [old for old in findings if not any(old is rival for rival in rivals)] + [new]
    if figure is None and all(finding.odds < 0 and finding.target.close is None for finding in findings):
        return _filling_the_frame(index, retina, effort) or findings
    return findings


def _pieces(index: TemplateIndex, figure: Target, mask: Bool[np.ndarray, "h w"]) -> list[Target]:
    """A lone figure that no column explains may be objects that touch, or one with its shadow."""
    if mask.sum() < LEAST_DIVISIBLE:
        return []
    retina, pieces = figure.retina, []
    rays = unit(retina.camera.resized(mask.shape[1], mask.shape[0]).rays().numpy())
    for fixation in search(retina, index.prototypes, MOST_PIECES):
        near = mask & (rays @ fixation.R_camera_virtual[:, 2] > math.cos(math.atan(PIECE_REACH * fixation.spread)))
        if LEAST_DIVISIBLE / 3 < near.sum() < (1 - SPECK_SHARE) * mask.sum():
            pieces.append(replace(masked_target(retina, near), fixation=fixation))
    return pieces


def _filling_the_frame(index: TemplateIndex, retina: Retina, effort: Effort) -> list[Finding]:
    """From very near, the outliner may take a label's logo for the object. Then the fitted object is the outline."""
    middle = frame_middle(retina)
    target = Target(retina, middle, np.ones((CROP, CROP), np.float32), middle, cut_off=True, close=middle)
    best = sight(index, target, effort)[0]
    if best.fit.comparison.texture_agreement < SCRAP_AGREEMENT:
        return []
    drawing = best.column.surface.drawn(middle.T_camera_virtual.T @ best.pose, middle.camera(CROP))
    target = Target(retina, middle, drawing[..., COVERAGE].copy(), middle, cut_off=True, close=middle)
    finding = Finding(target, sight(index, target, effort))
    return [finding] if finding.odds > 0 else []


def reconsidered(finding: Finding, index: TemplateIndex, effort: Effort) -> Finding:
    """Where the fitted object is not what was outlined, the outline may be at fault: fixate the object instead."""
    best, old = finding.sightings[0], finding.target
    if old.close is not None or not HOPELESS_ODDS < finding.odds < SURE_ODDS:
        return finding
    fixation = best.column.surface.fixation(best.pose)
    if fixation is None or old.is_like(fixation) or (target := outline(old.retina, [fixation])[0]) is None:
        return finding
    target = replace(target, fixation=fixation)
    new = Finding(target, sight(index, target, effort))
    return new if new.odds > finding.odds else finding


def _settles(finding: Finding, target: Target) -> bool:
    repeats = finding.target.close is target.close and finding.target.is_like(target.fixation, 0.1)
    return repeats or (finding.odds > SETTLED_ODDS and finding.includes(target))


def _prefers(new: Finding, old: Finding) -> bool:
    """Of two accounts of one place, the likelier. But a part displaces a whole only if it alone is surely known."""
    small, large = sorted((new, old), key=lambda finding: finding.size)
    share = small.size / large.size
    if share > PART_SHARE or (large.odds < 0 and (share < SPECK_SHARE or not large.target.is_crisp)):
        return new.odds > old.odds
    return new is (small if small.odds > SETTLED_ODDS and large.odds < 0 else large)
