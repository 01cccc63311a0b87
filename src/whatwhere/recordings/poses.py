"""Poses as formats store them, the checks on them, and their conversion to `T_world_camera`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.reading import Axes, QuaternionOrder, Reading

Matrices = Float64[np.ndarray, "n 4 4"]

RIGID_TOLERANCE = 0.01  # Admits rotations rounded to three decimals, and a tracker's drift.
UNIT_TOLERANCE = 0.02  # Admits quaternions rounded to two decimals.
T_AXES_OPENCV: dict[Axes, np.ndarray] = {
    "opencv": np.eye(4),
    "opengl": np.diag([1.0, -1.0, -1.0, 1.0]),
    "ros": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
}


@dataclass(frozen=True, eq=False)
class StoredPoses:
    """Poses in a file's own convention, and what the format says that convention is."""

    matrices: Matrices
    """NaN where there is none."""
    times: Float64[np.ndarray, " n"] | None = None
    """In rising order, for poses that have their own clock. Without them, there is one pose a frame."""
    axes: Axes = "opencv"
    world_to_camera: bool = False
    quaternion_order: QuaternionOrder | None = None
    camera_offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Where a stereo rig's camera lies in the frame that has the poses."""

    def in_world(self, reading: Reading) -> Matrices:
        """The poses that take points to the world, with the file's mistakes mended, and still in its axes."""
        matrices = self.matrices.copy()
        if (order := reading.quaternion_order) not in (None, self.quaternion_order):
            known = has_pose(matrices)
            # The numbers were taken in the other order, by our reader or by whatever made the matrices.
            xyzw = Rotation.from_matrix(matrices[known, :3, :3]).as_quat()
            matrices[known, :3, :3] = Rotation.from_quat(np.roll(xyzw, -1 if order == "wxyz" else 1, 1)).as_matrix()
        if self.world_to_camera != reading.invert_poses:
            matrices = inverted(matrices)
        matrices[:, :3, 3] *= reading.pose_scale
        return matrices

    def camera_mount(self, reading: Reading) -> Float64[np.ndarray, "4 4"]:
        """The pose of the camera, in OpenCV axes, in the frame that has the poses."""
        offset = np.eye(4)
        offset[:3, 3] = self.camera_offset
        return T_AXES_OPENCV[reading.camera_axes or self.axes] @ _hand_eye(reading.hand_eye) @ offset


def has_pose(matrices: Matrices) -> np.ndarray:
    """Which of the matrices are not NaN."""
    return np.isfinite(matrices).all(axis=(1, 2))


def inverted(matrices: Matrices) -> Matrices:
    """`T_b_a` from `T_a_b`."""
    result = matrices.copy()
    result[:, :3, :3] = matrices[:, :3, :3].mT
    result[:, :3, 3:] = -result[:, :3, :3] @ matrices[:, :3, 3:]
    return result


def parse_poses(matrices: Sequence[Any], labels: Sequence[str], *, allow_missing: bool = False) -> Matrices:
    """Check that each 4x4 or 3x4 nested list is a rigid motion. `labels` name them in messages."""
    poses = np.zeros((len(matrices), 4, 4))
    poses[:, 3, 3] = 1
    for pose, matrix, label in zip(poses, matrices, labels, strict=True):
        try:
            values = np.array(matrix, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            values = np.empty(0)
        if values.shape not in ((4, 4), (3, 4)):
            raise WhatwhereError(f"{label}: the pose must be 4 rows of 4 numbers, not {matrix!r}.")
        pose[: len(values)] = values
    missing = _missing(poses.reshape(-1, 16), labels, allow_missing)
    poses[missing] = np.eye(4)
    rotations = poses[:, :3, :3].clip(-2, 2)
    last_row_error = np.abs(poses[:, 3] - (0, 0, 0, 1)).max(axis=1)
    _refuse(last_row_error > RIGID_TOLERANCE, labels, "is not rigid: its last row is not 0 0 0 1. It may be transposed")
    rotation_error = np.abs(rotations @ rotations.mT - np.eye(3)).max(axis=(1, 2))
    _refuse(rotation_error > RIGID_TOLERANCE, labels, "is not rigid: its rotation is scaled or sheared")
    mirrored = np.linalg.det(rotations) < 0
    _refuse(mirrored, labels, "is not rigid: its rotation is a mirror image. One axis may be flipped")
    poses[missing] = np.nan
    return poses


def quaternion_poses(
    rows: Float64[np.ndarray, "n 7"], order: QuaternionOrder, labels: Sequence[str], *, allow_missing: bool = False
) -> Matrices:
    """Poses from rows of a position and a unit quaternion."""
    missing = _missing(rows, labels, allow_missing)
    quaternions = np.where(missing[:, None], 0.5, rows[:, 3:]).clip(-2, 2)
    stretched = np.abs(np.linalg.norm(quaternions, axis=1) - 1) > UNIT_TOLERANCE
    _refuse(stretched, labels, "has a quaternion whose length is not 1. The columns may be others")
    poses = from_rotations(Rotation.from_quat(np.roll(quaternions, -1 if order == "wxyz" else 0, 1)), rows[:, :3])
    poses[missing] = np.nan
    return poses


def from_rotations(rotations: Rotation, positions: Float64[np.ndarray, "n 3"]) -> Matrices:
    """The poses that rotate and then shift."""
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations.as_matrix(), positions
    return poses


def _hand_eye(values: Sequence[float] | None) -> Float64[np.ndarray, "4 4"]:
    if values is None:
        return np.eye(4)
    if len(values) == 7:
        return quaternion_poses(np.array([values], np.float64), "xyzw", ["--hand-eye"])[0]
    return parse_poses([np.reshape(values, (-1, 4))], ["--hand-eye"])[0]


def _missing(rows: np.ndarray, labels: Sequence[str], allowed: bool) -> np.ndarray:
    missing = ~np.isfinite(rows).all(axis=1)
    if not allowed:
        _refuse(missing, labels, "holds NaN, null or infinity. In a recording, --skip-missing leaves such poses out")
    return missing


def _refuse(faulty: np.ndarray, labels: Sequence[str], fault: str) -> None:
    if faulty.any():
        raise WhatwhereError(f"{labels[int(faulty.argmax())]}: the pose {fault}.")
