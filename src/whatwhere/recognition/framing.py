"""What fits in a camera's frame."""

import numpy as np
from jaxtyping import Bool, Float

from whatwhere.geometry.camera import Camera


def in_view(
    points: Float[np.ndarray, "m 3"], T_world_camera: Float[np.ndarray, "n 4 4"], camera: Camera
) -> Bool[np.ndarray, "n m"]:
    """For each view, which points fall in its frame."""
    x, y, z = np.einsum("nmi,nij->jnm", points - T_world_camera[:, None, :3, 3], T_world_camera[:, :3, :3])
    u, v = camera.fx * x + camera.cx * z, camera.fy * y + camera.cy * z
    return (u > 0) & (u < camera.width * z) & (v > 0) & (v < camera.height * z)


def half_view(camera: Camera) -> float:
    """The tangent of half the narrower field of view."""
    return min(camera.width / camera.fx, camera.height / camera.fy) / 2
