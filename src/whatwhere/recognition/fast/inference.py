"""One episode of the fast recipe: attend to the likeliest object, and add up the looks at it."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Belief, Mode, Pose
from whatwhere.recognition.fast.column import Column
from whatwhere.recognition.fast.goal import Goal
from whatwhere.recognition.fast.hypotheses import Look
from whatwhere.recognition.fast.planning import Foresight
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.scanning import Finding, scan
from whatwhere.recognition.fast.sightings import BROAD, LARGE_LIBRARY, QUICK
from whatwhere.recognition.fast.track import Track
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.recognition.framing import half_view, in_view
from whatwhere.recordings.observation import Observation

SURE = 0.98
SURE_OF_NAME, SURE_OF_POSE = 0.995, 0.95  # If the object is known.
NOTHING_THERE = 0.99  # The confidence in "unknown" when a frame shows no object at all.
LEAST_MODE = 0.02
FRAME_SHARE = 0.75  # Of the frame's shorter side, that the object's ball fills in a good view.


class Ensemble:
    """A library's columns, with their templates indexed."""

    moves = 16

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.index = TemplateIndex(columns)

    def begin(self, seed: int = 0) -> "FastInference":
        """Nothing in it is random."""
        return FastInference(self.index)


class FastInference:
    """The `Inference` protocol."""

    _seen: Observation
    _foresight: Foresight

    def __init__(self, index: TemplateIndex) -> None:
        self._index, self._effort = index, BROAD if len(index.columns) >= LARGE_LIBRARY else QUICK
        self._track: Track | None = None
        self._goal: Goal | None = None
        self._goal_pose: Pose | None = None

    def observe(self, observation: Observation) -> Belief:
        """Add one look."""
        assert observation.camera is not None
        assert observation.T_world_camera is not None
        self._seen, pose = observation, observation.T_world_camera
        findings = scan(self._index, Retina(observation), self._expected(observation.camera, pose), self._effort)
        tracks = [Track.begun(Look(finding.target, pose), finding.sightings) for finding in findings]
        if (old := self._track) is not None:
            misses = [old.miss(track.looks[0]) for track in tracks]
            if near := [i for i, miss in enumerate(misses) if miss < 1]:
                at = max((_kinship(old, findings[i]) - misses[i], i) for i in near)[1]
                old = old.continued(tracks.pop(at).looks[0], findings[at].sightings)
            else:
                old = old.missed(pose, observation.camera)
            tracks.insert(0, old)
        if not tracks:
            share = (1 - NOTHING_THERE) / len(self._index.columns)
            probabilities = {name: NOTHING_THERE if name is None else share for name in (*self._index.columns, None)}
            return Belief(None, NOTHING_THERE, probabilities, sure=True)
        self._track = max(tracks, key=self._interest)
        self._foresight = Foresight(self._track, observation.camera)
        self._aim()
        others = [track for track in tracks if track is not self._track and track is not old and track.known > 0.5]
        beliefs = [self._belief(track, Foresight(track, observation.camera)) for track in others]
        return self._belief(self._track, self._foresight, tuple(sorted(beliefs, key=lambda each: -each.confidence)))

    def prefer(self, goal: Observation) -> tuple[str, ...]:
        """Read the goal image."""
        self._goal, self._goal_pose = Goal.read(self._index, goal), None
        if self._goal is None:
            return ()
        self._aim()
        return self._goal.names

    def focus(self) -> tuple[Float[np.ndarray, "3"], float]:
        """With nothing in sight, a point one unit ahead."""
        camera, pose = self._seen.camera, np.asarray(self._seen.T_world_camera)
        if self._track is None or camera is None:
            return pose[:3, 3] + pose[:3, 2], 1.0
        radii = np.hypot(1, 1 / (FRAME_SHARE * half_view(camera)))
        return self._track.place, self._track.best.column.surface.radius * radii

    def goal_pose(self) -> Pose | None:
        """None until the goal's object is attended to."""
        return self._goal_pose

    def expected_free_energy(self, T_world_camera: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n"]:
        """All views are alike while nothing is in sight."""
        if self._track is None:
            return np.zeros(len(T_world_camera))
        return self._foresight.expected_free_energy(T_world_camera, self._goal_pose)

    def imagine(self, T_world_camera: Pose, camera: Camera) -> UInt8[np.ndarray, "h w 3"]:
        """Black for an unknown object."""
        if self._track is None or self._track.known < 0.5:
            return np.zeros((camera.height, camera.width, 3), np.uint8)
        best = self._track.best
        return best.column.surface.pictured(np.linalg.solve(T_world_camera, best.T_world_surface), camera)

    def _aim(self) -> None:
        self._goal_pose = None if self._goal is None or self._track is None else self._goal.pose(self._track)

    def _expected(self, camera: Camera, T_world_camera: Pose) -> list[Fixation]:
        """Where the attended object should be in this frame, if it is in it."""
        if self._track is None or self._track.known < 0.1:
            return []
        best = self._track.best
        if not in_view(best.T_world_surface[None, :3, 3], T_world_camera[None], camera).all():
            return []
        fixation = best.column.surface.fixation(np.linalg.solve(T_world_camera, best.T_world_surface))
        return [] if fixation is None else [fixation]

    def _interest(self, track: Track) -> tuple[bool, bool, float]:
        """The goal's object, then the one attended to already, then the likeliest."""
        is_known, attended = (
            track.known > 0.5,
            self._track is not None and any(look in self._track.looks for look in track.looks),
        )
        wanted = is_known and self._goal is not None and track.best.name in self._goal.names
        return wanted, is_known, np.inf if attended else track.best.odds

    def _belief(self, track: Track, foresight: Foresight, others: tuple[Belief, ...] = ()) -> Belief:
        probabilities = dict.fromkeys(self._index.columns, 0.0) | track.probabilities
        name = None if track.known < 0.5 else max(self._index.columns, key=probabilities.__getitem__)
        confidence = probabilities[name]
        if name is None:
            return Belief(None, confidence, probabilities, sure=confidence >= SURE, others=others)
        own = [(h, weight) for h, weight in zip(track.hypotheses, track.weights, strict=True) if h.name == name]
        total, pose = sum(weight for _, weight in own), np.asarray(self._seen.T_world_camera)
        places = [hypothesis.column.object_pose(hypothesis.T_world_surface) for hypothesis, _ in own]
        modes = [
            Mode(np.linalg.solve(T, pose), float(weight / total)) for T, (_, weight) in zip(places, own, strict=True)
        ]
        best, posed = own[0][0], modes[0].probability >= SURE_OF_POSE or foresight.classes[0][1] >= SURE_OF_POSE
        return Belief(
            name,
            confidence,
            probabilities,
            sure=bool(confidence >= SURE and total >= SURE_OF_NAME and posed),
            box=best.column.surface.box(np.linalg.solve(pose, best.T_world_surface), foresight.camera),
            T_object_camera=modes[0].T_object_camera,
            T_world_object=places[0],
            modes=tuple(mode for mode in modes if mode.probability >= LEAST_MODE),
            others=others,
        )


def _kinship(track: Track, finding: Finding) -> float:
    """Among targets that may be the tracked object, one that looks like it is preferred."""
    return float(finding.odds > 0 and finding.sightings[0].name in track.probabilities)
