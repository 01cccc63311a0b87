"""Two measures of how far a motion is from explaining a pair of frames: matched points, and masks' outlines."""

import math
from collections.abc import Sequence
from itertools import combinations, compress

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.check.pairs import Pair, Place, motion_sizes, spread
from whatwhere.recordings.clip import Clip
from whatwhere.recordings.poses import Matrices

Errors = Float[np.ndarray, " pairs"]
"""In pixels. NaN where a pair shows nothing."""

POINTS = 40  # Of each pair.
MATCH_NOISE = 0.15  # Pixels.
ALLOWED_PIXELS = 0.5
ALLOWED_TURN = math.radians(0.6)  # Twice the deviation of a step between poses that are each 0.2 degrees off.
ALLOWED_TRAVEL = 0.08  # Of the points' motion, for error in the direction of the step.
ALLOWED_STEP = 0.1  # Of a step round an object, by which two positions may be off.
ALLOWED_SIZE = 0.08  # Of a masked object's diameter, for rough masks and poses that teaching corrects.
MOST_MASKS = 24
MOST_MASK_PAIRS = 120
OUTLINE_POINTS = 24
SPECK = 0.05  # Of the area of a mask's largest piece.
OUTLINE_NOISE = 0.004  # Of the diameter.
OFF_CENTRE_WEIGHT = 0.25  # A shifted outline counts less than one of the wrong width.
TINY = 1e-9


class Matches:
    """The distance of the median point from where it could lie, at any depth in front of both cameras."""

    name = "matches"

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = pairs
        self.places = [pair.places for pair in pairs]
        self.noise = np.full(len(pairs), MATCH_NOISE)
        self.reach = np.array([pair.travel for pair in pairs])
        """About the error that wrong poses would give."""
        self._slack = ALLOWED_PIXELS + ALLOWED_TRAVEL * self.reach
        self._slack += ALLOWED_SIZE * np.array([pair.object_size for pair in pairs])
        self._focal = np.array([pair.cameras[1].fx for pair in pairs])
        self._allowed_turn = ALLOWED_TURN + ALLOWED_STEP * np.array([pair.step_turn for pair in pairs])
        chosen = [pair.points[np.arange(POINTS) * len(pair.points) // POINTS] for pair in pairs]
        self.first, self.second = (
            np.array([plane(points[:, end], pair.cameras[end]) for points, pair in zip(chosen, pairs, strict=True)])
            for end in (0, 1)
        )

    def allowed(self, focal_scale: float) -> Errors:
        """The errors that a robot's usual pose noise stays under."""
        return self._slack + self._allowed_turn * self._focal * focal_scale

    def errors(self, T_second_first: Matrices, focal_scale: float) -> Errors:
        """For one motion a pair."""
        far = rays(self.first, focal_scale) @ T_second_first[:, :3, :3].mT
        seen = rays(self.second, focal_scale)
        angles = off_path(seen, far, unit(T_second_first[:, None, :3, 3]))
        # An angle covers more pixels off the axis.
        return np.median(angles * seen[..., 2] ** -1.5, axis=1) * self._focal * focal_scale

    def parallax(self, T_second_first: Matrices) -> Errors:
        """How far the median point moves beyond what the camera's turn accounts for."""
        return self.errors(T_second_first * (1, 1, 1, 0), 1.0)


class Outlines:
    """The two planes through both cameras that touch an object touch its outline in both images."""

    name = "outlines"

    def __init__(self, hulls: dict[Place, tuple[np.ndarray, Camera]], usual_turn: float) -> None:
        places = [(one, other) for one, other in combinations(hulls, 2) if one.clip == other.clip]
        self.places = [places[index] for index in spread(len(places), MOST_MASK_PAIRS)]
        outlines = {place: plane(*hull) for place, hull in hulls.items()}
        self.first, self.second = (np.array([outlines[ends[end]] for ends in self.places]) for end in (0, 1))
        self._focal = np.array([hulls[second][1].fx for _, second in self.places])
        self.reach = np.array([np.ptp(hulls[second][0], axis=0).mean() for _, second in self.places])
        self._allowed_turn = OFF_CENTRE_WEIGHT * (ALLOWED_TURN + ALLOWED_STEP * 2 * math.sin(usual_turn / 2))
        self.noise = MATCH_NOISE + OUTLINE_NOISE * self.reach

    @classmethod
    def of(cls, clips: Sequence[Clip], posed: Sequence[Place]) -> "Outlines":
        """From a sample of the masks that show a whole object."""
        marked = [place for place in posed if clips[place.clip].frames[place.frame].load_mask]
        hulls = {}
        for place in (marked[index] for index in spread(len(marked), MOST_MASKS)):
            frame = clips[place.clip].frames[place.frame]
            if frame.load_mask and frame.camera and (hull := _hull(frame.load_mask())) is not None:
                hulls[place] = hull, frame.camera
        if not hulls:
            return cls({}, 0.0)
        poses = np.array([clips[clip].frames[frame].T_world_camera for clip, frame in posed])
        return cls(hulls, float(np.median(motion_sizes(poses, np.roll(poses, 1, axis=0))[1])))

    def allowed(self, focal_scale: float) -> Errors:
        """The errors that rough masks and poses stay under."""
        return ALLOWED_PIXELS + ALLOWED_SIZE * self.reach + self._allowed_turn * self._focal * focal_scale

    def errors(self, T_second_first: Matrices, focal_scale: float) -> Errors:
        """For one motion a pair."""
        baseline = unit(T_second_first[:, None, :3, 3])
        cones = np.stack([rays(self.first, focal_scale) @ T_second_first[:, :3, :3].mT, rays(self.second, focal_scale)])
        axes = unit(cones.mean(axis=2, keepdims=True))
        radii = np.linalg.norm(cones - axes, axis=-1).max(axis=-1)
        apart = (off_path(axes[1], axes[0], baseline)[:, 0] - radii.sum(axis=0)).clip(0)

        normals = np.cross(baseline, axes)
        levers = np.linalg.norm(normals[..., 0, :], axis=-1)
        across = unit(normals[0])
        angles = np.arctan2(_dot(cones, across), _dot(cones, np.cross(across, baseline)))
        low, high = (extreme(angles[0], axis=1) - extreme(angles[1], axis=1) for extreme in (np.min, np.max))
        touching = (np.abs(high - low) + OFF_CENTRE_WEIGHT * np.abs(high + low)) / 2 * levers.mean(axis=0)
        # No plane touches an object that lies on the line through the cameras.
        errors = np.where((levers > 1.2 * radii).all(axis=0), touching + apart, np.where(apart > 0, apart, np.nan))
        return errors * self._focal * focal_scale


Witness = Matches | Outlines


def plane(points: Float[np.ndarray, "n 2"], camera: Camera) -> Float[np.ndarray, "n 2"]:
    """Pixels as points at z = 1."""
    return (points - (camera.cx, camera.cy)) / (camera.fx, camera.fy)


def rays(points: Float[np.ndarray, "*batch 2"], focal_scale: float) -> Float[np.ndarray, "*batch 3"]:
    """Unit directions to points at z = 1, if the focal length were so many times greater."""
    return unit(np.concatenate([points, np.full_like(points[..., :1], focal_scale)], axis=-1))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Directions, or zero for what has no length."""
    lengths = np.sqrt(_dot(vectors, vectors))[..., None]
    return vectors / np.where(lengths < TINY, np.inf, lengths)


def off_path(seen: np.ndarray, far: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The angle from `seen` to the arc along which a point appears as it comes from infinitely far to `near`."""
    normal = unit(np.cross(far, near))
    onward = np.cross(normal, far)
    along, length = (np.arctan2(_dot(each, onward), _dot(each, far)) for each in (seen, near))
    to_far, to_near = (np.sqrt(_dot(seen - end, seen - end)) for end in (far, near))
    moved = _dot(normal, normal) > 0
    beside = np.where((along >= 0) & (along <= length), np.abs(_dot(seen, normal)), np.minimum(to_far, to_near))
    return np.where(moved, beside, to_far)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", first, second)


def _hull(mask: np.ndarray) -> Float[np.ndarray, "n 2"] | None:
    """The farthest point in each direction, specks aside. None if the image's edge cuts it."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(contour) for contour in contours])
    if not areas.any():
        return None
    points = np.concatenate(list(compress(contours, areas > SPECK * areas.max())))[:, 0]
    if points.min() == 0 or (points.max(axis=0) + 1 == mask.shape[::-1]).any():
        return None
    turns = np.arange(OUTLINE_POINTS) * 2 * np.pi / OUTLINE_POINTS
    return points[(points @ np.stack([np.cos(turns), np.sin(turns)])).argmax(axis=0)] + 0.5
