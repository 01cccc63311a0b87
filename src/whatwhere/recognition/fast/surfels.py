"""An object's surface as small coloured discs, at several levels of detail."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float32, Int, UInt8
from scipy.sparse import csr_array

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.fast.splatting import Intrinsics, Shape

FINEST = 128  # Surfels across the object's diameter.
LEVELS = 6  # Each has half as many surfels as the one before.


@dataclass(frozen=True, eq=False)
class Surfels:
    """One level of detail, about the object's centre. Coordinates come first, as the compiled loops want them."""

    points: Float32[np.ndarray, "3 n"]
    areas: Float32[np.ndarray, "3 n"]
    """Outward normals times areas."""
    spacing: float
    palettes: UInt8[np.ndarray, "palettes n 4"]
    """RGB and a weight. The first is the colour over all views, and any others are as one view saw it."""

    @property
    def shape(self) -> Shape:
        """What `splat` takes."""
        return self.points, self.areas, self.spacing

    @classmethod
    def gather(cls, points: Float[np.ndarray, "n 3"], areas: Float[np.ndarray, "n 3"], spacing: float) -> "Surfels":
        """Unpainted surfels from dense samples of a surface."""
        return _merged(points, areas, spacing, np.full((1, len(points), 4), 255, np.uint8))

    def coarser(self, steps: int) -> "Surfels":
        """The same surface, this many levels on."""
        return _merged(self.points.T, self.areas.T, self.spacing * math.sqrt(2) ** steps, self.palettes)


def intrinsics(camera: Camera) -> Intrinsics:
    """What `splat` takes."""
    return float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)


def _merged(points: np.ndarray, areas: np.ndarray, spacing: float, palettes: np.ndarray) -> Surfels:
    """One surfel for each voxel and each of six ways to face, so that the two sides of a thin wall stay apart."""
    sizes = np.linalg.norm(areas, axis=1).astype(np.float32) / np.float32(spacing**2) + np.float32(1e-12)
    groups = _groups(points / spacing, areas)
    members = csr_array((np.ones_like(sizes), (groups, np.arange(len(groups)))))
    totals = (members @ sizes)[:, None]
    merged = np.empty((len(palettes), len(totals), 4), np.uint8)
    for palette, result in zip(palettes, merged, strict=True):
        weights = (sizes * palette[:, 3])[:, None]
        weight = members @ weights
        result[:, :3] = (members @ (weights * palette[:, :3])) / (weight + 1e-20) + 0.5
        result[:, 3:] = np.ceil(weight / totals).clip(0, 255)
    centres, sums = (members @ (points * sizes[:, None])) / totals, members @ areas
    return Surfels(np.array(centres.T, np.float32, order="C"), np.array(sums.T, np.float32, order="C"), spacing, merged)


def _groups(places: Float[np.ndarray, "n 3"], areas: Float[np.ndarray, "n 3"]) -> Int[np.ndarray, "n"]:
    voxels = np.floor(places - places.min(axis=0) + 0.5).astype(np.int64)
    axes = np.abs(areas).argmax(axis=1)
    facing = 2 * axes + (areas[np.arange(len(areas)), axes] > 0)
    keys = np.ravel_multi_index((facing, *voxels.T), (6, *(voxels.max(axis=0) + 1)))
    return np.unique(keys, return_inverse=True)[1]
