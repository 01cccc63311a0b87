"""Turn a network's soft masks at its working size into objects, masks and depth at the caller's size."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int32

from whatwhere.discovery.motion import IDENTITY_DIMENSIONS
from whatwhere.discovery.percept import Percept
from whatwhere.geometry.camera import Camera

Box = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class FoundObject:
    """One object in one image."""

    id: int
    """Its value in the masks, from 1. Ids do not carry over between images."""
    box: Box
    """Left, top, width and height in pixels."""
    score: float
    """The mean probability that the network gives this object within its mask."""
    position: tuple[float, float, float] | None
    """The centroid of its visible surface, in the camera's frame. None where the depth is."""
    yaw: float | None
    """The likeliest turn about the up direction, in radians within a half turn of an arbitrary zero."""
    code: Float[np.ndarray, " c"]
    """What it looks like: views of one object have codes that are close in Euclidean distance."""
    slot: int
    """Its index among the objects of the network's percept."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The objects and the depth in one image, at that image's size."""

    masks: Int32[np.ndarray, "h w"]
    """0 for the background, else an object's id."""
    depth: Float[np.ndarray, "h w"] | None
    """Z-depth, in the units of the training poses. None from a model whose camera did not travel."""
    objects: tuple[FoundObject, ...]


def segmentation_of(percept: Percept, camera: Camera, width: int, height: int, *, flat: bool = False) -> Segmentation:
    """Describe a percept of one image, made with `camera`, at the size `width` by `height`. A `flat` one has no 3D."""
    chances, depth, codes, log_yaw = (
        field[0].numpy(force=True) for field in (percept.masks, percept.depth, percept.codes, percept.log_yaw)
    )
    best = chances.max(0)
    unclaimed = chances[0] < best
    masks = np.zeros((height, width), np.int32)
    objects: list[FoundObject] = []
    for slot in np.flatnonzero(percept.present[0].numpy(force=True)).tolist():
        wins = unclaimed & (chances[1 + slot] == best)
        pixels = np.flatnonzero(wins)
        if not pixels.size:
            continue
        unclaimed ^= wins
        left, top, patch = (0, 0, wins) if masks.shape == wins.shape else _resized(chances, slot, wins, width, height)
        x, y, w, h = cv2.boundingRect(patch.view(np.uint8))
        if not w:
            continue
        masks[top + y : top + y + h, left + x : left + x + w][patch[y : y + h, x : x + w]] = len(objects) + 1
        centroid = depth.take(pixels) @ _rays(camera).take(pixels, axis=0) / pixels.size
        yaw = math.remainder(math.tau * int(log_yaw[slot].argmax()) / log_yaw.shape[1], math.tau)
        objects.append(
            FoundObject(
                id=len(objects) + 1,
                box=(left + x, top + y, w, h),
                score=float(best.take(pixels).sum()) / pixels.size,
                position=None if flat else tuple(centroid.tolist()),
                yaw=None if flat else yaw,
                code=codes[slot, :IDENTITY_DIMENSIONS].copy(),
                slot=slot,
            )
        )
    return Segmentation(masks, None if flat else cv2.resize(depth, (width, height)), tuple(objects))


def _resized(
    chances: Float[np.ndarray, "1+k h w"], slot: int, wins: Bool[np.ndarray, "h w"], width: int, height: int
) -> tuple[int, int, Bool[np.ndarray, "rows columns"]]:
    """One slot's mask at another size, as a patch with its left and top.

    Interpolating the slot's lead over its best rival puts the edge between the network's pixels, so it is smooth.
    Two slots never both lead, and only the object's own surroundings are computed.
    """
    x, y, w, h = cv2.boundingRect(wins.view(np.uint8))
    x0, y0, x1, y1 = max(x - 1, 0), max(y - 1, 0), min(x + w + 1, wins.shape[1]), min(y + h + 1, wins.shape[0])
    near = chances[:, y0:y1, x0:x1]
    lead = near[1 + slot] - np.delete(near, 1 + slot, axis=0).max(0)
    step_x, step_y = wins.shape[1] / width, wins.shape[0] / height
    left, top = int(x0 / step_x), int(y0 / step_y)
    size = (min(math.ceil(x1 / step_x), width) - left, min(math.ceil(y1 / step_y), height) - top)
    source = np.array([[step_x, 0, (left + 0.5) * step_x - 0.5 - x0], [0, step_y, (top + 0.5) * step_y - 0.5 - y0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return left, top, cv2.warpAffine(lead, source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE) > 0


@lru_cache(maxsize=8)
def _rays(camera: Camera) -> Float[np.ndarray, "pixels 3"]:
    return camera.rays().reshape(-1, 3).numpy()
