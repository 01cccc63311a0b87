"""The intrinsics and lens distortion of transforms.json, and resampling to a pinhole camera."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera

PINHOLE_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "FULL_OPENCV")
DISTORTION_KEYS = ("k1", "k2", "p1", "p2", "k3")  # In OpenCV's order.
UNSUPPORTED_KEYS = ("k4", "k5", "k6", "is_fisheye")
PACKED_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")  # The order of nerfstudio's `distortion_params`.
INTRINSIC_KEYS = ("w", "h", "fl_x", "fl_y", "cx", "cy", "camera_angle_x", "camera_angle_y")
LENS_KEYS = frozenset((*INTRINSIC_KEYS, "camera_model", "distortion_params", *DISTORTION_KEYS, *UNSUPPORTED_KEYS))


@dataclass(frozen=True)
class Lens:
    """What a frame's files must agree with, and how to make them a pinhole camera's."""

    camera: Camera | None
    distortion: tuple[float, ...] = (0.0,) * len(DISTORTION_KEYS)

    def check_size(self, size: tuple[int, int], path: str) -> None:
        """Refuse an image that was resized or cropped without its intrinsics."""
        camera = self.camera
        if camera is not None and size != (camera.width, camera.height):
            raise WhatwhereError(
                f"{path} is {size[0]}x{size[1]}, but its intrinsics are for {camera.width}x{camera.height}. "
                "If the images were resized, scale w, h, fl_x, fl_y, cx and cy with them."
            )

    def rectify(self, pixels: np.ndarray, path: str) -> np.ndarray:
        """Check the size and remove distortion. Colour is interpolated; depth and ids are not, and are 0 outside."""
        self.check_size((pixels.shape[1], pixels.shape[0]), path)
        if self.camera is None or not any(self.distortion):
            return pixels
        x, y = _source_pixels(self.camera, self.distortion)
        if pixels.ndim == 3:
            return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.remap(pixels.astype(np.float32), x, y, cv2.INTER_NEAREST).astype(pixels.dtype)


def finite_number(fields: Mapping[str, Any], key: str, default: float | None = None) -> float:
    """The value of a JSON field that must be a finite number."""
    value = fields.get(key, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise WhatwhereError(f'"{key}" must be a finite number, not {value!r}.')
    return float(value)


def parse_lens(fields: Mapping[str, Any], image_size: tuple[int, int]) -> Lens:
    """Read one frame's intrinsics. `image_size` stands in for an absent `w` and `h`."""
    distortion = _distortion(fields)
    width, height = finite_number(fields, "w", image_size[0]), finite_number(fields, "h", image_size[1])
    if not (width.is_integer() and height.is_integer()):
        raise WhatwhereError(f'"w" and "h" must be whole numbers of pixels, not {width} and {height}.')
    fx, fy = _focal_length(fields, "x", width), _focal_length(fields, "y", height)
    focal = fy if fx is None else fx
    if focal is None:
        if any(distortion):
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


def _distortion(fields: Mapping[str, Any]) -> tuple[float, ...]:
    if (model := fields.get("camera_model", "OPENCV")) not in PINHOLE_MODELS:
        raise WhatwhereError(
            f"The camera model {model!r} is not supported. Use one of {', '.join(PINHOLE_MODELS)}, "
            "or undistort the images first."
        )
    if (packed := fields.get("distortion_params")) is not None:
        if not isinstance(packed, list) or len(packed) != len(PACKED_KEYS):
            raise WhatwhereError(f'"distortion_params" must list {", ".join(PACKED_KEYS)}, not {packed!r}.')
        fields = {**fields, **dict(zip(PACKED_KEYS, packed, strict=True))}
    for key in UNSUPPORTED_KEYS:
        if fields.get(key):
            raise WhatwhereError(
                f'"{key}" is {fields[key]}, but only the distortion terms {", ".join(DISTORTION_KEYS)} are supported. '
                "Undistort the images first."
            )
    return tuple(finite_number(fields, key, 0.0) for key in DISTORTION_KEYS)


@lru_cache(maxsize=4)
def _source_pixels(camera: Camera, distortion: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    # OpenCV puts the first pixel's centre at 0, not 0.5.
    matrix = np.array([[camera.fx, 0, camera.cx - 0.5], [0, camera.fy, camera.cy - 0.5], [0, 0, 1]])
    size = (camera.width, camera.height)
    return cv2.initUndistortRectifyMap(matrix, np.array(distortion), np.eye(3), matrix, size, cv2.CV_32FC1)
