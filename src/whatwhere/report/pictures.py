"""Masks, depth and flow as colour images."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from jaxtyping import Float, Integer, UInt8
from numba import njit

if TYPE_CHECKING:
    from whatwhere.discovery.predictor import Forecast

Picture = UInt8[np.ndarray, "h w 3"]

PALETTE = np.array(
    [
        (255, 89, 94),
        (25, 170, 255),
        (255, 202, 58),
        (110, 220, 70),
        (190, 110, 255),
        (255, 146, 36),
        (40, 225, 205),
        (255, 120, 200),
        (180, 200, 255),
        (200, 160, 110),
    ],
    np.uint8,
)
TINT = 0.45
OUTLINE_SHARE = 1 / 400  # Of the image's longer side.
# What each level of each channel becomes under each colour, inside an object and on its outline.
PAINTED = np.array([np.arange(256) * (1 - opacity) + PALETTE[..., None] * opacity for opacity in (TINT, 1.0)], np.uint8)
STILL_FLOW = 1.0  # Pixels. Slower flow is not stretched to full colour, which would show only its noise.


def id_colours(ids: Integer[np.ndarray, "*batch"] | int) -> UInt8[np.ndarray, "*batch 3"]:
    """The colour of each object id, counted from 1."""
    return PALETTE[(np.asarray(ids, np.int64) - 1) % len(PALETTE)]


def overlay(image: Picture, masks: Integer[np.ndarray, "h w"]) -> Picture:
    """The image with each object tinted and outlined in its id's colour."""
    if masks.shape != image.shape[:2]:
        raise ValueError(f"Masks of the shape {masks.shape} do not fit an image of the shape {image.shape}.")
    picture = np.array(image, order="C")
    outline = max(1, round(OUTLINE_SHARE * max(masks.shape)))
    _paint(picture, np.ascontiguousarray(masks, np.int32), outline, PAINTED, np.empty(masks.shape[1], np.uint8))
    return picture


@njit(nogil=True, cache=True)
def _paint(
    picture: Picture,
    masks: Integer[np.ndarray, "h w"],
    outline: int,
    painted: UInt8[np.ndarray, "2 colours 3 256"],
    edge: UInt8[np.ndarray, " w"],
) -> None:
    """A pixel is on an outline if another id lies within `outline` pixels along its row or its column."""
    height, width = masks.shape
    for y in range(height):
        row, highest = masks[y], 0
        for x in range(width):
            edge[x], highest = 0, max(highest, row[x])
        if highest == 0:
            continue
        for step in range(1, outline + 1):
            above, below = masks[max(y - step, 0)], masks[min(y + step, height - 1)]
            for x in range(width):
                edge[x] |= (above[x] != row[x]) | (below[x] != row[x])
        for x in range(1, width):
            if row[x] != row[x - 1]:
                for near in range(max(x - outline, 0), min(x + outline, width)):
                    edge[near] = 1
        for x in range(width):
            if row[x] > 0:
                colour = (row[x] - 1) % len(PALETTE)
                for channel in range(3):
                    picture[y, x, channel] = painted[edge[x], colour, channel, picture[y, x, channel]]


def depth_picture(depth: Float[np.ndarray, "h w"], like: Float[np.ndarray, "h w"] | None = None) -> Picture:
    """Log depth from bright (near) to dark (far), over the range of `like`, which defaults to the depth itself."""
    logs, reference = (np.log(np.nan_to_num(each).clip(min=1e-6)) for each in (depth, depth if like is None else like))
    near, far = np.percentile(reference, (1, 99))
    nearness = ((far - logs) / max(far - near, 1e-3)).clip(0, 1)
    levels = (30 + 220 * nearness).astype(np.uint8)  # The map's ends are black and white, which hide detail.
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_MAGMA), cv2.COLOR_BGR2RGB)


def flow_picture(flow: Float[np.ndarray, "h w 2"]) -> Picture:
    """Direction as hue and speed as saturation, with white for no motion."""
    x, y = np.nan_to_num(flow).transpose(2, 0, 1)
    speed = np.hypot(x, y)
    saturation = (speed / max(np.percentile(speed, 99), STILL_FLOW)).clip(0, 1)
    hsv = np.stack([np.degrees(np.arctan2(y, x)) % 360, saturation, np.ones_like(speed)], axis=-1)
    return (cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB) * 255).astype(np.uint8)


def forecast_pictures(forecast: "Forecast", following: Picture) -> dict[str, Picture]:
    """By their titles: the parts of a predicted frame, the frame itself, and the one that came."""
    return {
        "Flow": flow_picture(forecast.flow),
        "Warped": forecast.warped,
        "Imagined": forecast.imagined,
        "Predicted next": forecast.image,
        "Actual next": following,
    }
