"""How well views would show balls in the scene, among other balls."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.limits import Poses
from whatwhere.workspace.places import Place

CLEAR_SHARE = 0.1  # Of the frame's side, across an object that is found and named well.
OPAQUE = 0.8  # Of a ball's radius, that its object fills.


def clarity(
    views: Poses, camera: Camera, centres: Float[np.ndarray, "m 3"], radius: float, blockers: Sequence[Place]
) -> Float[np.ndarray, "n m"]:
    """From 0 to 1: in the frame, large enough and not hidden."""
    eyes = views[:, :3, 3]
    local = (centres - eyes[:, None]) @ views[:, :3, :3]
    ranges, depths = np.sqrt(np.vecdot(local, local)) + 1e-12, np.maximum(local[..., 2], 1e-9)
    spreads = radius / ranges
    x, y = local[..., 0] / depths, local[..., 1] / depths
    right, bottom = (camera.width - camera.cx) / camera.fx, (camera.height - camera.cy) / camera.fy
    margins = np.minimum(
        np.minimum(x + camera.cx / camera.fx, right - x), np.minimum(y + camera.cy / camera.fy, bottom - y)
    )
    side = np.sqrt(camera.width * camera.height / (camera.fx * camera.fy))
    result = np.clip(margins / spreads, 0, 1) * np.tanh((2 * spreads / side / CLEAR_SHARE) ** 2 / 2)
    for blocker in blockers:
        toward = ((blocker.centre - eyes)[:, None] @ views[:, :3, :3])[:, 0]
        along = np.vecdot(local, toward[:, None]) / ranges
        aside = np.sqrt(np.maximum(np.vecdot(toward, toward)[:, None] - along**2, 0))
        own = OPAQUE * spreads * np.abs(along) + 1e-12
        hidden = np.clip((OPAQUE * blocker.radius + own - aside) / (2 * own), 0, 1)
        result *= 1 - hidden * ((along > 0) & (along < ranges))
    return np.asarray(result)
