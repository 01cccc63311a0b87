"""The belief about one attended object: a weighted set of hypotheses, each tested on the same looks."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.special import expit, softmax

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.hypotheses import Hypothesis, Look
from whatwhere.recognition.fast.imagining import are_twins
from whatwhere.recognition.fast.sightings import SAME_POSE, Sighting
from whatwhere.recognition.framing import in_view

MOST_LOOKS = 4
SAME_VIEW = math.radians(10)  # A look this near to a remembered one replaces it, since their errors are the same.
MOST_HYPOTHESES = 5
FRESH_HYPOTHESES = 3
FORGOTTEN_NATS = 25.0
LOYAL_NATS = 15.0  # A twin that fits better by more is told apart by some faint mark.
CHANGED_ODDS = 3.0
MISS_ODDS = -3.5  # That a look's search misses a known object altogether, and so finds only poor fits.
ABSENT_NATS = 4.0  # Against a place that a look covered without showing the object.
SIZE_DOUBT = 0.6  # The deviation of the log size of an unknown object that looks like a known one.
DEPTHS = np.geomspace(1 / 6, 6, 60)  # Times the believed range, where an object of unknown size may be.


class Track:
    """Never changed: another look gives another track."""

    def __init__(self, hypotheses: Sequence[Hypothesis], found: dict[Look, list[Sighting]]) -> None:
        """The first hypothesis stays the best against a symmetric twin, so that the pose does not flip."""
        first = hypotheses[0]
        costs = np.array([hypothesis.nats_behind(first) for hypothesis in hypotheses])
        order = np.argsort(costs, kind="stable").tolist()
        if order[0] and costs[order[0]] > -LOYAL_NATS and are_twins(first, hypotheses[order[0]]):
            order.sort(key=bool)
        kept: list[int] = []
        for i in order:
            if costs[i] < costs.min() + FORGOTTEN_NATS and not any(_same(hypotheses[i], hypotheses[j]) for j in kept):
                kept.append(i)
        kept = kept[:MOST_HYPOTHESES]
        self.hypotheses = [hypotheses[i] for i in kept]
        self.weights: Float[np.ndarray, "n"] = softmax(-costs[kept].clip(min=costs[kept[0]]))
        """If the object is known."""
        self.best, self._found, self.looks = self.hypotheses[0], found, list(found)
        self.depth_weights = softmax(-0.5 * (np.log(DEPTHS) / SIZE_DOUBT) ** 2)
        """Of the points of `ray`, if the object is not the one believed."""
        self._absences = 0

    @classmethod
    def begun(cls, look: Look, sightings: Sequence[Sighting]) -> "Track":
        """From one look."""
        return cls([Hypothesis(each.name, each.column, {look: each}) for each in sightings], {look: list(sightings)})

    def continued(self, look: Look, sightings: Sequence[Sighting]) -> "Track":
        """Old hypotheses are tested on the new look, and what the new look suggests is tested on the old ones."""
        nearest = max(self.looks, key=lambda old: old.gaze @ look.gaze)
        replaces = len(self.looks) >= MOST_LOOKS or nearest.gaze @ look.gaze > math.cos(SAME_VIEW)
        kept = [old for old in self.looks if not (replaces and old is nearest)]
        found = {old: list(self._found[old]) for old in kept} | {look: list(sightings)}
        stranger = max(self.best.odds, sightings[0].odds) < MISS_ODDS  # Then it hardly matters which fits best.
        hypotheses = [hypothesis.extended(look, found) for hypothesis in self.hypotheses[: 2 if stranger else None]]
        hypotheses = [hypothesis.without(nearest) for hypothesis in hypotheses] if replaces else hypotheses
        for sighting in sightings[: 1 if stranger else FRESH_HYPOTHESES]:
            if not any(hypothesis.sightings[look] is sighting for hypothesis in hypotheses):
                hypothesis = Hypothesis(sighting.name, sighting.column, {look: sighting})
                for old in kept:
                    hypothesis = hypothesis.extended(old, found)
                hypotheses.append(hypothesis)
        joined = Track(hypotheses, found)
        # Where both the old looks and the new are sure, but not of one thing, the object was turned or swapped.
        disagree = min(sighting.odds for sighting in (joined.best.sightings[each] for each in (*kept[-1:], look))) < 0
        changed = disagree and min(self.best.odds, sightings[0].odds) > CHANGED_ODDS
        return Track.begun(look, sightings) if changed else joined

    def missed(self, T_world_camera: Pose, camera: Camera) -> "Track":
        """After a look that did not show the object: it is not at those places that the look covered."""
        track = Track(self.hypotheses, self._found)
        covered = in_view(np.vstack([self.ray, self.best.T_world_surface[:3, 3]]), T_world_camera[None], camera)[0]
        weights = self.depth_weights * np.where(covered[:-1], math.exp(-ABSENT_NATS), 1.0)
        track.depth_weights, track._absences = weights / weights.sum(), self._absences + int(covered[-1])
        return track

    @cached_property
    def ray(self) -> Float[np.ndarray, "depths 3"]:
        """Points along the last look's gaze, at `DEPTHS` times the believed range."""
        eye = self.looks[-1].T_world_camera[:3, 3]
        return eye + np.linalg.norm(self.best.T_world_surface[:3, 3] - eye) * DEPTHS[:, None] * self.looks[-1].gaze

    @cached_property
    def probabilities(self) -> dict[str | None, float]:
        """Of the names that have a hypothesis, and of None."""
        odds = np.array([hypothesis.odds for hypothesis in self.hypotheses]) - ABSENT_NATS * self._absences
        odds = odds.clip(min=MISS_ODDS * len(self.looks))
        result: dict[str | None, float] = {None: float(self.weights @ expit(-odds))}
        for hypothesis, share in zip(self.hypotheses, self.weights * expit(odds), strict=True):
            result[hypothesis.name] = result.get(hypothesis.name, 0.0) + float(share)
        return result

    @property
    def known(self) -> float:
        """The probability that the object is in the library."""
        return 1 - self.probabilities[None]

    @cached_property
    def place(self) -> Float[np.ndarray, "3"]:
        """The object's centre in the world. For an unknown one it is where the gazes meet, once there are two."""
        believed = self.best.T_world_surface[:3, 3]
        if self.known > 0.5:
            return believed
        if len(self.looks) == 1:
            return self.ray[np.searchsorted(self.depth_weights.cumsum(), 0.5)]
        across = np.array([np.eye(3) - np.outer(look.gaze, look.gaze) for look in self.looks])
        eyes = np.array([look.T_world_camera[:3, 3] for look in self.looks])
        pull = 1e-3
        return np.linalg.solve(
            across.sum(axis=0) + pull * np.eye(3), np.einsum("nij,nj->i", across, eyes) + pull * believed
        )

    def miss(self, look: Look) -> float:
        """How far a look's target is from being this object. Below 1 it may be."""
        last = self.looks[-1]
        eye = last.T_world_camera[:3, 3]
        ranges = np.linalg.norm(self.place - eye) * DEPTHS
        if self.known > 0.5:
            ranges = ranges[np.abs(np.log(DEPTHS)) < 0.35]
        rays = eye + ranges[:, None] * last.gaze - look.T_world_camera[:3, 3]
        along = np.maximum(rays @ look.gaze, 1e-9)
        aside = np.linalg.norm(rays - along[:, None] * look.gaze, axis=1)
        was, now = ranges * last.target.fixation.spread, along * look.target.fixation.spread
        # A long object's silhouette may be several times smaller from its end.
        return float((aside / np.maximum(was, now) + np.abs(np.log(now / was)) / 3).min())


def _same(a: Hypothesis, b: Hypothesis) -> bool:
    return a.name == b.name and bool(turn_between(a.T_world_surface, b.T_world_surface) < SAME_POSE)
