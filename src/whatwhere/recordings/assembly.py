"""From footage and the reading options to a clip: the same steps for every format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.clip import Clip, Frame, LazySequence
from whatwhere.recordings.distortion import Distortion
from whatwhere.recordings.folders import image_files, natural_order
from whatwhere.recordings.footage import Footage, Shot
from whatwhere.recordings.images import DIM_NOTE, IMAGE_SUFFIXES, image_size, is_dim
from whatwhere.recordings.interpolation import interpolate
from whatwhere.recordings.lens import Lens, opencv_camera
from whatwhere.recordings.limits import check_frames
from whatwhere.recordings.masks import read_fitting_mask
from whatwhere.recordings.poses import Matrices, has_pose
from whatwhere.recordings.reading import Reading, flag
from whatwhere.recordings.sidecar import with_table

POSE_OPTIONS = (
    *("quaternion_order", "invert_poses", "pose_scale", "camera_axes"),
    *("hand_eye", "time_shift", "frame_shift", "max_gap"),
)
LAYOUT_OPTIONS = {
    "images": ("bag", "colmap", "kitti", "bop"),
    "bits": ("images", "bag", "native", "colmap", "tum", "kitti", "bop", "kubric"),
    "pose_topic": ("bag",),
    "world_frame": ("bag",),
    "camera_frame": ("bag",),
}
_DEFAULTS = Reading()


def assemble(footage: Footage, reading: Reading) -> Clip:
    """Order the shots, give each its lens and pose, and leave out those that the poses do not reach."""
    check_frames(len(footage.shots), footage.source)
    for option, layouts in LAYOUT_OPTIONS.items():
        if getattr(reading, option) is not None and footage.layout not in layouts:
            raise WhatwhereError(f"{flag(option)} does not apply to {footage.source}, only to: {', '.join(layouts)}.")
    footage = _timed(_ordered(footage, reading), reading)
    lenses = _lenses(footage, reading)
    calibrated = any(lens.camera is not None for lens in lenses.values())
    footage, poses = _posed(footage, reading, calibrated)
    shots, notes = footage.shots, footage.notes
    if reading.bits is None and footage.layout == "images" and is_dim(str(shots[0].file)):
        notes += (DIM_NOTE,)
    posed = np.zeros(len(shots), bool) if poses is None else has_pose(poses)
    kept: Sequence[int] = range(len(shots))
    # Without intrinsics a pose is of no use, so no frame is lost for want of one.
    if poses is not None and calibrated and not posed.all() and not _lists_unposed_frames(footage, reading):
        if not (kept := np.flatnonzero(posed).tolist()):
            raise WhatwhereError(f"No frame of {footage.source} is left with a pose.")
        notes += (f"Left out {len(shots) - len(kept)} of the {len(shots)} frames of {footage.source}: no pose.",)

    masks = {} if reading.masks is None else _mask_files(footage, Path(reading.masks))

    def frame(position: int) -> Frame:
        index = kept[position]
        shot = shots[index]
        lens, label = lenses[id(shot.lens)], shot.file or shot.name
        pose = poses[index] if poses is not None and posed[index] else None
        read_mask = partial(_read_mask, masks[shot.name], shot) if shot.name in masks else shot.read_mask
        mask = read_mask and partial(_load, read_mask, lens, label)
        read = shot.read if reading.bits is None else partial(shot.read, bits=reading.bits)
        return Frame(shot.name, partial(_load, read, lens, label), lens.camera, pose, shot.time, mask, lens=lens)

    frames = LazySequence(frame, range(len(kept)))
    lazy, source = isinstance(shots, LazySequence), footage.source
    return Clip(
        footage.name,
        frames if lazy else list(frames),
        source if source.is_dir() else None if lazy else source.parent,
        source if footage.layout == "native" else None,
        footage.layout,
        [str(source.absolute())] if lazy else [shot.file for shot in shots if shot.file],
        notes,
    )


def _ordered(footage: Footage, reading: Reading) -> Footage:
    if reading.order != "name" or isinstance(footage.shots, LazySequence):
        return footage
    order = sorted(range(len(footage.shots)), key=lambda index: natural_order(footage.shots[index].name))
    if order == sorted(order):
        return footage
    poses = footage.poses
    if poses is not None and poses.times is not None:
        raise WhatwhereError(f"The poses of {footage.source} go by time, so --order name would part them from it.")
    shots = [replace(footage.shots[index], time=None) for index in order]
    return replace(footage, shots=shots, poses=poses and replace(poses, matrices=poses.matrices[order]))


def _timed(footage: Footage, reading: Reading) -> Footage:
    if (fps := reading.fps) is None:
        return footage
    shots, start = footage.shots, footage.shots[0].time or 0.0
    timed = LazySequence(lambda index: replace(shots[index], time=start + index / fps), range(len(shots)))
    return replace(footage, shots=timed if isinstance(shots, LazySequence) else list(timed))


def _lenses(footage: Footage, reading: Reading) -> dict[int, Lens]:
    """The lens to use in place of each stored one, by the stored one's identity. Lazy shots share one."""
    lenses = {}
    for shot in footage.shots[:1] if isinstance(footage.shots, LazySequence) else footage.shots:
        if id(shot.lens) not in lenses:
            lenses[id(shot.lens)] = lens = _lens(shot, reading)
            lens.check_size(shot.size, shot.file or f"{footage.source}, {shot.name},")
    return lenses


def _lens(shot: Shot, reading: Reading) -> Lens:
    camera, distortion = shot.lens.camera, shot.lens.distortion
    if reading.intrinsics is not None:
        camera = opencv_camera(shot.size, *reading.intrinsics)
    elif reading.fov_degrees is not None:
        camera = Camera.from_fov(*shot.size, math.radians(reading.fov_degrees))
    if reading.distortion is not None:
        distortion = Distortion("opencv", tuple(reading.distortion))
    elif reading.fisheye is not None:
        distortion = Distortion("fisheye", tuple(reading.fisheye))
    if camera is None:
        if distortion or reading.resized or reading.focal_scale != 1:
            raise WhatwhereError("The recording has no intrinsics for the lens options to act on. Give --intrinsics.")
        return shot.lens
    if reading.resized:
        camera = camera.resized(*shot.size)
    return Lens(replace(camera, fx=camera.fx * reading.focal_scale, fy=camera.fy * reading.focal_scale), distortion)


def _posed(footage: Footage, reading: Reading, calibrated: bool) -> tuple[Footage, Matrices | None]:
    """The poses of the table that the options name, of one that lies with the images, or of the format."""
    if reading.poses is not None:
        footage = with_table(footage, Path(reading.poses), reading)
    if reading.poses is not None or footage.table is None:
        return footage, _poses(footage, reading)
    try:
        found = with_table(footage, footage.table, reading)
        return replace(found, notes=(*found.notes, f"Took the poses from {footage.table}.")), _poses(found, reading)
    except WhatwhereError as error:
        if calibrated:
            raise
        # Nobody asked for this file, and without intrinsics nothing needs it.
        return replace(footage, notes=(*footage.notes, f"Read no poses. {error}")), None


def _poses(footage: Footage, reading: Reading) -> Matrices | None:
    """Each shot's `T_world_camera`, or NaN."""
    if (stored := footage.poses) is None:
        for option in POSE_OPTIONS:
            if (value := getattr(reading, option)) is not None and np.any(value != getattr(_DEFAULTS, option)):
                remedy = footage.notes[-1] if footage.layout == "bag" else "Give --poses."
                raise WhatwhereError(f"{footage.source} has no poses for {flag(option)} to act on. {remedy}")
        return None
    poses = stored.in_world(reading)
    if stored.times is not None or reading.time_shift:
        if footage.shots[0].time is None:
            raise WhatwhereError(f"The frames of {footage.source} have no times. Give --fps, or use --frame-shift.")
        times = np.array([shot.time for shot in footage.shots])
        clock = times if stored.times is None else stored.times
        poses = interpolate(clock, poses, times + reading.time_shift, reading.max_gap)
        if not has_pose(poses).any():
            raise WhatwhereError(
                f"No image of {footage.source} has a pose: the images run from {times[0]:.3f} to {times[-1]:.3f} s, "
                f"and the poses from {clock[0]:.3f} to {clock[-1]:.3f} s. "
                f"If they began together, pass --time-shift {clock[0] - times[0]:.6f}; if poses are sparse, --max-gap."
            )
    if reading.frame_shift:
        sources = np.arange(len(poses)) + reading.frame_shift
        inside = (sources >= 0) & (sources < len(poses))
        poses = np.where(inside[:, None, None], poses[sources.clip(0, len(poses) - 1)], np.nan)
    return poses @ stored.camera_mount(reading)


def _lists_unposed_frames(footage: Footage, reading: Reading) -> bool:
    """Whether the frames that have no pose were listed so on purpose, as the native format allows."""
    asked = reading.skip_missing or reading.poses or reading.time_shift or reading.frame_shift
    return footage.layout == "native" and not asked


def _mask_files(footage: Footage, folder: Path) -> dict[str, Path]:
    """The masks by their shots' names. That of `a.jpg` is `a.png`, or `a.jpg.png` as COLMAP has it."""
    stems = {file.absolute(): Path(file.stem) for file in image_files(folder)}
    files = {stem.stem if stem.suffix.lower() in IMAGE_SUFFIXES else stem.name: file for file, stem in stems.items()}
    if not (found := {shot.name: files[shot.name] for shot in footage.shots if shot.name in files}):
        raise WhatwhereError(f"{folder} holds no mask that is named like a frame, such as {footage.shots[0].name}.png.")
    return found


def _read_mask(path: Path, shot: Shot) -> np.ndarray:
    upright = shot.lens.camera is None
    size = shot.size if shot.file is None else image_size(shot.file, upright=upright)
    return read_fitting_mask(path, size, upright=upright)


def _load(read: Callable[[], np.ndarray], lens: Lens, label: str) -> np.ndarray:
    return lens.rectify(read(), label)
