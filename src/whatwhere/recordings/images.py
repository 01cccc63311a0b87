"""Image files and in-memory images, to and from uint8 RGB arrays."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float32, Integer, UInt8
from PIL import ExifTags, Image, ImageOps

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.limits import PIXEL_LIMITS, check_pixels

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")
SIDEWAYS = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.
DIM = 16  # As bright as 12-bit data gets when it is taken for 16-bit.
DIM_NOTE = "The first image is nearly black. If the camera stores 10 or 12 bits in 16, pass --bits 10 or --bits 12."
FLOAT_SLACK = 0.01  # Interpolation and lighting leave float images slightly outside 0..1.


def read_image(
    path: str | Path, *, upright: bool = True, bits: int | None = None, content: bytes | None = None
) -> UInt8[np.ndarray, "h w 3"]:
    """Read an image as RGB, turned as its EXIF tag says unless `upright` is false.

    A 16-bit image uses only its lowest `bits`. With the file's `content`, the path only names it in messages.
    """
    with opened_image(path, content) as image:
        if bits is not None and _is_deep(image):  # Pillow would keep only the upper byte of each colour.
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
            if (deep := cv2.imdecode(np.frombuffer(content or Path(path).read_bytes(), np.uint8), flags)) is None:
                raise WhatwhereError("it is damaged or cut short")
            return _from_array(full_range(deep[..., ::-1], bits), channels_first=False)
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        return _from_array(_pixels(image), channels_first=False)


def full_range(values: np.ndarray, bits: int | None) -> np.ndarray:
    """16-bit values that use only their lowest `bits`, stretched to use all. Other values stay as they are."""
    if bits is None or values.dtype != np.uint16:
        return values
    return np.rint(values * np.float32(65535 / (2**bits - 1))).clip(max=65535).astype(np.uint16)


def is_dim(path: str | Path) -> bool:
    """Whether an image has 16 bits and leaves the highest unused."""
    with opened_image(path) as image:
        return _is_deep(image) and bool(_from_array(_pixels(image), channels_first=False).max() <= DIM)


def read_floats(path: str | Path) -> Float32[np.ndarray, "h w"]:
    """Read the stored values of a one-channel image, which may be a floating-point TIFF. NaN becomes 0."""
    with opened_image(path) as image:
        if (values := np.array(image)).ndim != 2:
            raise WhatwhereError(f"its mode is {image.mode}, but one channel is needed")
        return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)


def read_integers(path: str | Path) -> Integer[np.ndarray, "h w"]:
    """Read the stored values of a one-channel image, such as depth or ids."""
    with opened_image(path) as image:
        values = np.array(image)
        if values.ndim != 2 or values.dtype.kind == "f":
            raise WhatwhereError(f"its mode is {image.mode}, but one channel of integers is needed")
        return values.astype(np.int32)


def image_size(path: str | Path, *, upright: bool = False) -> tuple[int, int]:
    """The width and height, as stored unless `upright` is true, from the file's header alone."""
    with opened_image(path) as image:
        sideways = upright and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        return (image.height, image.width) if sideways else image.size


def as_image(image: np.ndarray | Image.Image | torch.Tensor) -> UInt8[np.ndarray, "h w 3"]:
    """Convert grey, RGB or RGBA pixels to RGB, with white behind what is transparent.

    Values are uint8, uint16, or floats in 0..1. Channels may come first or last; where both fit, a tensor's are
    taken to come first and an array's last.
    """
    if isinstance(image, Image.Image):
        return _from_array(_pixels(ImageOps.exif_transpose(image)), channels_first=False)
    if isinstance(image, torch.Tensor):
        values = image.detach().cpu()
        return _from_array((values.float() if values.is_floating_point() else values).numpy(), channels_first=True)
    if isinstance(image, np.ndarray):
        return _from_array(image, channels_first=False)
    raise WhatwhereError(f"An image must be a NumPy array, a PIL image or a tensor, not {type(image).__name__}.")


def resize_image(image: UInt8[np.ndarray, "h w 3"], width: int, height: int) -> UInt8[np.ndarray, "height width 3"]:
    """Resize by averaging areas when shrinking, else bilinearly. An image of the right size is returned as it is."""
    old_height, old_width = image.shape[:2]
    # OpenCV averages areas only if neither side grows, so shrinking and growing are separate passes.
    shrunk = (min(width, old_width), min(height, old_height))
    if shrunk != (old_width, old_height):
        image = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != (width, height):
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    return image


def write_image(path: str | Path, array: np.ndarray) -> None:
    """Write uint8 RGB, or uint8 or uint16 grey, as a PNG that favours speed over size."""
    is_rgb = array.dtype == np.uint8 and array.shape[2:] == (3,)
    if not is_rgb and not (array.ndim == 2 and array.dtype in (np.uint8, np.uint16)):
        raise WhatwhereError(f"Cannot write {path}: {array.dtype} {array.shape} is not uint8 RGB or 8- or 16-bit grey.")
    _, encoded = cv2.imencode(".png", cv2.cvtColor(array, cv2.COLOR_RGB2BGR) if is_rgb else array)
    try:
        Path(path).write_bytes(encoded.tobytes())
    except OSError as error:
        raise WhatwhereError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def opened_image(path: str | Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open an image file, turning every way in which reading it can fail into one message."""
    try:
        with Image.open(path if content is None else io.BytesIO(content)) as image:
            check_pixels(*image.size, "it")
            yield image
    except Image.UnidentifiedImageError as error:
        raise WhatwhereError(f"Cannot read the image {path}: it is empty, damaged or not an image.") from error
    except Image.DecompressionBombError as error:  # Pillow's own limit lies above ours.
        raise WhatwhereError(f"Cannot read the image {path}: it is too large. {PIXEL_LIMITS}") from error
    except (OSError, SyntaxError, ValueError, WhatwhereError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise WhatwhereError(f"Cannot read the image {path}: {reason}.") from error


def _is_deep(image: Image.Image) -> bool:
    """Whether a file that is not yet decoded has 16 bits a channel."""
    layouts = (str(tile.args) for tile in getattr(image, "tile", ()))
    return image.mode.startswith("I") or any(re.search(r"RGB[AX]?;16", layout) for layout in layouts)


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey at 255.
        return np.asarray(image).clip(0, 65535).astype(np.uint16)
    mode = "F" if image.mode == "F" else "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _from_array(array: np.ndarray, *, channels_first: bool) -> UInt8[np.ndarray, "h w 3"]:
    shape, counts = array.shape, (1, 3, 4)
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and shape[0] in counts and (channels_first or shape[2] not in counts):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in counts or array.size == 0:
        raise WhatwhereError(
            f"An image's shape must be (h, w), (h, w, c) or (c, h, w) with c = 1, 3 or 4, not {shape}."
        )
    array = _as_bytes(array)
    if array.shape[2] == 1:
        return array.repeat(3, axis=2)
    if array.shape[2] == 4:
        alpha = array[..., 3:] / np.float32(255)
        array = np.rint(array[..., :3] * alpha + 255 * (1 - alpha)).astype(np.uint8)
    return np.ascontiguousarray(array)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16:
        return np.rint(array / np.float32(257)).astype(np.uint8)
    low, high = array.min(), array.max()
    if array.dtype.kind in "fb" and low >= -FLOAT_SLACK and high <= 1 + FLOAT_SLACK:
        return np.rint(array.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    if array.dtype.kind in "iu" and low >= 0 and high <= 255:
        return array.astype(np.uint8)
    raise WhatwhereError(
        f"Pixels must be uint8, uint16 or floats in 0..1, but these are {array.dtype} from {low} to {high}."
    )
