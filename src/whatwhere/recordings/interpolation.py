"""Poses between the times at which they were recorded."""

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from whatwhere.recordings.poses import Matrices, from_rotations, has_pose

SAME_TIME = 1e-3  # Seconds. A pose this near is good although there is none on the other side.
LONGEST_GAP = 0.5  # Seconds. Across more, the tracker was probably lost.
LONGEST_GAP_STEPS = 3


def interpolate(
    times: Float64[np.ndarray, " n"], poses: Matrices, wanted: Float64[np.ndarray, " m"], max_gap: float | None = None
) -> Float64[np.ndarray, "m 4 4"]:
    """Positions along straight lines and rotations along shortest arcs. NaN outside the poses, and in their gaps."""
    result = np.full((len(wanted), 4, 4), np.nan)
    known = has_pose(poses)
    times, first = np.unique(times[known], return_index=True)
    if len(times) == 0:
        return result
    poses = poses[known][first]
    if max_gap is None:
        max_gap = max(LONGEST_GAP, LONGEST_GAP_STEPS * float(np.median(np.diff(times))) if len(times) > 1 else 0)

    following = np.searchsorted(times, wanted)
    before, after = (following - 1).clip(0), following.clip(max=len(times) - 1)
    nearest = np.where(wanted - times[before] < times[after] - wanted, before, after)
    near = np.abs(times[nearest] - wanted) <= SAME_TIME
    result[near] = poses[nearest[near]]

    gap = times[after] - times[before]
    between = (gap > 0) & (gap <= max_gap) & (times[after] != wanted)
    if between.any():
        share = ((wanted - times[before])[between] / gap[between])[:, None]
        start, end = poses[before[between]], poses[after[between]]
        rotation = Rotation.from_matrix(start[:, :3, :3])
        turn = (rotation.inv() * Rotation.from_matrix(end[:, :3, :3])).as_rotvec()
        positions = (1 - share) * start[:, :3, 3] + share * end[:, :3, 3]
        result[between] = from_rotations(rotation * Rotation.from_rotvec(share * turn), positions)
    return result
