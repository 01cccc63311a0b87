"""A solid on a grid, and its closed surface."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Float32, Int32
from scipy import ndimage

from whatwhere.recognition.capture.shots import Sight
from whatwhere.render.raster import rasterise, transformed

BAND = 3.0  # Steps from the surface at which distances stop growing.


@dataclass(frozen=True, eq=False)
class Surface:
    """Quadrilaterals that close around a solid, anticlockwise from outside."""

    vertices: Float[np.ndarray, "n 3"]
    quads: Int32[np.ndarray, "q 4"]

    @cached_property
    def points(self) -> Float[np.ndarray, "q 3"]:
        """The middle of each quadrilateral."""
        return self.vertices[self.quads].mean(axis=1)

    @cached_property
    def areas(self) -> Float[np.ndarray, "q 3"]:
        """The outward normal of each, times its area."""
        a, b, c, d = self.vertices[self.quads.T]
        return np.cross(c - a, d - b) / 2

    @cached_property
    def triangles(self) -> Int32[np.ndarray, "t 3"]:
        return np.ascontiguousarray(self.quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))

    def depth(self, sight: Sight) -> Float32[np.ndarray, "h w"]:
        """The depth at each pixel's centre, and 0 where the ray misses."""
        camera = sight.camera
        points = transformed(self.vertices, np.linalg.inv(sight.T_world_camera))
        nearness = np.zeros((camera.height, camera.width), np.float32)
        intrinsics = float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)
        near = 1e-3 * float(abs(points[0, 2]))
        rasterise(points, self.triangles, intrinsics, near, 0, nearness, np.empty(nearness.shape, np.int32))
        return np.divide(1, nearness, out=nearness, where=nearness > 0)


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid with the world's axes: positive in the solid, and near its surface the distance in steps."""

    origin: Float[np.ndarray, "3"]
    step: float
    values: Float32[np.ndarray, "x y z"]

    @classmethod
    def between(cls, low: Float[np.ndarray, "3"], high: Float[np.ndarray, "3"], cells: int) -> "Volume":
        """A full box of about so many cells."""
        step = float(np.cbrt(np.prod(high - low) / cells))
        return cls(low, step, np.full(np.ceil((high - low) / step).astype(int) + 1, BAND, np.float32))

    @property
    def empty(self) -> bool:
        return not (self.values > 0).any()

    def holding(self, values: Float[np.ndarray, "x y z"]) -> "Volume":
        """The same grid with other values."""
        return replace(self, values=np.ascontiguousarray(values, np.float32))

    def places(self, cells: np.ndarray) -> Float[np.ndarray, "n 3"]:
        """The points that a boolean array of the grid's shape picks."""
        return self.origin + self.step * np.argwhere(cells)

    def bounds(self, margin: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest corner of the solid's box, moved out by `margin` steps."""
        inside = self.values > 0
        ends = np.array([np.flatnonzero(inside.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))])
        return self.origin + self.step * (ends[:, 0] - margin), self.origin + self.step * (ends[:, 1] + margin)

    def heights(self, normal: Float[np.ndarray, "3"], level: float) -> Float32[np.ndarray, "x y z"]:
        """Each cell's height in steps over the plane of the points with `point @ normal == level`."""
        x, y, z = (
            np.arange(size, dtype=np.float32) * float(n) for size, n in zip(self.values.shape, normal, strict=True)
        )
        return x[:, None, None] + y[:, None] + (z + float(self.origin @ normal - level) / self.step)

    def projection(self, sight: Sight) -> Float32[np.ndarray, "3 4"]:
        """What takes a cell's indices to (x, y, 1) times its depth in steps. Far origins cost no precision."""
        matrix = sight.projection
        return np.column_stack([matrix[:, :3], matrix @ (*self.origin, 1.0) / self.step]).astype(np.float32)

    def without_crumbs(self, share: float) -> "Volume":
        """Drop the pieces that are smaller than `share` of the largest."""
        labels, count = ndimage.label(self.values > 0)
        if count < 2:
            return self
        sizes = np.bincount(labels.ravel())
        crumbs = sizes < share * sizes[1:].max()
        crumbs[0] = False
        return self.holding(np.where(crumbs[labels], -self.values, self.values))

    def smoothed(self, sigma: float) -> "Volume":
        """Blurred over `sigma` steps."""
        return self.holding(ndimage.gaussian_filter(self.values.clip(-BAND, BAND), sigma, truncate=2.5))

    @cached_property
    def surface(self) -> Surface:
        """The level zero as a surface net: a quadrilateral around each edge of the grid that it crosses."""
        values = np.pad(self.values.clip(-BAND, BAND), 1, constant_values=-BAND)
        inside, flat = values > 0, values.ravel()
        strides = np.array([values.shape[1] * values.shape[2], values.shape[2], 1])
        cells, crossings = [], []
        for axis in range(3):
            along, first, second = np.roll(strides, -axis)
            edges = np.flatnonzero(inside.ravel()[:-along] != inside.ravel()[along:])
            places = np.stack(np.unravel_index(edges, values.shape), axis=1).astype(np.float64)
            places[:, axis] += flat[edges] / (flat[edges] - flat[edges + along])
            around = edges[:, None] - np.array([0, first, first + second, second])
            cells.append(np.where(flat[edges, None] > 0, around, around[:, ::-1]))
            crossings.append(places)
        _, corners = np.unique(np.concatenate(cells).ravel(), return_inverse=True)
        sums = [np.bincount(corners, np.repeat(column, 4)) for column in np.concatenate(crossings).T]
        vertices = np.stack(sums, axis=1) / np.bincount(corners)[:, None]
        return Surface(self.origin + self.step * (vertices - 1), corners.reshape(-1, 4).astype(np.int32))
