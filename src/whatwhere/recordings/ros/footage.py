"""A bag as footage: one topic's images, their CameraInfo and the camera's poses."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.clip import LazySequence
from whatwhere.recordings.distortion import Distortion
from whatwhere.recordings.footage import NO_LENS, Footage, Shot
from whatwhere.recordings.images import DIM, DIM_NOTE
from whatwhere.recordings.lens import Lens, opencv_camera
from whatwhere.recordings.limits import check_frames
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.ros.bag import Bag, Key, frame_of, stamp
from whatwhere.recordings.ros.motion import Motion
from whatwhere.recordings.ros.pixels import encoding_of, message_image

IMAGE_TYPES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
OPENCV_MODELS = ("", "none", "plumb_bob", "rational_polynomial", "radtan", "brown conrady")
FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")


def bag_footage(path: Path, reading: Reading) -> Footage:
    """Read the whole bag once, for times and poses. Pixels are read again when they are wanted."""
    bag = Bag(path)
    topic, notes = _image_topic(bag, reading.images)
    check_frames(bag.counts[topic], path)
    first = bag.first(topic)
    height, width = (pixels := message_image(first, f"{path}, {topic},")).shape[:2]
    if reading.bits is None and "16" in encoding_of(first) and pixels.max() <= DIM:
        notes += (DIM_NOTE,)
    lens, offset = NO_LENS, (0.0, 0.0, 0.0)
    given = reading.intrinsics is not None and (reading.distortion is not None or reading.fisheye is not None)
    if not given and (info := _camera_info(bag, topic, first.header.frame_id)):
        lens, offset = _lens(info, f"{path}: the CameraInfo of {topic}", rectified="rect" in re.split("[/_]", topic))

    motion = Motion(bag, reading) if reading.poses is None else None
    stamped = []
    for source, key, message in bag.messages([topic, *(motion.topics if motion else [])]):
        if source == topic:
            stamped.append((stamp(message.header, key), key))
        elif motion:
            motion.add(source, key, message)
    stamped.sort()
    poses = None
    if motion:
        poses, said = motion.camera_poses(first.header.frame_id, np.array([time for time, _ in stamped]))
        notes += (said,)

    def shot(index: int) -> Shot:
        name, (time, key) = f"frame_{index:06d}", stamped[index]
        return Shot(name, partial(_read, bag, topic, key, name), (width, height), lens, time)

    shots = LazySequence(shot, range(len(stamped)))
    return Footage(path, shots, poses and replace(poses, camera_offset=offset), layout="bag", notes=notes)


def _image_topic(bag: Bag, asked: str | None) -> tuple[str, tuple[str, ...]]:
    topics = bag.topics(*IMAGE_TYPES)
    if not topics:
        raise WhatwhereError(f"{bag.path} has no Image or CompressedImage topic. It has: {', '.join(bag.types)}.")
    if asked is not None:
        for topic in topics:
            if frame_of(topic) == frame_of(asked):
                return topic, ()
        raise WhatwhereError(f"{bag.path} has no images on {asked}. For --images, it has: {', '.join(topics)}.")

    def rank(topic: str) -> tuple[bool, bool]:
        encoding = encoding_of(bag.first(topic))
        return encoding.startswith(("16uc1", "32f")) or "depth" in topic.rpartition("/")[2].lower(), "mono" in encoding

    best, *others = sorted(topics, key=rank)
    return best, (f"Took the images from {best} (--images can name {', '.join(others)}).",) if others else ()


def _camera_info(bag: Bag, image_topic: str, frame: str) -> Any:
    """The CameraInfo in the images' namespace, or else the only one that has their frame."""
    infos = {topic: bag.first(topic) for topic in bag.topics("sensor_msgs/CameraInfo")}
    for space in list(Path(image_topic).parents)[:2]:  # The second is for image_raw/compressed.
        if (sibling := (space / "camera_info").as_posix()) in infos:
            return infos[sibling]
        if not image_topic.endswith("/compressed"):
            break
    alike = [info for info in infos.values() if frame_of(info.header.frame_id) == frame_of(frame)]
    return alike[0] if len(alike) == 1 else None


def _lens(info: Any, place: str, *, rectified: bool) -> tuple[Lens, tuple[float, float, float]]:
    """The lens, and where a rectified stereo camera lies in its frame. ROS 1 names the fields in upper case."""
    K, D, P = (np.asarray(getattr(info, name if hasattr(info, name) else name.lower())) for name in "KDP")
    rectified = rectified and P[0] != 0
    fx, fy, cx, cy = P[[0, 5, 2, 6]] if rectified else K[[0, 4, 2, 5]]
    if fx == 0:  # Never calibrated.
        return NO_LENS, (0.0, 0.0, 0.0)
    roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    whole = opencv_camera(
        (roi.width or info.width, roi.height or info.height), fx, fy, cx - roi.x_offset, cy - roi.y_offset
    )
    size = (whole.width // across, whole.height // down)
    camera = Camera(*size, whole.fx / across, whole.fy / down, whole.cx / across, whole.cy / down)
    if rectified:
        return Lens(camera), (-P[3] / fx, -P[7] / fy, 0.0)
    model, coefficients = info.distortion_model.lower(), tuple(D.tolist())
    if not np.isfinite(D).all():
        raise WhatwhereError(f"{place} has NaN or infinity in its distortion.")
    if model in FISHEYE_MODELS:
        return Lens(camera, Distortion("fisheye", coefficients[:4])), (0.0, 0.0, 0.0)
    if any(coefficients[8:]) or (model not in OPENCV_MODELS and any(coefficients)):
        raise WhatwhereError(f"{place} has the unknown distortion model {model!r}. Give the lens by options.")
    return Lens(camera, Distortion("opencv", coefficients[:8])), (0.0, 0.0, 0.0)


def _read(bag: Bag, topic: str, key: Key, name: str, bits: int | None = None) -> np.ndarray:
    return message_image(bag.fetch(topic, key), f"{bag.path}, {name},", bits)
