"""The pixels of sensor_msgs' Image and CompressedImage."""

import re
from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.images import as_image, full_range, read_image
from whatwhere.recordings.limits import check_pixels

CHANNELS = {"mono": [0], "rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2], "bgra": [2, 1, 0]}
GENERIC = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc1": "mono16"}  # OpenCV's own channel order.
PACKED_YUV = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
PLANAR_YUV = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
BAYER = {
    "bayer_rggb": cv2.COLOR_BayerRGGB2RGB,
    "bayer_bggr": cv2.COLOR_BayerBGGR2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2RGB,
    "bayer_grbg": cv2.COLOR_BayerGRBG2RGB,
}


def encoding_of(message: Any) -> str:
    """How the pixels were laid out, before any compression."""
    return str(message.encoding if hasattr(message, "encoding") else message.format).lower()


def message_image(message: Any, label: str, bits: int | None = None) -> UInt8[np.ndarray, "h w 3"]:
    """A raw or compressed image as RGB."""
    encoding = encoding_of(message)
    if not hasattr(message, "encoding"):
        image = read_image(f"{label} ({encoding})", upright=False, bits=bits, content=message.data.tobytes())
        mosaic = BAYER.get(encoding[: len("bayer_rggb")]) if (image == image[..., :1]).all() else None
        return image if mosaic is None else cv2.cvtColor(np.ascontiguousarray(image[..., 0]), mosaic)
    width, height = message.width, message.height
    check_pixels(width, height, label)
    if encoding in PACKED_YUV and width % 2 == 0:
        return cv2.cvtColor(_rows(message, height, 2 * width, label).reshape(height, width, 2), PACKED_YUV[encoding])
    if encoding in PLANAR_YUV and width % 2 == height % 2 == 0:
        return cv2.cvtColor(_rows(message, height * 3 // 2, width, label), PLANAR_YUV[encoding])
    match = re.fullmatch(r"(\D+)(8|16)", GENERIC.get(encoding, encoding))
    if match is None or match[1] not in CHANNELS | BAYER:
        raise WhatwhereError(
            f"{label} has the encoding {encoding!r}. Mono, RGB, BGR and Bayer images of 8 or 16 bits can be read, "
            "and YUV ones of even size. To choose another topic, pass --images."
        )
    layout, depth = match[1], int(match[2]) // 8
    count = 1 if layout == "mono" or layout in BAYER else len(layout)
    stored = _rows(message, height, width * count * depth, label).view(
        f"{'>' if message.is_bigendian else '<'}u{depth}"
    )
    pixels = full_range(stored.astype(f"u{depth}"), bits).reshape(height, width, count)
    return as_image(cv2.cvtColor(pixels, BAYER[layout]) if layout in BAYER else pixels[..., CHANNELS[layout]])


def _rows(message: Any, count: int, length: int, label: str) -> np.ndarray:
    """The bytes of each row, without the padding that `step` allows."""
    step = max(message.step, length)
    if not 0 < count * length <= count * step <= len(message.data):
        raise WhatwhereError(f"{label} has {len(message.data)} bytes, which is not {message.width}x{message.height}.")
    return np.ascontiguousarray(message.data[: count * step].reshape(count, step)[:, :length])
