"""Camera poses as ways round an object, which need no world up."""

import numpy as np
from jaxtyping import Float

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.limits import Poses

Vectors = Float[np.ndarray, "*n 3"]
Numbers = Float[np.ndarray, "*n"]
AHEAD = np.array([0.0, 0.0, 1.0])
OPPOSITE = 1e-9  # One plus the cosine, below which two directions count as opposite.


class Orbit:
    """The views of a focus, told by how they differ from one camera's.

    Another view is some arc away round the focus, at another range, with some roll, and with the focus at another
    bearing in its image. Changing these evenly goes round the object, never through it, and keeps it in sight.
    """

    def __init__(self, focus: Float[np.ndarray, "3"], T_world_camera: Pose) -> None:
        self.focus, self.pose = focus, T_world_camera
        distance, self.forward, self.bearing, self.right = _viewpoint(focus, T_world_camera)
        self.range = float(distance)

    def facing(self, positions: Float[np.ndarray, "n 3"], up: Vectors | None = None) -> Poses:
        """Cameras that face the focus. They are level if `up` is given, and else turned no more than they must be."""
        forward = unit(self.focus - positions)
        right = self._carried(forward)
        if up is not None:
            level = _cross(forward, unit(up))
            right = np.where(_length(level)[:, None] > 1e-6, unit(level), right)
        return _poses(positions, right, forward)

    def placed(self, positions: Float[np.ndarray, "n 3"], rolls: Numbers | float, bearings: Vectors) -> Poses:
        """Cameras with these rolls, which have the focus at these bearings."""
        poses = self.facing(positions)
        rolls = np.asarray(rolls)[..., None]
        right = np.cos(rolls) * poses[:, :3, 0] + np.sin(rolls) * poses[:, :3, 1]
        poses = _poses(positions, right, poses[:, :3, 2])
        swing = _swung(np.eye(3), np.asarray(bearings)[..., None, :], AHEAD)
        poses[:, :3, :3] = poses[:, :3, :3] @ swing.mT
        return poses

    def differences(self, T_world_camera: Float[np.ndarray, "*n 4 4"]) -> tuple[Numbers, Numbers, Numbers, Vectors]:
        """Each view's arc, range, roll and bearing."""
        ranges, forward, bearings, right = _viewpoint(self.focus, T_world_camera)
        carried = self._carried(forward)
        rolls = np.arctan2(_dot(_cross(carried, right), forward), _dot(carried, right))
        return angle_between(self.forward, forward), ranges, rolls, bearings

    def gaps(self, T_world_camera: Float[np.ndarray, "*n 4 4"]) -> Numbers:
        """How far off each view is, in radians. A change of range counts by the logarithm of its ratio."""
        arcs, ranges, rolls, bearings = self.differences(T_world_camera)
        turns = arcs**2 + rolls**2 + angle_between(self.bearing, bearings) ** 2
        return np.sqrt(turns + np.log(ranges / self.range) ** 2)

    def along(self, T_world_target: Pose, shares: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n 3"]:
        """Positions at these shares of the shortest way round to a target."""
        distance, forward, _, _ = _viewpoint(self.focus, T_world_target)
        sideways = forward - self.forward * (forward @ self.forward)
        # The far side is as near one way round as another. This is the way that `_carried` assumes.
        sideways = unit(sideways) if _length(sideways) > 1e-7 else _cross(self.forward, self.right)
        arcs = shares[:, None] * angle_between(self.forward, forward)
        ranges = self.range + shares[:, None] * (distance - self.range)
        return self.focus - ranges * (np.cos(arcs) * self.forward + np.sin(arcs) * sideways)

    def clearance(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        """How near to the focus a straight move to each position comes."""
        start, moves = self.pose[:3, 3] - self.focus, positions - self.pose[:3, 3]
        shares = (-(moves @ start) / np.maximum(_dot(moves, moves), 1e-30)).clip(0, 1)
        return _length(start + shares[:, None] * moves)

    def _carried(self, forward: Vectors) -> Vectors:
        right = _swung(self.right, self.forward, forward)
        return unit(right - forward * _dot(right, forward)[..., None])


def angle_between(a: Vectors, b: Vectors) -> Numbers:
    """Of unit vectors."""
    return 2 * np.arctan2(_length(a - b), _length(a + b))


def _viewpoint(focus: Float[np.ndarray, "3"], T: Float[np.ndarray, "*n 4 4"]) -> tuple[np.ndarray, ...]:
    """The range, the direction to the focus in the world and in the camera, and the camera's right if it faced it."""
    offsets = focus - T[..., :3, 3]
    ranges = _length(offsets)
    forward = np.where(ranges[..., None] > 0, unit(offsets), T[..., :3, 2])
    bearings = (forward[..., None, :] @ T[..., :3, :3])[..., 0, :]
    return np.maximum(ranges, 1e-30), forward, bearings, _swung(T[..., :3, 0], T[..., :3, 2], forward)


def _swung(vectors: Vectors, start: Vectors, end: Vectors) -> Vectors:
    """Vectors after the least turn that takes one direction to another, as two reflections."""
    middle = start + end
    once = vectors - middle * (_dot(vectors, middle) / np.maximum(_dot(middle, middle) / 2, OPPOSITE))[..., None]
    return once - 2 * end * _dot(once, end)[..., None]


def _poses(positions: Vectors, right: Vectors, forward: Vectors) -> Poses:
    T = np.zeros((len(positions), 4, 4))
    T[:, :3, 0], T[:, :3, 1], T[:, :3, 2] = right, _cross(forward, right), forward
    T[:, :3, 3], T[:, 3, 3] = positions, 1.0
    return T


def _dot(a: Vectors, b: Vectors) -> Numbers:
    return np.vecdot(a, b)


def _length(vectors: Vectors) -> Numbers:
    return np.sqrt(np.vecdot(vectors, vectors))


def _cross(a: Vectors, b: Vectors) -> Vectors:
    # NumPy's own takes three times as long on arrays this small.
    after, before = [1, 2, 0], [2, 0, 1]
    return a.take(after, -1) * b.take(before, -1) - a.take(before, -1) * b.take(after, -1)
