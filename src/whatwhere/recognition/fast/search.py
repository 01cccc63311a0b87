"""Columns search a whole frame: the finder runs at every scale, and each place is compared with their prototypes."""

import math
from functools import lru_cache

import cv2
import numpy as np
from jaxtyping import Float32

from whatwhere.geometry.camera import Camera
from whatwhere.recognition.fast.networks import CROP_RADII, FINDER_RADIUS, FINDER_STRIDE
from whatwhere.recognition.fast.shared import shared
from whatwhere.recognition.fast.silhouettes import WIDEST_SPREAD
from whatwhere.recognition.fixation import Fixation, Retina

LARGEST_SIDE = 288  # Of the first level, were it square. It sets the smallest object: about a tenth of this side.
MOST_ENLARGEMENT = 1.75
SCALE_STEP = 1.6
SMALLEST_SIDE = 20
GAP = 8  # Pixels between the levels, which go through the finder as one image.
PEAKS = 200
LEAST_LOGIT = -5.5
LIKENESS_NATS = 12.0  # For a unit of cosine between a place's code and the nearest prototype.
TYPICAL_LIKENESS = 0.7
LEAST_SALIENCE = -5.0  # Roughly, the log odds that a known object is there. The best place is taken regardless.


def search(retina: Retina, prototypes: Float32[np.ndarray, "k c"] | None, most: int) -> list[Fixation]:
    """Distinct places, the most salient first. Without prototypes, known objects are not preferred."""
    camera = retina.camera
    boxes, (height, width) = _layout(camera.width, camera.height)
    mosaic, owners = np.zeros((height, width, 4), np.uint8), np.full((height, width), -1, np.int8)
    for index, (x, y, w, h) in enumerate(boxes):
        source = retina.level(camera.width / w)
        method = cv2.INTER_AREA if source.shape[1] > w else cv2.INTER_LINEAR
        mosaic[y : y + h, x : x + w] = cv2.resize(source, (w, h), interpolation=method)
        mosaic[y : y + h, x : x + w, 3], owners[y : y + h, x : x + w] = 255, index
    places, codes = shared().find(mosaic / np.float32(255))

    owners = owners[FINDER_STRIDE // 2 :: FINDER_STRIDE, FINDER_STRIDE // 2 :: FINDER_STRIDE]
    heat = np.where(owners >= 0, places[0], np.float32(-99))
    rows, columns = np.nonzero((heat >= cv2.dilate(heat, np.ones((3, 3), np.uint8))) & (heat > LEAST_LOGIT))
    best = np.argsort(-heat[rows, columns])[:PEAKS]
    rows, columns = rows[best], columns[best]
    logits, right, down, log_sizes = places[:, rows, columns]
    saliences = logits
    if prototypes is not None:
        likeness = np.einsum("kc,cn->nk", prototypes, codes[:, rows, columns]).max(axis=1)
        saliences = logits + LIKENESS_NATS * (likeness - TYPICAL_LIKENESS)

    x, y, w, h = np.array(boxes)[owners[rows, columns]].T
    u = ((columns + 0.5 + right) * FINDER_STRIDE - x) * camera.width / w
    v = ((rows + 0.5 + down) * FINDER_STRIDE - y) * camera.height / h
    radii = FINDER_RADIUS * np.exp(log_sizes) * camera.width / w
    kept: list[int] = []
    for i in np.argsort(-saliences):
        if len(kept) < most and not any(
            math.hypot(u[i] - u[j], v[i] - v[j]) < 0.6 * radii[j] and 0.65 < radii[i] / radii[j] < 1.55 for j in kept
        ):
            kept.append(i)
    return [fixation_at(camera, u[i], v[i], radii[i]) for i in kept if i == kept[0] or saliences[i] > LEAST_SALIENCE]


def fixation_at(camera: Camera, u: float, v: float, radius: float) -> Fixation:
    """On a silhouette with this centre and root-mean-square radius, in pixels."""
    ray = np.array([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, 1.0])
    spread = CROP_RADII * radius / math.sqrt(camera.fx * camera.fy) / (ray @ ray) ** 0.75
    return Fixation.toward(ray, min(spread, WIDEST_SPREAD))


@lru_cache(maxsize=16)
def _layout(width: int, height: int) -> tuple[list[tuple[int, int, int, int]], tuple[int, int]]:
    """Each level's x, y, width and height, packed in columns; and the mosaic's height and width."""

    def padded(length: int) -> int:
        return -(-length // GAP) * GAP

    scale = min(MOST_ENLARGEMENT, LARGEST_SIDE / math.sqrt(width * height))
    boxes: list[tuple[int, int, int, int]] = []
    x = y = right = 0
    tallest = padded(round(height * scale) + 1) + 2 * GAP
    while not boxes or math.sqrt(width * height) * scale >= SMALLEST_SIDE:
        w, h = max(round(width * scale), 1), max(round(height * scale), 1)
        if y + h > tallest:
            x, y = right + GAP, 0
        boxes.append((x, y, w, h))
        y, right, scale = y + padded(h) + GAP, max(right, x + padded(w)), scale / SCALE_STEP
    return boxes, (padded(max(y + h for _, y, _, h in boxes)), right)
