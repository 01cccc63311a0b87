"""Errors of estimated poses, in radians."""

import numpy as np
from jaxtyping import Float

from whatwhere.evaluation.symmetries import Symmetries
from whatwhere.geometry.viewpoints import turn_between

Pose = Float[np.ndarray, "4 4"]


def rotation_error(found: Pose, true: Pose, symmetries: Symmetries | None = None) -> float:
    """The geodesic angle between two `T_object_camera`; with `symmetries`, to the nearest that looks like `true`."""
    if symmetries is None:
        return float(turn_between(found, true))
    if symmetries.spherical:
        return 0.0
    turn = found[:3, :3] @ true[:3, :3].T
    if symmetries.axis is None:
        return float(turn_between(symmetries.turns, turn).min())
    cosine = symmetries.axis @ turn @ symmetries.axis
    return float(np.arccos(np.clip(abs(cosine) if len(symmetries.turns) > 1 else cosine, -1, 1)))


def viewpoint_error(found: Pose, true: Pose) -> float:
    """The angle between the optical axes of two `T_object_camera`, which leaves out roll."""
    return float(np.arctan2(np.linalg.norm(np.cross(found[:3, 2], true[:3, 2])), found[:3, 2] @ true[:3, 2]))
