"""Clips made of images that are already in memory."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, UInt8
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.clip import Clip, Frame
from whatwhere.recordings.images import as_image
from whatwhere.recordings.lens import Lens
from whatwhere.recordings.limits import check_frames, check_pixels
from whatwhere.recordings.masks import as_mask
from whatwhere.recordings.poses import parse_poses

Arrays = Sequence[Any] | np.ndarray | torch.Tensor
"""One item a frame: a list, or a stack along the first axis."""


def array_clip(
    images: Arrays,
    camera: Camera | Sequence[Camera] | None,
    poses: Arrays | None,
    masks: Arrays | None,
    times: Arrays | None,
) -> Clip:
    """A clip that refers to the caller's images and masks, and converts each as it loads."""
    count = len(images)
    if count == 0:
        raise WhatwhereError("A recording needs at least one image.")
    check_frames(count, "The recording")
    cameras = [camera] * count if camera is None or isinstance(camera, Camera) else camera
    for kind, items in (("cameras", cameras), ("poses", poses), ("masks", masks), ("times", times)):
        if items is not None and len(items) != count:
            raise WhatwhereError(f"There are {count} images but {len(items)} {kind}. Give one for each image.")
    if not all(each is None or isinstance(each, Camera) for each in cameras):
        raise WhatwhereError("The camera must be a Camera(width, height, fx, fy, cx, cy), or one for each image.")
    names = [f"frame_{index:06d}" for index in range(count)]
    matrices = None if poses is None else parse_poses([_as_array(pose).tolist() for pose in poses], names)
    seconds = None if times is None else _checked_times(times)
    frames = [
        Frame(
            name,
            partial(_load, images, index, Lens(cameras[index]), name),
            cameras[index],
            None if matrices is None else matrices[index],
            None if seconds is None else seconds[index],
            None if masks is None or masks[index] is None else partial(_load_mask, masks, images, index, name),
        )
        for index, name in enumerate(names)
    ]
    height, width = frames[0].load().shape[:2]  # A wrong shape or size fails now, before any long work.
    check_pixels(width, height, names[0])
    return Clip("", frames)


def _checked_times(times: Arrays) -> list[float]:
    try:
        seconds = [float(time) for time in times]
    except (TypeError, ValueError) as error:
        raise WhatwhereError("Each time must be one number, in seconds.") from error
    if not np.isfinite(seconds).all() or (np.diff(seconds) < 0).any():
        raise WhatwhereError("Times must be finite seconds, in rising order.")
    return seconds


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.double() if values.is_floating_point() else values).numpy()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise WhatwhereError(f"The rows of {values!r} differ in length.") from error


def _load(images: Arrays, index: int, lens: Lens, name: str) -> UInt8[np.ndarray, "h w 3"]:
    return lens.rectify(as_image(images[index]).copy(), name)


def _load_mask(masks: Arrays, images: Arrays, index: int, name: str) -> Bool[np.ndarray, "h w"]:
    given = masks[index]
    values = np.asarray(given) if isinstance(given, Image.Image) else _as_array(given)
    mask = as_mask(values[0] if values.ndim == 3 and len(values) == 1 else values)
    height, width = as_image(images[index]).shape[:2]
    if mask.shape != (height, width):
        raise WhatwhereError(
            f"The mask of {name} is {mask.shape[1]}x{mask.shape[0]}, but its image is {width}x{height}."
        )
    return mask
