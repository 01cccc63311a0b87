"""Depth and colour as a PLY point cloud."""

from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.drafts import Draft
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera

MOST_POINTS = 2_000_000  # 38 MB, which viewers still turn smoothly.
FAR = 1e4  # Beyond this distance from the origin, as in map coordinates, 32-bit floats lose the millimetres.
HEADER_BYTES = 320  # Kept free until the number of points is known.
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int"}
NO_DEPTH = (
    "This model was trained with a camera that did not travel, so it gives no depth and no point cloud. "
    "Train on a recording whose camera moves and has poses."
)


class CloudFile(Draft):
    """Each of `frames` frames gets an equal share of `most_points`, and fills it with pixels drawn at random."""

    def __init__(self, path: str | Path, frames: int = 1, *, most_points: int = MOST_POINTS) -> None:
        super().__init__(path)
        self._share, self._most = -(-most_points // max(frames, 1)), most_points
        self._random = np.random.default_rng(0)
        self._vertex, self._count = _vertex("<f4"), 0

    def add(
        self,
        image: UInt8[np.ndarray, "h w 3"],
        found: Segmentation,
        camera: Camera,
        T_world_camera: Float[np.ndarray, "4 4"] | None = None,
    ) -> None:
        """One pinhole image's points, in the world's frame, or without a pose in the camera's."""
        if found.depth is None:
            raise WhatwhereError(NO_DEPTH)
        pose = np.eye(4) if T_world_camera is None else np.asarray(T_world_camera)
        height, width = found.depth.shape
        camera, count = camera.resized(width, height), min(self._share, self._most - self._count, width * height)
        pixels = np.sort(self._random.choice(width * height, count, replace=False, shuffle=False))
        depth = found.depth.take(pixels)
        rows, columns = np.divmod(pixels[np.isfinite(depth) & (depth > 0)], width)
        rays = np.c_[(columns + 0.5 - camera.cx) / camera.fx, (rows + 0.5 - camera.cy) / camera.fy, np.ones(len(rows))]
        points = rays * found.depth[rows, columns, None] @ pose[:3, :3].T + pose[:3, 3]
        if not self._count and np.abs(pose[:3, 3]).max() > FAR:
            self._vertex = _vertex("<f8")
        fields = [*points.T, *image[rows, columns].T, found.masks[rows, columns]]
        with self.writing() as file:
            file.seek(HEADER_BYTES + self._count * self._vertex.itemsize)
            file.write(np.rec.fromarrays(fields, dtype=self._vertex).tobytes())
        self._count += len(points)

    def _finish(self) -> None:
        properties = "".join(f"property {PLY_TYPES[kind[1:]]} {name}\n" for name, kind, *_ in self._vertex.descr)
        tail = f"\nelement vertex {self._count}\n{properties}end_header\n"
        head = "ply\nformat binary_little_endian 1.0\ncomment whatwhere"
        self._file.seek(0)
        self.write((head.ljust(HEADER_BYTES - len(tail)) + tail).encode())


def _vertex(coordinate: str) -> np.dtype:
    colours = [(name, "u1") for name in ("red", "green", "blue")]
    return np.dtype([*((axis, coordinate) for axis in "xyz"), *colours, ("object", "<i4")])
