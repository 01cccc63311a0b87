"""The turns of a textured mesh that a camera could not tell from no turn. They come from the mesh alone.

The outside of the object is sampled by rendering it, so colour is blurred as in a small image and hidden surfaces do
not count. A turn is a symmetry if it takes nearly every sample to a place that has surface of the same colour.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, sphere_directions, turn_between, unit
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, bounds

Rotations = Float[np.ndarray, "n 3 3"]

PLACE_TOLERANCE = 0.02  # Of the box's diagonal: 1 or 2 pixels where the object spans 50 to 100.
COLOUR_TOLERANCE = 0.2  # As a distance in RGB, where white is (1, 1, 1): about what lighting changes.
STRAY_SHARE = 0.06  # Of the surface, which may break the tolerances: the highlights baked into a scan, but not a label.

VIEWS, VIEW_PIXELS, VIEW_DIAGONALS = 32, 100, 4.0
FIT_SAMPLES, TEST_SAMPLES = 150, 2000
RANDOM_STARTS = 300
MOMENT_SLACK = 0.15  # A start is tried if it changes the second moments by less than this share.
ROUNDS = ((3, 48), (20, 48))  # Steps of fitting, and how many of the best turns go on afterwards.
SAME_TURN = math.radians(15)
AXIS_TURNS = np.radians([20, 45, 70, 90, 115, 135, 160, 180])


@dataclass(frozen=True, eq=False)
class Symmetries:
    """In the mesh's frame."""

    turns: Rotations
    """The identity first. With an `axis`, at most one more, which reverses it."""
    axis: Float[np.ndarray, "3"] | None = None
    """Any turn about it is a symmetry too."""
    spherical: bool = False
    """Every turn is."""

    def __str__(self) -> str:
        if self.spherical:
            return "sphere"
        if self.axis is not None:
            return "axis" if len(self.turns) == 1 else "axis and flip"
        return "none" if len(self.turns) == 1 else f"{len(self.turns)} turns"


def find_symmetries(parts: Sequence[Instance]) -> Symmetries:
    """Continuous and discrete ones. It takes about a second, and is remembered for the same instances."""
    return _symmetries(tuple(parts))


@lru_cache(maxsize=128)
def _symmetries(parts: tuple[Instance, ...]) -> Symmetries:
    rng = np.random.default_rng(0)
    surface, identity = _Surface(parts, rng), np.eye(3)[None]
    anywhere = Rotation.from_quat(rng.normal(size=(RANDOM_STARTS, 4))).as_matrix()
    if all(surface.keeps(turn) for turn in anywhere[:12]):
        return Symmetries(identity, spherical=True)

    turns = _starts(surface.points, anywhere)
    for steps, kept in ROUNDS:
        turns, misfits = surface.fit(turns, steps)
        turns = _distinct(turns[np.argsort(misfits)])[:kept]
    turns = np.array([turn for turn in turns if all(map(surface.keeps, _repeats(turn)))]).reshape(-1, 3, 3)
    for axis in unit(Rotation.from_matrix(turns).as_rotvec()) if len(turns) else ():
        if all(surface.keeps(turn) for turn in Rotation.from_rotvec(np.outer(AXIS_TURNS, axis)).as_matrix()):
            return Symmetries(np.concatenate([identity, turns[turns @ axis @ axis < -math.cos(SAME_TURN)][:1]]), axis)
    return Symmetries(np.concatenate([identity, turns]))


class _Surface:
    """Evenly spread samples about their centroid, with place and colour each in units of its tolerance."""

    def __init__(self, parts: Sequence[Instance], rng: np.random.Generator) -> None:
        box = bounds(parts)
        centre, diagonal = box.mean(axis=0), np.linalg.norm(box[1] - box[0])
        camera = Camera.from_fov(VIEW_PIXELS, VIEW_PIXELS, 2 * math.asin(0.5 / VIEW_DIAGONALS))
        rays, seen = camera.rays().numpy(), []
        for T in look_at(centre + VIEW_DIAGONALS * diagonal * sphere_directions(VIEWS), centre):
            view = render(parts, camera, T)
            hit = view.depth > 0
            points = (rays[hit] * view.depth[hit, None]) @ T[:3, :3].T + T[:3, 3] - centre
            colours = view.colour[hit] / view.coverage[hit, None]
            seen.append(np.c_[points / (PLACE_TOLERANCE * diagonal), colours / COLOUR_TOLERANCE])
        samples = rng.permutation(np.concatenate(seen))
        # One sample in each small cell, or surfaces that many views see would weigh more.
        cells = np.floor(3 * samples[:, :3]).astype(np.int64) @ (1 << 40, 1 << 20, 1)
        self._samples = samples[np.sort(np.unique(cells, return_index=True)[1])]
        self._samples[:, :3] -= self._samples[:, :3].mean(axis=0)
        self._samples = rng.permutation(self._samples)
        self.points, self._tree = self._samples[:, :3], KDTree(self._samples)

    def fit(self, turns: Rotations, steps: int) -> tuple[Rotations, Float[np.ndarray, " n"]]:
        """Iterate closest points from each turn. Also the mean distance that is left."""
        points = self.points[:FIT_SAMPLES]
        shifts = np.zeros((len(turns), 1, 3))
        for _ in range(steps):
            distances, nearest = self._nearest(points @ turns.mT + shifts)
            u, _, v = np.linalg.svd(nearest.mT @ (points - points.mean(axis=0)))
            u[..., 2] *= np.linalg.det(u @ v)[:, None]
            turns = u @ v
            shifts = (nearest - points @ turns.mT).mean(axis=1, keepdims=True)
        return turns, distances.mean(axis=1)

    def keeps(self, turn: Float[np.ndarray, "3 3"]) -> bool:
        """Whether the turn is a symmetry. The centroid is inexact, so the best shift goes with it."""
        moved = self.points[:TEST_SAMPLES] @ turn.T
        for _ in range(4):
            few = moved[: 2 * FIT_SAMPLES]
            moved = moved + (self._nearest(few)[1] - few).mean(axis=0)
        distances, _ = self._tree.query(np.c_[moved, self._samples[: len(moved), 3:]], distance_upper_bound=1.0)
        return bool(np.isinf(distances).mean() <= STRAY_SHARE)

    def _nearest(self, moved: Float[np.ndarray, "*batch n 3"]) -> tuple[np.ndarray, Float[np.ndarray, "*batch n 3"]]:
        """For the first samples at new places: the distance to the closest in place and colour, and where that is."""
        colours = np.broadcast_to(self._samples[: moved.shape[-2], 3:], moved.shape)
        distances, indices = self._tree.query(np.concatenate([moved, colours], axis=-1), eps=0.3)
        return distances, self.points[indices]


def _starts(points: Float[np.ndarray, "n 3"], anywhere: Rotations) -> Rotations:
    """Turns about the principal axes and half turns across them; random ones serve where those axes are undefined."""
    moments = np.cov(points.T)
    axes, vectors = np.linalg.eigh(moments)[1].T, []
    angles = np.radians(np.arange(0, 360, 15))
    for first, second, third in (np.roll(axes, shift, axis=0) for shift in range(3)):
        half = angles[: len(angles) // 2]
        vectors += [np.outer(angles, first), np.pi * (np.outer(np.cos(half), second) + np.outer(np.sin(half), third))]
    turns = np.concatenate([Rotation.from_rotvec(np.concatenate(vectors)).as_matrix(), anywhere])
    change = np.linalg.norm(turns @ moments @ turns.mT - moments, axis=(1, 2)) / np.linalg.norm(moments)
    return _distinct(turns[np.argsort(change)[: max(np.count_nonzero(change < MOMENT_SLACK), 1)]])


def _repeats(turn: Float[np.ndarray, "3 3"]) -> Rotations:
    """The turn and its multiples up to a half turn. A small one that hides in the tolerances fails when repeated."""
    vector = Rotation.from_matrix(turn).as_rotvec()
    count = int((math.pi + SAME_TURN) / np.linalg.norm(vector))
    return Rotation.from_rotvec(np.outer(np.arange(1, count + 1), vector)).as_matrix()


def _distinct(turns: Rotations) -> Rotations:
    """Without those that are near the identity or an earlier one."""
    kept = np.eye(3)[None]
    for turn in turns:
        if turn_between(kept, turn).min() > SAME_TURN:
            kept = np.concatenate([kept, turn[None]])
    return kept[1:]
