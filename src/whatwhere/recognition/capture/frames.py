"""Which frames of a recording can teach, and what to tell the user when too few can."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.shots import Sight, bearings, spread_out
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.recording import Recording

LEAST_VIEWS = 12
LEAST_ARC = math.radians(60)
SAME_VIEW = math.radians(2)
ADVICE = "Move the camera all round the object, at two or three heights, for 30 views or more."


def posed_frames(recording: Recording) -> list[Frame]:
    """The frames that have both intrinsics and a pose."""
    if len(recording.clips) != 1:
        raise WhatwhereError(
            f"The recording has {len(recording.clips)} clips, each with its own world frame. Teach from one of them."
        )
    frames = list(recording.clips[0].frames)
    if all(frame.T_world_camera is None for frame in frames):
        raise WhatwhereError(
            "Teaching needs the camera's pose in each frame, and this recording has none. "
            "Give a format that has them, or --poses and --intrinsics. A program such as COLMAP can estimate both."
        )
    if all(frame.camera is None for frame in frames):
        raise WhatwhereError("Teaching needs the camera's intrinsics, and this recording has none.")
    frames = [frame for frame in frames if frame.camera is not None and frame.T_world_camera is not None]
    if len(frames) < LEAST_VIEWS:
        raise WhatwhereError(f"Teaching needs at least {LEAST_VIEWS} posed frames, not {len(frames)}. {ADVICE}")
    positions = np.array([Sight.of(frame).position for frame in frames])
    if np.ptp(positions, axis=0).max() <= 1e-9 * np.abs(positions).max():
        raise WhatwhereError(f"The camera stays in one place, so the views show no shape. {ADVICE}")
    return frames


def frame_named(recording: Recording, name: str | int | None) -> Frame:
    """The frame with this name, or else at this index. The default is the first."""
    frames = list(recording.clips[0].frames)
    found = next((frame for frame in frames if frame.name == name), None)
    if found is None:
        index = str(name if name is not None else 0)
        if not index.isdecimal() or int(index) >= len(frames):
            raise WhatwhereError(
                f"There is no frame {name!r}. Give a name, such as {frames[0].name}, or an index below {len(frames)}."
            )
        found = frames[int(index)]
    if found.camera is None or found.T_world_camera is None:
        raise WhatwhereError(f"Frame {found.name} lacks a pose or intrinsics. Draw the box on another.")
    return found


def by_pose(frames: Sequence[Frame], count: int) -> list[Frame]:
    """Up to `count` frames that differ most in place and direction."""
    poses = np.array([Sight.of(frame).T_world_camera for frame in frames])
    places = poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0)
    places /= np.sqrt((places**2).sum(axis=1).mean()) + 1e-30
    return [frames[n] for n in spread_out(np.hstack([places, poses[:, :3, 2]]), count)]


def facing(frames: Sequence[Frame], point: Float[np.ndarray, "3"]) -> list[Frame]:
    """The frames that have the point in view."""
    return [frame for frame in frames if (sight := Sight.of(frame)).sees(sight.project(point)[0])]


def by_bearing(frames: Sequence[Frame], point: Float[np.ndarray, "3"], count: int) -> list[Frame]:
    """Up to `count` frames, spread as evenly as can be around the point."""
    return [frames[n] for n in spread_out(bearings([Sight.of(frame) for frame in frames], point), count)]


def shortfall(sights: Sequence[Sight], point: Float[np.ndarray, "3"]) -> str | None:
    """Why these views of the point are too few or too alike to teach from, if they are."""
    directions = bearings(sights, point)
    angles = np.arccos(np.clip(directions @ directions.T, -1, 1))
    distinct: list[int] = []
    for n in range(len(sights)):
        if (angles[n, distinct] > SAME_VIEW).all():
            distinct.append(n)
    if len(sights) >= LEAST_VIEWS and angles.max() < LEAST_ARC:
        return (
            f"The views of the object span only {math.degrees(angles.max()):.0f} degrees, "
            f"and teaching needs {math.degrees(LEAST_ARC):.0f}. {ADVICE}"
        )
    if len(distinct) < LEAST_VIEWS:
        return f"Only {len(distinct)} different views show the object, and teaching needs {LEAST_VIEWS}. {ADVICE}"
    return None
