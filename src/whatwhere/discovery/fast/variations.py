"""Ways to make a new lesson from an old one, so that the network cannot learn its frames by heart."""

from dataclasses import replace

import cv2
import numpy as np

from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.geometry.camera import Camera

PASTE_SHIFT = 0.25  # Share of the width. Rows stay, since height in the image tells depth.
SURE = 200  # Mean weight, out of 255, of an object that may be pasted.


def mirrored(lesson: Lesson) -> Lesson:
    maps = ("image", "masks", "mask_weight", "log_depth", "depth_weight")
    flipped = {name: np.ascontiguousarray(getattr(lesson, name)[:, ::-1]) for name in maps}
    return Lesson(**flipped, pairs=lesson.pairs[:, :, :, ::-1], turns=-lesson.turns)


def turned(lesson: Lesson, camera: Camera, turn: np.ndarray, log_zoom: float) -> Lesson:
    """As seen by a camera turned on the spot by a rotation vector. A zoom stands for a step nearer."""
    rotation, size = cv2.Rodrigues(turn)[0], (camera.width, camera.height)
    intrinsics = camera.matrix().double().numpy()
    intrinsics[:2, 2] -= 0.5  # OpenCV puts pixel centres on whole numbers.
    homography = intrinsics @ np.diag([1, 1, np.exp(-log_zoom)]) @ rotation @ np.linalg.inv(intrinsics)
    stretch = np.maximum(camera.rays().numpy() @ rotation[2].astype(np.float32), 0.01)  # Of each pixel's z-depth.
    log_depth = lesson.log_depth + np.log(stretch) - np.float32(log_zoom)

    def labels(values: np.ndarray) -> np.ndarray:
        return cv2.warpPerspective(values, homography, size, flags=cv2.INTER_NEAREST)

    return replace(
        lesson,
        image=cv2.warpPerspective(lesson.image, homography, size, borderMode=cv2.BORDER_REFLECT),
        masks=labels(lesson.masks),
        mask_weight=labels(lesson.mask_weight),
        log_depth=labels(log_depth).astype(np.float16),
        depth_weight=labels(lesson.depth_weight),
    )


def pasted(lesson: Lesson, donor: Lesson, rng: np.random.Generator) -> Lesson:
    """With one of the donor's objects in it, behind any nearer object. Objects then meet more often and anywhere."""
    if not donor.masks.any() or lesson.masks.max() == np.iinfo(np.uint8).max:
        return lesson
    mask = donor.masks == rng.integers(1, int(donor.masks.max()) + 1)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    full = mask.shape[1]
    if width == 0 or x == 0 or x + width == full or donor.mask_weight[mask].mean() < SURE:
        return lesson
    left = int(np.clip(x + PASTE_SHIFT * full * rng.uniform(-1, 1), 1, full - width - 1))
    rows = slice(max(y - 1, 0), y + height + 1)
    source, target = (rows, slice(x - 1, x + width + 1)), (rows, slice(left - 1, left + width + 1))
    depth = np.median(donor.log_depth[mask].astype(np.float32))
    shown = mask[source] & ((lesson.masks[target] == 0) | (lesson.log_depth[target] > depth))
    image, masks, mask_weight, depth_weight = (
        values.copy() for values in (lesson.image, lesson.masks, lesson.mask_weight, lesson.depth_weight)
    )
    alpha = cv2.GaussianBlur(shown.astype(np.float32), (3, 3), 0.45)
    image[target] = cv2.blendLinear(donor.image[source], image[target], alpha, 1 - alpha)
    masks[target][shown] = lesson.masks.max() + 1
    mask_weight[target][shown] = donor.mask_weight[source][shown]
    depth_weight[target][shown] = 0
    return replace(lesson, image=image, masks=masks, mask_weight=mask_weight, depth_weight=depth_weight)
