"""Other ways to read the same files: the poses that each gives, and the options that ask for it."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from whatwhere.recordings.check.pairs import Place
from whatwhere.recordings.clip import Clip
from whatwhere.recordings.poses import Matrices, StoredPoses, inverted
from whatwhere.recordings.reading import Axes, QuaternionOrder, Reading, flag
from whatwhere.recordings.sidecar import find_table
from whatwhere.recordings.table import read_pose_table

MOST_SHIFT = 30  # Frames.
_NONE = np.zeros((0, 4, 4))
FORMATS = {
    "native": StoredPoses(_NONE, axes="opengl"),
    "colmap": StoredPoses(_NONE, world_to_camera=True, quaternion_order="wxyz"),
    "kubric": StoredPoses(_NONE, axes="opengl", quaternion_order="wxyz"),
    "bop": StoredPoses(_NONE, world_to_camera=True),
    "tum": StoredPoses(_NONE, quaternion_order="xyzw"),
}
MISTAKES = {
    "invert_poses": "the poses are inverted (world-to-camera for camera-to-world, or the reverse)",
    "camera_axes": "the camera's axes follow another convention",
    "quaternion_order": "the quaternions were read in the wrong order",
    "focal_scale": "the focal length is wrong",
    "frame_shift": "the poses are shifted in time against the images",
}


def convention(clip: Clip, reading: Reading) -> StoredPoses:
    """What the clip's format says of its poses."""
    table = reading.poses
    if table is None and clip.layout == "images" and clip.folder is not None:
        table = find_table(clip.folder)
    if table is not None:
        return read_pose_table(Path(table), skip_missing=reading.skip_missing).poses
    if clip.layout == "bag":  # Its axes depend on the frame that has the poses, which only the reader's note tells.
        body = any("x forward" in note for note in clip.notes)
        return StoredPoses(_NONE, axes=reading.camera_axes or ("ros" if body else "opencv"), quaternion_order="xyzw")
    return FORMATS.get(clip.layout or "", StoredPoses(_NONE))


class Rereader:
    """The motions between pairs of frames under any other reading, without opening the files again."""

    def __init__(self, clips: Sequence[Clip], reading: Reading, places: Sequence[tuple[Place, Place]]) -> None:
        self.reading = reading
        stored = convention(clips[places[0][0].clip], reading)
        poses: list[np.ndarray | None] = [None]
        rows: dict[tuple[int, int], int] = {}
        self._rows: dict[Place, list[int]] = {}
        for clip, middle in {place for ends in places for place in ends}:
            frames, window = clips[clip].frames, range(middle - MOST_SHIFT, middle + MOST_SHIFT + 1)
            for index in window:
                if 0 <= index < len(frames) and (clip, index) not in rows:
                    rows[clip, index] = len(poses)
                    poses.append(frames[index].T_world_camera)
            self._rows[Place(clip, middle)] = [rows.get((clip, index), 0) for index in window]
        given = np.array([np.full((4, 4), np.nan) if pose is None else pose for pose in poses])
        self._stored = _as_stored(given, stored, reading)
        self._poses: dict[tuple[object, ...], Matrices] = {}

    def conventions(self) -> list[Reading]:
        """The reading with each choice of direction, axes and quaternion order."""
        stored, given = self._stored, self.reading

        def choices(values: Sequence[Any], chosen: str | None, own: str | None) -> list[Any]:
            """The format's own value is spelt out only if the user did so."""
            return [own if chosen == own else None, *(value for value in values if value != own)]

        return [
            replace(given, invert_poses=invert, camera_axes=axes, quaternion_order=order)
            for invert in (False, True)
            for axes in choices(get_args(Axes), given.camera_axes, stored.axes)
            for order in choices(get_args(QuaternionOrder), given.quaternion_order, stored.quaternion_order)
        ]

    def motions(self, reading: Reading, places: Sequence[tuple[Place, Place]]) -> Matrices:
        """Each pair's `T_second_first`, or NaN where a shift leaves it no pose."""
        key = reading.invert_poses, reading.camera_axes, reading.quaternion_order
        if key not in self._poses:
            self._poses[key] = self._stored.in_world(reading) @ self._stored.camera_mount(reading)
        column = MOST_SHIFT + reading.frame_shift - self.reading.frame_shift
        first, second = (self._poses[key][[self._rows[ends[end]][column] for ends in places]] for end in (0, 1))
        return inverted(second) @ first


def changes(given: Reading, mended: Reading) -> list[str]:
    """The options in which two readings differ."""
    return [option for option in MISTAKES if getattr(given, option) != getattr(mended, option)]


def arguments(reading: Reading, options: Sequence[str] | None = None) -> list[str]:
    """A reading, or some of its options, as words of a command line. Defaults are left out."""
    words = []
    for field in fields(reading):
        value = getattr(reading, field.name)
        if (options is None or field.name in options) and np.any(value != field.default):
            values = () if value is True else value if isinstance(value, tuple | list) else (value,)
            words += [flag(field.name), *map(str, values)]
    return words


def advice(given: Reading, mended: Reading) -> str:
    """What to change on the command line, in words that can follow a colon."""
    changed = changes(given, mended)
    added, dropped = (" ".join(arguments(reading, changed)) for reading in (mended, given))
    if added and dropped:
        return f"pass {added} in place of {dropped}"
    return f"pass {added}" if added else f"leave out {dropped}"


def _as_stored(poses: Matrices, stored: StoredPoses, reading: Reading) -> StoredPoses:
    """Undo a reading, to get the numbers in the file."""
    matrices = poses @ np.linalg.inv(stored.camera_mount(reading))
    matrices[:, :3, 3] /= reading.pose_scale
    if stored.world_to_camera != reading.invert_poses:
        matrices = inverted(matrices)
    if reading.quaternion_order not in (None, stored.quaternion_order):
        other: QuaternionOrder = "xyzw" if reading.quaternion_order == "wxyz" else "wxyz"
        matrices = StoredPoses(matrices).in_world(Reading(quaternion_order=other))
    return replace(stored, matrices=matrices)
