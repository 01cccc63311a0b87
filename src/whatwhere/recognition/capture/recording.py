"""A lesson from posed photographs of one still object."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.hull import close_unseen_side, overlaps, visual_hull
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.capture.masked import ball_of_masks, masked_shots
from whatwhere.recognition.capture.shots import Shot, Sight, bearings, spread_out
from whatwhere.recognition.capture.tangency import align_silhouettes
from whatwhere.recognition.capture.volume import Volume
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Recording

MOST_VIEWS = 48
MOST_MASKS = 64


def lesson_from_recording(
    recording: Recording, *, box: Sequence[float] | None = None, box_frame: str | int | None = None
) -> Lesson:
    """Find the object in a recording, and return its views and its surface."""
    frames = [frame for frame in recording.clips[0].frames if frame.load_mask]
    if len(frames) < 8:
        raise WhatwhereError("Teaching needs at least 8 frames with masks.")
    axes = np.array([Sight.of(frame).T_world_camera[:3, 2] for frame in frames])
    shots = masked_shots([frames[n] for n in spread_out(axes, MOST_MASKS)])
    ball = ball_of_masks(shots)
    shots, fits = align_silhouettes(shots, ball)
    volume, shots = visual_hull([shot for shot, fit in zip(shots, fits, strict=True) if fit], ball)
    return _lesson(close_unseen_side(volume, shots), shots)


def _lesson(volume: Volume, shots: Sequence[Shot]) -> Lesson:
    surface = volume.surface
    centre = (surface.points.min(axis=0) + surface.points.max(axis=0)) / 2
    T_world_object = np.eye(4)
    T_world_object[:3, 3] = centre
    T_object_world = np.linalg.inv(T_world_object)
    chosen = [shots[n] for n in spread_out(bearings(shots, centre), MOST_VIEWS)]
    views = [Observation(shot.image, shot.camera, T_object_world @ shot.T_world_camera, shot.mask) for shot in chosen]
    return Lesson(views, surface.points - centre, surface.areas, T_world_object=T_world_object)
