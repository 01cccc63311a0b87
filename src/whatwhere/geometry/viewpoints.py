"""Cameras that face a point, and directions spread over the sphere."""

import math

import numpy as np
from jaxtyping import Float


def look_at(
    position: Float[np.ndarray, "*batch 3"],
    target: Float[np.ndarray, "*batch 3"],
    up: Float[np.ndarray, "*batch 3"] | tuple[float, float, float] = (0.0, 0.0, 1.0),
) -> Float[np.ndarray, "*batch 4 4"]:
    """`T_world_camera` of a camera at `position` that faces `target`, with `up` as high in its image as it can be."""
    forward = unit(np.asarray(target, np.float64) - position)
    right = np.cross(forward, up)
    # A camera that looks along `up` may have any roll.
    spare = np.cross(forward, np.eye(3)[np.abs(forward).argmin(axis=-1)])
    right = unit(np.where(np.linalg.norm(right, axis=-1, keepdims=True) < 1e-9, spare, right))
    T = np.zeros((*forward.shape[:-1], 4, 4))
    T[..., :3, :3] = np.stack([right, np.cross(forward, right), forward], axis=-1)
    T[..., :3, 3], T[..., 3, 3] = position, 1.0
    return T


def sphere_directions(count: int) -> Float[np.ndarray, "count 3"]:
    """Evenly spread unit vectors, on a Fibonacci spiral."""
    index = np.arange(count)
    z, azimuth = 1 - (2 * index + 1) / count, index * math.pi * (3 - math.sqrt(5))
    return np.stack([np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z], axis=-1)


def turn_between(T_a: Float[np.ndarray, "*batch n n"], T_b: Float[np.ndarray, "*batch n n"]) -> np.ndarray:
    """The geodesic angle between the rotations of two poses, in radians."""
    chord = np.linalg.norm(T_a[..., :3, :3] - T_b[..., :3, :3], axis=(-2, -1))
    return 2 * np.arcsin(np.minimum(chord / math.sqrt(8), 1.0))


def unit(vectors: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
    """Each vector over its length. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
