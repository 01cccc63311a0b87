"""The belief about one thing in the scene: whether it is there, what it is, and where."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.fast.fitting import FINE, MIDDLE
from whatwhere.recognition.fast.inference import SURE, SURE_OF_POSE
from whatwhere.recognition.fast.planning import Foresight
from whatwhere.recognition.fast.sightings import Sighting
from whatwhere.recognition.fast.track import Track
from whatwhere.workspace.glimpses import PLAUSIBLE_ODDS, Glimpse
from whatwhere.workspace.places import Hull, Place, thickness, triangulate
from whatwhere.workspace.scene_map import Cloud, MappedObject

NEW_BEARING = math.radians(10)  # A look nearer than this to an earlier one would repeat its errors...
NEW_RANGE = 0.25  # ...unless the log of its range differs by this.
MOST_GLIMPSES = 48
# Log odds that it is there: at first, at most, from which it is mapped, and below which it is forgotten.
FIRST_PRESENCE, MOST_PRESENCE, MAPPED, FORGOTTEN = -1.6, 6.0, 1.0, -2.5
# What a glimpse says for it, as two values of a measure and their log odds; and at most if a column explains it.
SOLIDITY_NATS = ((0.04, 0.35), (0.2, 0.8))
STRANGENESS_NATS = ((0.2, 0.85), (-0.8, 0.9))
THICKNESS_NATS = ((-0.05, 0.2), (-2.5, 0.2))
NAMED_NATS = 4.0
SPECK = 35  # Pixels of a keyframe, too few for those measures.
CUT_OFF = 0.3  # Of their sum, if it reaches the frame's border, as pieces of the floor and of walls do.
FAILURE_NATS, MOST_NAME_ODDS = 1.5, 12.0  # Against a name for each clear look that no column explains; and for it.
MOVED_ODDS, MOVED_RADII, MOVED_RANGES = 3.0, 0.3, 0.05  # A look this sure and this far off shows a move, not an error.
ROUGH_CENTRE = 0.2  # Radii by which the centre of a hull is off on each axis, however well its gazes meet.
CLOUD_POINTS = 2500


class Thing:
    place: Place

    def __init__(self, number: int, step: int) -> None:
        self.id, self.last_seen = number, step
        self.born = step
        """The step from which it has had a name, once it has one."""
        self.presence, self.failures, self.looks = FIRST_PRESENCE, 0.0, 0
        self.glimpses: list[Glimpse] = []
        self.track: Track | None = None
        self.foresight: Foresight | None = None
        self.tried: list[Float[np.ndarray, "3"]] = []
        """Where the camera was for each look that has counted, for or against."""
        self.suspect = False
        """Whether its like has turned up elsewhere since it was last seen, so that it may have been moved."""
        self.studied = False
        """Whether learning it has been tried."""
        self._located: tuple[Glimpse, Plane | None, float] | None = None
        self._hull: Hull | None = None
        self._cloud: tuple[Track, Cloud] | None = None

    @property
    def probabilities(self) -> dict[str | None, float]:
        """Of the names that have a hypothesis, and of None."""
        result: dict[str | None, float] = {None: 1.0 if self.track else float(expit(FAILURE_NATS * self.failures + 1))}
        if self.track is not None:
            for hypothesis, weight in zip(self.track.hypotheses, self.track.weights, strict=True):
                share = float(weight * expit(min(hypothesis.odds, MOST_NAME_ODDS) - FAILURE_NATS * self.failures))
                result[hypothesis.name] = result.get(hypothesis.name, 0.0) + share
                result[None] = max(result[None] - share, 0.0)
        return result

    @property
    def name(self) -> str | None:
        return self.track.best.name if self.track and self.probabilities[None] < 0.5 else None

    @property
    def is_mapped(self) -> bool:
        return self.presence > MAPPED

    @property
    def is_settled(self) -> bool:
        """Whether its name and pose are sure, so that a look need only confirm them."""
        if self.track is None or self.foresight is None or self.name is None or len(self.track.looks) < 2:
            return False
        posed = len(self.track.looks) > 3 or self.foresight.classes[0][1] >= SURE_OF_POSE
        return self.probabilities[self.name] >= SURE and posed

    def is_new_view(self, eye: Float[np.ndarray, "3"]) -> bool:
        before, now = np.reshape(self.tried, (-1, 3)) - self.place.centre, eye - self.place.centre
        growths = np.abs(np.log(np.linalg.norm(before, axis=1) / np.linalg.norm(now)))
        return not ((unit(before) @ unit(now) > math.cos(NEW_BEARING)) & (growths < NEW_RANGE)).any()

    def confirm(self, step: int) -> None:
        """A look has shown it as it was believed to be."""
        self.presence, self.last_seen, self.suspect, self.failures = MOST_PRESENCE, step, False, 0.0
        self.looks += 1

    def add(self, glimpse: Glimpse, step: int, clarity: float, plane: Plane | None) -> None:
        """`clarity`, from 0 to 1, is how well the look should have shown it."""
        counts = not self.glimpses or self.is_settled or self.is_new_view(glimpse.eye)
        self.last_seen, self.suspect, self.looks = step, False, self.looks + 1
        glimpse = self._with_expected_sighting(glimpse)
        if glimpse.odds > PLAUSIBLE_ODDS:
            self.born = step if self.name is None else self.born
            self.follow(glimpse)
        elif counts and glimpse.sightings:
            self.failures += clarity
        if counts:
            raised = None if self.name or plane is None else thickness(glimpse, self.glimpses, plane)
            self.presence = min(self.presence + _support(glimpse, raised), MOST_PRESENCE)
            self.tried.append(glimpse.eye)
            self.glimpses = [*self.glimpses[1 - MOST_GLIMPSES :], replace(glimpse, sightings=glimpse.sightings[:1])]
            self._hull = None

    def follow(self, glimpse: Glimpse) -> None:
        """Add a look that some column explains to the track, or begin another if the object has been moved."""
        track, best = self.track, glimpse.sightings[0]
        if track is not None and best.odds > MOVED_ODDS:
            shift = np.linalg.norm((glimpse.look.T_world_camera @ best.pose - track.best.T_world_surface)[:3, 3])
            allowed = MOVED_RADII * best.column.surface.radius + MOVED_RANGES * np.linalg.norm(best.pose[:3, 3])
            track = None if shift > allowed * (1 if best.column.surface.is_exact else 2) else track
        sightings = glimpse.sightings
        self.track = Track.begun(glimpse.look, sightings) if track is None else track.continued(glimpse.look, sightings)
        self.foresight = Foresight(self.track, glimpse.look.target.retina.camera)

    def locate(self, plane: Plane | None, usual_range: float) -> None:
        if self.track is not None and self.name is not None:
            best = self.track.best
            self.place = Place(best.T_world_surface[:3, 3], 0.85 * best.column.surface.radius, best.covariance[3:, 3:])
            self._located = None
        elif self._located != (basis := (self.glimpses[-1], plane, usual_range)):
            self.place, self._located = triangulate(self.glimpses, plane, usual_range), basis

    def hull(self, plane: Plane | None) -> Hull:
        self._hull = self._hull or Hull.of(self.glimpses, self.place, plane)
        return self._hull

    def box(self, plane: Plane | None) -> tuple[Pose, Float[np.ndarray, "3"]]:
        """`T_world_box` and its sides."""
        if self.track is None or self.name is None:
            return self.hull(plane).box
        return self.track.best.T_world_surface, self.track.best.column.size

    def cloud(self, plane: Plane | None) -> Cloud:
        if self.track is None or self.name is None:
            return self.hull(plane).cloud
        if self._cloud is None or self._cloud[0] is not self.track:
            levels, T = self.track.best.column.surface.levels, self.track.best.T_world_surface
            level = next((each for each in levels if each.points.shape[1] <= CLOUD_POINTS), levels[-1])
            self._cloud = self.track, Cloud(level.points.T @ T[:3, :3].T + T[:3, 3], level.palettes[0, :, :3])
        return self._cloud[1]

    def mapped(self, plane: Plane | None, box: tuple[float, float, float, float] | None) -> MappedObject:
        T_world_object, covariance = None, np.diag([math.pi**2 / 3] * 3 + [0.0] * 3)
        covariance[3:, 3:] = self.place.covariance + (ROUGH_CENTRE * self.place.radius) ** 2 * np.eye(3)
        if self.track is not None and self.name is not None:
            best = self.track.best
            T_world_object, covariance = best.column.object_pose(best.T_world_surface), best.covariance
        (T_world_box, size), probabilities = self.box(plane), self.probabilities
        return MappedObject(
            id=self.id,
            name=self.name,
            confidence=probabilities[self.name],
            probabilities=probabilities,
            T_world_box=T_world_box.copy(),
            size=size.copy(),
            T_world_object=T_world_object,
            covariance=covariance.copy(),
            looks=self.looks,
            box=box,
            cloud=self.cloud(plane),
        )

    def _with_expected_sighting(self, glimpse: Glimpse) -> Glimpse:
        """The templates may miss a pose that the track knows."""
        if self.track is None or glimpse.odds > MOVED_ODDS:
            return glimpse
        best, target = self.track.best, glimpse.look.target
        T = glimpse.look.T_camera_world @ best.T_world_surface
        expected = Sighting.fitted(best.name, best.column, T, target, MIDDLE).refined(target, FINE)
        return replace(glimpse, sightings=[expected, *glimpse.sightings]) if expected.odds > glimpse.odds else glimpse


def _support(glimpse: Glimpse, thickness: float | None) -> float:
    """The log odds that a glimpse gives for an object's being there."""
    if glimpse.mask.sum() < SPECK and glimpse.odds < 0:
        return glimpse.agreement
    nats = glimpse.agreement + float(np.interp(glimpse.solidity or 0.0, *SOLIDITY_NATS))
    for value, scale in ((glimpse.strangeness, STRANGENESS_NATS), (thickness, THICKNESS_NATS)):
        nats += 0.0 if value is None else float(np.interp(value, *scale))
    nats = min(nats, nats * glimpse.footing**4)  # What lies on the floor, seen past the edge, is strange too.
    return max(nats * (CUT_OFF if glimpse.look.target.cut_off else 1.0), min(glimpse.odds + 1, NAMED_NATS))
