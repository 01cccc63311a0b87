"""A lesson from posed photographs of one still object."""

from collections.abc import Sequence

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.aim import Pointer, ball_of_box, ball_of_convergence
from whatwhere.recognition.capture.frames import frame_named, posed_frames, shortfall
from whatwhere.recognition.capture.hollows import hollow_out
from whatwhere.recognition.capture.hull import close_unseen_side, visual_hull
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.capture.masked import ball_of_masks, cut_to_mask, mask_box, masked_shots
from whatwhere.recognition.capture.search import find_object, outline_solid
from whatwhere.recognition.capture.shots import Shot, bearings, spread_out
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.capture.tangency import align_silhouettes
from whatwhere.recognition.capture.volume import Volume
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Recording

MOST_VIEWS = 48
MOST_MASKS = 64
ENOUGH_MASKS = 24  # With fewer, the frames without masks are searched as well.


def lesson_from_recording(
    recording: Recording, *, box: Sequence[float] | None = None, box_frame: str | int | None = None
) -> Lesson:
    """Find the object that the masks mark, or the box, or else the one that the views converge on.

    `box` is the left, top, width and height in the stored pixels of `box_frame`: a name or an index.
    """
    frames = posed_frames(recording)
    if box is None and box_frame is not None:
        raise WhatwhereError("A box's frame was given without a box.")
    pointer = None if box is None else Pointer.checked(frame_named(recording, box_frame), box).undistorted()
    marked = [frame for frame in frames if frame.load_mask]
    shots = masked_shots(marked, MOST_MASKS)
    if pointer is not None and (len(shots) < 2 or not pointer.holds(ball_of_masks(shots).centre)):
        marked, shots = [], []
    if marked and not shots:
        raise WhatwhereError("Every mask is empty or full. A mask is white on the object and black elsewhere.")
    if not shots:
        return _lesson(*_searched(frames, pointer))

    reason = shortfall(shots, ball_of_masks(shots).centre)
    if len(marked) < len(frames) and (reason or len(shots) < ENOUGH_MASKS):
        try:
            return _lesson(*_searched(frames, pointer or _pointer_at_mask(shots)))
        except WhatwhereError:
            if reason:
                raise
    if reason:
        raise WhatwhereError(reason)
    return _lesson(shots, None)


def lesson_from_solid(frames: Sequence[Frame], solid: Volume, support: Plane | None) -> Lesson:
    """The same for frames whose object has been found roughly."""
    return _lesson([cut_to_mask(shot) for shot in outline_solid(frames, solid, support)], support)


def _searched(frames: Sequence[Frame], pointer: Pointer | None) -> tuple[list[Shot], Plane | None]:
    ball = ball_of_convergence(frames) if pointer is None else ball_of_box(frames, pointer)
    shots, support = find_object(frames, ball, pointer)
    return [cut_to_mask(shot) for shot in shots], support


def _pointer_at_mask(shots: Sequence[Shot]) -> Pointer:
    """The box of a mask of middling size, which is the least likely to be a wrong one."""
    frame = sorted(shots, key=lambda shot: shot.silhouette.sum() / shot.camera.fx**2)[len(shots) // 2].frame
    return Pointer.checked(frame, mask_box(Shot.load(frame, masked=True)))


def _solid(shots: Sequence[Shot], support: Plane | None) -> tuple[Volume, list[Shot]]:
    """The object's shape, and the shots that agree with it, at their corrected poses."""
    ball = ball_of_masks(shots)
    shots, fits = align_silhouettes(shots, ball)
    volume, shots = visual_hull([shot for shot, fit in zip(shots, fits, strict=True) if fit], ball)
    if support is not None:
        volume = volume.holding(np.minimum(volume.values, volume.heights(support.normal, support.level)))
    return hollow_out(close_unseen_side(volume, shots), shots), shots


def _lesson(shots: Sequence[Shot], support: Plane | None) -> Lesson:
    volume, shots = _solid(shots, support)
    surface = volume.surface
    centre = (surface.points.min(axis=0) + surface.points.max(axis=0)) / 2
    T_world_object = np.eye(4)
    T_world_object[:3, 3] = centre
    T_object_world = np.linalg.inv(T_world_object)
    chosen = [shots[n] for n in spread_out(bearings(shots, centre), MOST_VIEWS)]
    views = [Observation(shot.image, shot.camera, T_object_world @ shot.T_world_camera, shot.mask) for shot in chosen]
    return Lesson(views, surface.points - centre, surface.areas, T_world_object=T_world_object)
