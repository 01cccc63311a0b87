"""One followed object: a constant-velocity Kalman filter on its box. Noise is in units of the object's own size."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float

from whatwhere.geometry.camera import Camera

JITTER = 0.1  # Of a box's centre.
ACCELERATION = 0.03  # A frame.
FIRST_SPEED = 0.8  # A frame, before a second sighting has shown it.
DEPTH_ERROR = 0.15  # Share of a single image's depth, and so of the parallax that follows from it.
SIZE_RATE = 0.4  # How far the size moves towards each sighting's...
CODE_RATE = 0.2  # ...and the code.
YOUNG = 3  # Up to this many sightings, a track's velocity may rest on a wrong link...
SURPRISE = 4.0  # ...and is measured afresh after a miss of this many standard deviations.
NEAREST = 0.1  # A point that comes nearer than this share of its depth has passed the camera.

Corners = Float[np.ndarray, "*batch 2 2"]  # Top left and bottom right, each as (x, y).
Cut = Bool[np.ndarray, "*batch 2 2"]  # Which of those four sides lie on the image's border, and so may not be its own.


@dataclass(eq=False)
class Track:
    """Where an object is believed to be, in pixels, and how fast it moves apart from the camera's own motion."""

    id: int
    corners: Corners
    cut: Cut
    code: Float[np.ndarray, " c"]
    depth: float | None
    velocity: Float[np.ndarray, "2"] = field(default_factory=lambda: np.zeros(2))
    sightings: int = 1
    missed: int = 0
    """Frames since it was last seen."""

    def __post_init__(self) -> None:
        self.size = float(size_of(self.corners, self.cut))
        self.covariance = np.tile(np.diag([JITTER, FIRST_SPEED]) ** 2 * self.size**2, (2, 1, 1))
        """For each image axis, of place and velocity."""

    @property
    def centre(self) -> Float[np.ndarray, "2"]:
        return (self.corners[0] + self.corners[1]) / 2

    def advance(self) -> None:
        """Go on by one frame."""
        step = np.array([[1.0, 1.0], [0.0, 1.0]])
        noise = np.array([[1 / 3, 1 / 2], [1 / 2, 1]]) * (ACCELERATION * self.size) ** 2
        self.corners = self.corners + self.velocity
        self.covariance = step @ self.covariance @ step.T + noise
        self.missed += 1

    def carry(self, before: Camera, now: Camera, T_now_before: Float[np.ndarray, "4 4"]) -> bool:
        """Move into the next camera's image, if it is still in front. Without a depth only the turn counts."""
        pixels = np.stack([self.centre, self.centre + self.velocity, self.centre])
        rays = np.c_[(pixels - (before.cx, before.cy)) / (before.fx, before.fy), np.ones(3)]
        points = rays @ T_now_before[:3, :3].T
        if self.depth:
            points[:2] += T_now_before[:3, 3] / self.depth
        if points[:, 2].min() < NEAREST:
            return False
        centre, ahead, at_infinity = points[:, :2] / points[:, 2:] * (now.fx, now.fy) + (now.cx, now.cy)
        zoom = now.fx / before.fx / points[0, 2]
        self.corners, self.velocity = centre + (self.corners - self.centre) * zoom, ahead - centre
        self.size, self.depth = self.size * zoom, self.depth and self.depth * points[0, 2]
        self.covariance = self.covariance * zoom**2
        self.covariance[:, 0, 0] += DEPTH_ERROR**2 * np.square(centre - at_infinity).sum()
        return True

    def correct(self, corners: Corners, cut: Cut, code: Float[np.ndarray, " c"], depth: float | None) -> None:
        """Take in a sighting."""
        miss = offset(self.corners, self.cut, corners, cut)
        whole = ~(self.cut | cut).any(0)
        growth = np.where(whole, extent(corners) - extent(self.corners), 0)
        # A box that has merged with another's, or is partly hidden, says little about the centre.
        noise = (JITTER * self.size) ** 2 + growth**2
        if self.sightings <= YOUNG and (miss**2 > SURPRISE**2 * (self.covariance[:, 0, 0] + noise)).any():
            self.covariance = self.covariance + np.outer((self.missed, 1), (self.missed, 1)) * (miss @ miss)
        gain = self.covariance[:, 0] / (self.covariance[:, 0, 0] + noise)[:, None]
        self.covariance = self.covariance - gain[:, :, None] * self.covariance[:, None, 0]
        moved = self.corners + gain[:, 0] * miss + np.outer((-0.5, 0.5), SIZE_RATE * growth)
        self.corners, self.cut = np.where(whole, moved, corners), cut
        self.velocity = self.velocity + gain[:, 1] * miss
        self.size += SIZE_RATE * (float(size_of(corners, cut)) - self.size)
        self.code, self.depth = self.code + CODE_RATE * (code - self.code), depth
        self.sightings, self.missed = self.sightings + 1, 0


def extent(corners: Corners) -> Float[np.ndarray, "*batch 2"]:
    """Width and height."""
    return corners[..., 1, :] - corners[..., 0, :]


def size_of(corners: Corners, cut: Cut) -> Float[np.ndarray, "*batch"]:
    """The side of a square as large as the box. One that the border cuts is taken to be at least square."""
    sides = extent(corners)
    return np.sqrt(np.where(cut.any(-2), sides.max(-1, keepdims=True), sides).prod(-1))


def offset(first: Corners, first_cut: Cut, second: Corners, second_cut: Cut) -> Float[np.ndarray, "*batch 2"]:
    """From one box to another, by the sides that the border cuts in neither."""
    trusted = ~(first_cut | second_cut)
    weights = trusted | ~trusted.any(-2, keepdims=True)
    return np.asarray(((second - first) * weights).sum(-2) / weights.sum(-2))
