"""The expected free energy of views, from what each hypothesis imagines there."""

import math
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.special import entr

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, turn_between, unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.hypotheses import Hypothesis
from whatwhere.recognition.fast.imagining import are_twins, difference, imagined
from whatwhere.recognition.fast.track import Track
from whatwhere.recognition.framing import half_view, in_view

RIVALS = 4
WORTH_IMAGINING = 0.05  # The probability of a known object below which it does not matter which.
LEAST_WEIGHT = 1e-4
TEMPERING = 0.5  # Planning takes unlikely hypotheses more seriously than the belief does.
TELLING_ERROR = 0.03  # The root mean square difference of two views that a look would half tell apart.
TELLING_OFFSET = 0.02  # Likewise in radians, between where two hypotheses put the object.
CLEAR_PIXELS = 40.0  # Across an object that is seen well.
CURIOSITY = 0.01  # Nats for a new side, when nothing is in doubt.
PREFERENCE = 0.1  # Nats a radian from the goal. Doubt about the object outweighs it.


class Foresight:
    """What a track expects from looks to come."""

    def __init__(self, track: Track, camera: Camera) -> None:
        self._track, self.camera = track, camera
        self._rivals = [h for h, weight in zip(track.hypotheses, track.weights, strict=True) if weight > LEAST_WEIGHT]

    @cached_property
    def classes(self) -> list[tuple[Hypothesis, float]]:
        """Hypotheses that some view could tell apart, each with the weight of all its symmetric twins."""
        classes: list[tuple[Hypothesis, float]] = []
        for hypothesis, weight in zip(self._rivals, self._track.weights, strict=False):
            twin = next((i for i, (other, _) in enumerate(classes) if are_twins(hypothesis, other)), None)
            if twin is None:
                classes.append((hypothesis, weight))
            else:
                classes[twin] = classes[twin][0], classes[twin][1] + weight
        return classes

    def expected_free_energy(self, T_world_camera: Float[np.ndarray, "n 4 4"], goal: Pose | None) -> np.ndarray:
        """Minus the information on identity and pose that each view should bring, plus its distance from the goal."""
        track, camera = self._track, self.camera
        offsets = track.place - T_world_camera[:, :3, 3]
        gazes, distances = unit(offsets), np.maximum(np.linalg.norm(offsets, axis=1), 1e-9)
        nearness = (gazes @ np.array([look.gaze for look in track.looks]).T).max(axis=1)
        novelty = 1 - np.exp(-(1 - nearness.clip(max=1)) / 0.25)
        spread = track.best.column.surface.radius / distances
        clarity = np.minimum(half_view(camera) / spread, 1) * np.tanh(2 * spread * camera.fx / CLEAR_PIXELS)
        clarity *= (gazes * T_world_camera[:, :3, 2]).sum(axis=1) > math.cos(math.atan(half_view(camera)))
        clarity *= track.best.column.surface.familiarity(-gazes @ track.best.T_world_surface[:3, :3])

        # An object that only looks like the known one may be nearer or farther, and so out of the next frame.
        in_frame = in_view(track.ray, T_world_camera, camera) @ track.depth_weights if len(track.looks) == 1 else 1.0
        doubt = entr(track.known) + entr(1 - track.known)
        gain = novelty * (doubt * in_frame + CURIOSITY) * np.sqrt(self._shown(gazes))
        if track.known > WORTH_IMAGINING:
            gain += track.known * np.sqrt(novelty) * self._telling(T_world_camera, gazes, distances)
        if goal is None:
            return -clarity * gain
        shifts = np.linalg.norm(T_world_camera[:, :3, 3] - goal[:3, 3], axis=1) / distances
        return PREFERENCE * (turn_between(T_world_camera, goal) + shifts) - clarity * gain

    def _shown(self, gazes: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        """The share of the object's surface that faces each view, doubled."""
        best = self._track.best
        areas = best.column.surface.levels[-1].areas[:, ::4]
        facing = np.einsum("nc,cm->nm", -gazes @ best.T_world_surface[:3, :3], areas).clip(0)
        return 2 * facing.sum(axis=1) / np.linalg.norm(areas, axis=0).sum()

    def _telling(self, views: Float[np.ndarray, "n 4 4"], gazes: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """The mutual information of the hypothesis and the view, by the pairwise estimate of a mixture's entropy."""
        classes = self.classes[:RIVALS]
        if len(classes) < 2:
            return np.zeros(len(views))
        weights = np.array([weight for _, weight in classes]) ** TEMPERING
        weights /= weights.sum()
        facing = look_at(np.zeros_like(gazes), gazes)
        images = np.array([imagined(hypothesis, facing) for hypothesis, _ in classes])
        centres = np.array([hypothesis.T_world_surface[:3, 3] for hypothesis, _ in classes])
        parallax = np.linalg.norm(np.cross((centres[:, None] - centres)[:, :, None], gazes), axis=-1) / distances
        separation = (difference(images[:, None], images) / TELLING_ERROR) ** 2 + (parallax / TELLING_OFFSET) ** 2
        return -weights @ np.log(np.einsum("j,ijn->in", weights, 1 / (1 + separation)))
