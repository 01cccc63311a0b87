"""A camera with its distortion: reading it from transforms.json, and resampling to and from a pinhole camera."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.distortion import Distortion, Plane
from whatwhere.recordings.limits import MAX_SIDE
from whatwhere.recordings.text import finite_number

MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "FULL_OPENCV", "OPENCV_FISHEYE")
OPENCV_KEYS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")  # In OpenCV's order.
RATIONAL_KEYS = ("k4", "k5", "k6")  # Tools disagree on what these mean, unless the model is named.
FISHEYE_KEYS = ("k1", "k2", "k3", "k4")
PACKED_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")  # The order of nerfstudio's `distortion_params`.
INTRINSIC_KEYS = ("w", "h", "fl_x", "fl_y", "cx", "cy", "camera_angle_x", "camera_angle_y")
LENS_KEYS = frozenset((*INTRINSIC_KEYS, *OPENCV_KEYS, "camera_model", "distortion_params", "is_fisheye"))
MAP_PIXELS = 2**18  # Distortion is smooth, so larger images interpolate a map of about this many points.


@dataclass(frozen=True)
class Lens:
    """What a frame's files must agree with, and how to make them a pinhole camera's."""

    camera: Camera | None
    distortion: Distortion = field(default_factory=Distortion)

    def check_size(self, size: tuple[int, int], path: str) -> None:
        """Refuse an image that was resized or cropped without its intrinsics."""
        camera = self.camera
        if camera is not None and size != (camera.width, camera.height):
            raise WhatwhereError(
                f"{path} is {size[0]}x{size[1]}, but its intrinsics are for {camera.width}x{camera.height}. "
                "If the images were resized, scale the intrinsics with them, or pass --resized."
            )

    def rectify(self, pixels: np.ndarray, path: str) -> np.ndarray:
        """Check the size and remove distortion. Colour is interpolated; depth and ids are not, and are 0 outside."""
        self.check_size((pixels.shape[1], pixels.shape[0]), path)
        if self.camera is None or not self.distortion:
            return pixels
        return _resample(pixels, _map(self.camera, self.distortion.apply))

    def restore(self, pixels: np.ndarray) -> np.ndarray:
        """Put an image, or a map of ids or depth, back on the stored image's pixels. Maps are 0 where not seen."""
        if self.camera is None or not self.distortion:
            return pixels
        return _resample(pixels, _map(self.camera, self.distortion.undo))

    def stored_points(self, points: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2"]:
        """Where points of the loaded image lie in the stored one."""
        if self.camera is None or not self.distortion:
            return points
        return np.stack(_through(self.camera, self.distortion.apply, points[..., 0], points[..., 1]), axis=-1)


def opencv_camera(size: tuple[int, int], fx: float, fy: float, cx: float, cy: float) -> Camera:
    """A camera from intrinsics that put the first pixel's centre at 0, not 0.5."""
    return Camera(*size, float(fx), float(fy), float(cx) + 0.5, float(cy) + 0.5)


def parse_lens(fields: Mapping[str, Any], image_size: tuple[int, int]) -> Lens:
    """Read one frame's intrinsics. `image_size` stands in for an absent `w` and `h`."""
    distortion = _distortion(fields)
    width, height = finite_number(fields, "w", image_size[0]), finite_number(fields, "h", image_size[1])
    if not (width.is_integer() and height.is_integer()):
        raise WhatwhereError(f'"w" and "h" must be whole numbers of pixels, not {width} and {height}.')
    fx, fy = _focal_length(fields, "x", width), _focal_length(fields, "y", height)
    focal = fy if fx is None else fx
    if focal is None:
        if distortion:
            raise WhatwhereError('Lens distortion is given without a focal length ("fl_x" or "camera_angle_x").')
        return Lens(None)
    cx, cy = finite_number(fields, "cx", width / 2), finite_number(fields, "cy", height / 2)
    camera = Camera(int(width), int(height), focal, focal if fy is None else fy, cx, cy)
    return Lens(camera, distortion)


def _focal_length(fields: Mapping[str, Any], axis: str, side: float) -> float | None:
    if f"fl_{axis}" in fields:
        return finite_number(fields, f"fl_{axis}")
    if (key := f"camera_angle_{axis}") not in fields:
        return None
    angle = finite_number(fields, key)
    if not 0 < angle < math.pi:
        raise WhatwhereError(f'"{key}" must be in radians, between 0 and pi, not {angle}.')
    return side / 2 / math.tan(angle / 2)


def _distortion(fields: Mapping[str, Any]) -> Distortion:
    if (model := fields.get("camera_model", "OPENCV")) not in MODELS:
        raise WhatwhereError(
            f"The camera model {model!r} is not supported. Use one of {', '.join(MODELS)}, "
            "or undistort the images first."
        )
    if (packed := fields.get("distortion_params")) is not None:
        if not isinstance(packed, list) or len(packed) != len(PACKED_KEYS):
            raise WhatwhereError(f'"distortion_params" must list {", ".join(PACKED_KEYS)}, not {packed!r}.')
        fields = {**fields, **dict(zip(PACKED_KEYS, packed, strict=True))}
    if model == "OPENCV_FISHEYE" or fields.get("is_fisheye"):
        return Distortion("fisheye", tuple(finite_number(fields, key, 0.0) for key in FISHEYE_KEYS))
    for key in RATIONAL_KEYS:
        if fields.get(key) and model != "FULL_OPENCV":
            raise WhatwhereError(
                f'"{key}" is {fields[key]}, which {model} does not have. '
                'Undistort the images first, or set "camera_model" to FULL_OPENCV or OPENCV_FISHEYE.'
            )
    return Distortion("opencv", tuple(finite_number(fields, key, 0.0) for key in OPENCV_KEYS))


def _through(camera: Camera, bend: Callable[..., Plane], x: np.ndarray, y: np.ndarray) -> Plane:
    x, y = bend((x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy)
    return x * camera.fx + camera.cx, y * camera.fy + camera.cy


@lru_cache(maxsize=4)
def _map(camera: Camera, bend: Callable[..., Plane]) -> Plane:
    """For each pixel, where to sample, with OpenCV's origin."""
    step = max(1, round((camera.width * camera.height / MAP_PIXELS) ** 0.5))
    # One more cell on every side, so that the image's border is interpolated too.
    x, y = ((np.arange(-1, side // step + 2) + 0.5) * step for side in (camera.width, camera.height))

    def full(coarse: np.ndarray) -> np.ndarray:
        bounded = (coarse - 0.5).clip(-MAX_SIDE, MAX_SIDE).astype(np.float32)
        fine = cv2.resize(bounded, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
        return np.nan_to_num(fine[step : step + camera.height, step : step + camera.width], nan=-1.0)

    x, y = _through(camera, bend, *np.meshgrid(x, y))
    return full(x), full(y)


def _resample(pixels: np.ndarray, source: Plane) -> np.ndarray:
    if pixels.ndim == 3:
        return cv2.remap(pixels, *source, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.remap(pixels.astype(np.float32), *source, cv2.INTER_NEAREST).astype(pixels.dtype)
