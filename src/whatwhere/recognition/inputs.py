"""Callers' images, masks and poses, checked and converted."""

import math
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Pose
from whatwhere.recordings.images import as_image
from whatwhere.recordings.native import parse_poses
from whatwhere.recordings.observation import MovingCamera, Observation

ASSUMED_FIELD_OF_VIEW = math.radians(50)  # Across the longer side: an ordinary lens.
SMALLEST_SIDE = 8  # Pixels.

ImageLike = np.ndarray | Image.Image | torch.Tensor
PoseLike = ArrayLike | torch.Tensor


def as_observation(
    image: ImageLike, camera: Camera | None, T_world_camera: PoseLike | None, mask: ImageLike | None
) -> Observation:
    """One look, whose parts agree with each other."""
    pixels = as_image(image)
    height, width = pixels.shape[:2]
    if min(height, width) < SMALLEST_SIDE:
        raise WhatwhereError(f"The image is {width}x{height}, but each side needs at least {SMALLEST_SIDE} pixels.")
    if camera is not None and (as_camera(camera).width, camera.height) != (width, height):
        raise WhatwhereError(
            f"The image is {width}x{height}, but its camera is for {camera.width}x{camera.height}. "
            f"If the image was resized, pass camera.resized({width}, {height})."
        )
    pose = None if T_world_camera is None else as_pose(T_world_camera)
    return Observation(pixels, camera, pose, None if mask is None else _as_mask(mask, width, height))


def kept(seen: Observation) -> Observation:
    """With its own copy of the image, since drivers reuse their buffers."""
    return replace(seen, image=seen.image.copy())


def take_look(moving_camera: MovingCamera, *, masked: bool) -> Observation:
    """What a caller's camera sees now, with intrinsics and a pose. Its mask counts only if `masked`."""
    given = moving_camera.look()
    if not isinstance(given, Observation) or given.camera is None or given.T_world_camera is None:
        raise WhatwhereError("A camera's look() must give an Observation with a camera and a T_world_camera.")
    return kept(as_observation(given.image, given.camera, given.T_world_camera, given.mask if masked else None))


def as_camera(camera: object) -> Camera:
    """Refuse anything else, such as a bare matrix."""
    if not isinstance(camera, Camera):
        raise WhatwhereError(
            f"The camera must be a whatwhere.Camera(width, height, fx, fy, cx, cy), not {type(camera).__name__}."
        )
    return camera


def as_pose(T_world_camera: PoseLike) -> Pose:
    """A copy whose rotation is exact, since rounding in it would pass for a turn."""
    (pose,) = as_poses([T_world_camera], ["T_world_camera"])
    left, _, right = np.linalg.svd(pose[:3, :3])
    if np.abs(left @ right - pose[:3, :3]).max() > 1e-12:
        pose[:3, :3] = left @ right
    return pose


def as_poses(poses: list[PoseLike], labels: list[str]) -> Float[np.ndarray, "n 4 4"]:
    """Copies of rigid motions. `labels` name them in messages."""
    return parse_poses([pose.tolist() if isinstance(pose, torch.Tensor) else pose for pose in poses], labels)


def assumed_camera(image: np.ndarray, like: Camera | None = None) -> Camera:
    """For an image without intrinsics: `like` if the image has its shape, else an ordinary lens."""
    height, width = image.shape[:2]
    if like is not None and abs(like.width * height / like.height - width) <= 1:
        return like.resized(width, height)
    focal = max(width, height) / 2 / math.tan(ASSUMED_FIELD_OF_VIEW / 2)
    return Camera(width, height, focal, focal, width / 2, height / 2)


def _as_mask(mask: ImageLike, width: int, height: int) -> Bool[np.ndarray, "h w"]:
    values = mask.detach().cpu().float().numpy() if isinstance(mask, torch.Tensor) else np.asarray(mask)
    values = values.squeeze()
    if values.ndim == 3 and values.shape[2] == 3:
        values = values.max(axis=2)
    if values.shape != (height, width) or values.dtype.kind not in "buif":
        raise WhatwhereError(
            f"The mask must be numbers of the image's shape {(height, width)}, not {values.dtype} {values.shape}."
        )
    if not (inside := values > 0.5).any():
        raise WhatwhereError("The mask is empty. Pass none if you do not know where the object is.")
    return inside
