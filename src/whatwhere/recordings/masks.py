"""Masks of the object to teach, as people save them."""

from pathlib import Path

import numpy as np
from jaxtyping import Bool
from PIL import ImageOps

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.images import opened_image

LARGEST_LABEL = 31  # An image no brighter than this holds labels, not shades: all but 0 are the object.
HALF_OPAQUE = 128


def read_mask(path: str | Path, *, upright: bool = True) -> Bool[np.ndarray, "h w"]:
    """Read what is opaque, if only part of the file is, and else what is bright."""
    with opened_image(path) as image:
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data or image.mode not in ("1", "L", "I", "I;16", "F"):
            colours = np.asarray(image.convert("RGBA"))
            return as_mask(np.asarray(image) if image.mode == "P" and _is_plain(colours) else colours)
        return as_mask(np.asarray(image))


def read_fitting_mask(path: str | Path, size: tuple[int, int], *, upright: bool) -> Bool[np.ndarray, "h w"]:
    """Read the mask of an image of this width and height."""
    height, width = (mask := read_mask(path, upright=upright)).shape
    if (width, height) != size:
        raise WhatwhereError(f"The mask {path} is {width}x{height}, but its image is {size[0]}x{size[1]}.")
    return mask


def as_mask(values: np.ndarray) -> Bool[np.ndarray, "h w"]:
    """Booleans from labels, shades, probabilities, RGB or RGBA."""
    if values.ndim == 3 and values.shape[2] == 4:
        values = values[..., :3] if _is_plain(values[..., 3]) else values[..., 3]
    if values.ndim == 3 and values.shape[2] in (1, 3):
        values = values.max(axis=2)
    if values.ndim != 2 or values.size == 0 or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise WhatwhereError(f"A mask must be (h, w) booleans or finite numbers, not {values.dtype} {values.shape}.")
    peak = float(values.max())
    if values.dtype.kind == "f" and peak <= 1:
        return values > 0.5
    return values > (0 if peak <= LARGEST_LABEL else peak / 2)


def read_alpha(path: str | Path, *, upright: bool = True) -> Bool[np.ndarray, "h w"]:
    """Where an image is more opaque than not."""
    with opened_image(path) as image:
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGBA"))[..., 3] >= HALF_OPAQUE


def has_alpha(path: str | Path) -> bool:
    """Whether an image can hold transparency, from its header alone."""
    with opened_image(path) as image:
        return image.has_transparency_data


def is_cut_out(path: str | Path) -> bool:
    """Whether an image shows something on a transparent background. Many are RGBA and yet wholly opaque."""
    return has_alpha(path) and not read_alpha(path).all()


def _is_plain(values: np.ndarray) -> bool:
    return bool((values == values[:1, :1]).all())
