"""A hypothesis is one object at one place in the world, with its sighting in every look that is remembered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.alignment import moved
from whatwhere.recognition.fast.column import Column
from whatwhere.recognition.fast.fitting import COARSE, FINE, MIDDLE
from whatwhere.recognition.fast.sightings import Sighting
from whatwhere.recognition.fast.targets import Target

INFORMATION_SHARE = 0.2  # Of what a look's pixels would say of a pose, if their errors were unrelated.
# The least error of one look's pose, camera included: in radians, and across and along the ray as shares of range.
EXACT_ERRORS = (math.radians(2), 0.012, 0.015)
ROUGH_ERRORS = (math.radians(8), 0.025, 0.04)
TAIL = 4.0
ODDS_RANGE = (-12.0, 7.0)  # Of one look. A poor fit may be an occlusion, and a good one a lookalike.
NEAR_ENOUGH = 0.1  # A predicted silhouette this near to the outline is fitted from where it is.


@dataclass(frozen=True, eq=False)
class Look:
    """The attended target in one image."""

    target: Target
    T_world_camera: Pose

    @cached_property
    def T_camera_world(self) -> Pose:
        """The inverse."""
        return np.linalg.inv(self.T_world_camera)

    @property
    def gaze(self) -> Float[np.ndarray, "3"]:
        """The direction of the target, in the world."""
        return self.T_world_camera[:3, :3] @ self.target.fixation.R_camera_virtual[:, 2]


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Each look keeps its own best pose. How well those agree with the camera's motion is part of the evidence."""

    name: str
    column: Column
    sightings: Mapping[Look, Sighting]

    @property
    def T_world_surface(self) -> Pose:
        """From all looks."""
        return self._fusion[0]

    @property
    def covariance(self) -> Float[np.ndarray, "6 6"]:
        """Of a turn about the object's centre and a shift, in the world."""
        return self._fusion[1]

    def nats_behind(self, other: "Hypothesis") -> float:
        """How much less likely it is than another hypothesis of the same looks."""
        unseen = sum(sighting.nats_behind(other.sightings[look]) for look, sighting in self.sightings.items())
        return unseen + self._fusion[2] - other._fusion[2]

    @cached_property
    def odds(self) -> float:
        """The log odds of this object against one that was never taught."""
        return sum(float(np.clip(sighting.odds, *ODDS_RANGE)) for sighting in self.sightings.values())

    def extended(self, look: Look, found: Mapping[Look, list[Sighting]]) -> "Hypothesis":
        """With a sighting in another look, near where it predicts one. One that was `found` there is not redone."""
        T = look.T_camera_world @ self.T_world_surface
        sighting = next((each for each in found[look] if each.name == self.name and each.is_near(T)), None)
        if sighting is None:
            start = _aimed(self.column, T, look.target)
            sighting = Sighting.fitted(self.name, self.column, start, look.target, MIDDLE if start is T else COARSE)
            sighting = sighting.refined(look.target, FINE)
            found[look].append(sighting)
        return Hypothesis(self.name, self.column, {**self.sightings, look: sighting})

    def without(self, look: Look) -> "Hypothesis":
        """Forget a look."""
        return Hypothesis(
            self.name, self.column, {key: each for key, each in self.sightings.items() if key is not look}
        )

    @cached_property
    def _fusion(self) -> tuple[Pose, np.ndarray, float]:
        """The mean pose, its covariance, and the nats that the looks' disagreement costs."""
        poses = [look.T_world_camera @ sighting.pose for look, sighting in self.sightings.items()]
        covariances = np.array([self._covariance(look, sighting) for look, sighting in self.sightings.items()])
        if len(poses) == 1:
            return poses[0], covariances[0], 0.0
        base, precisions = poses[-1], np.linalg.inv(covariances)
        offsets = np.array([[*cv2.Rodrigues(T[:3, :3] @ base[:3, :3].T)[0].ravel(), *(T - base)[:3, 3]] for T in poses])
        weights = np.ones(len(poses))
        for _ in range(3):
            weighted = precisions * weights[:, None, None]
            covariance = np.linalg.inv(weighted.sum(axis=0))
            mean = covariance @ np.einsum("nij,nj->i", weighted, offsets)
            misfits = np.einsum("ni,nij,nj->n", offsets - mean, precisions, offsets - mean)
            weights = (TAIL + 6) / (TAIL + 6 + misfits)
        return moved(base, mean), covariance, float((TAIL + 6) / 2 * np.log1p(misfits / TAIL).sum())

    def _covariance(self, look: Look, sighting: Sighting) -> Float[np.ndarray, "6 6"]:
        turn, across, along = EXACT_ERRORS if self.column.surface.is_exact else ROUGH_ERRORS
        distance, ray = float(np.linalg.norm(sighting.pose[:3, 3])), unit(sighting.pose[:3, 3])
        vague = np.diag([1.0] * 3 + [distance**-2] * 3)
        covariance = np.linalg.inv(INFORMATION_SHARE * sighting.fit.information + vague)
        covariance[:3, :3] += turn**2 * np.eye(3)
        covariance[3:, 3:] += distance**2 * (across**2 * np.eye(3) + along**2 * np.outer(ray, ray))
        to_world = np.kron(np.eye(2), look.T_world_camera[:3, :3])
        return to_world @ covariance @ to_world.T


def _aimed(column: Column, T_camera_surface: Pose, target: Target) -> Pose:
    """The same turn, moved onto the target if it would miss it. The move is charged when the looks are fused."""
    predicted = None if target.cut_off else column.surface.fixation(T_camera_surface)
    if predicted is None:
        return T_camera_surface
    seen, scale = target.fixation, predicted.spread / target.fixation.spread
    if seen.offset(predicted) < NEAR_ENOUGH and abs(scale - 1) < NEAR_ENOUGH:
        return T_camera_surface
    T = T_camera_surface.copy()
    distance = float(np.linalg.norm(T[:3, 3]))
    T[:3, 3] += distance * (scale * seen.R_camera_virtual[:, 2] - predicted.R_camera_virtual[:, 2])
    return T
