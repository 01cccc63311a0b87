"""Frames with masks, cut to their object."""

from collections.abc import Sequence

import cv2
import numpy as np

from whatwhere.recognition.capture.frames import by_pose
from whatwhere.recognition.capture.shots import Ball, Shot, meeting_point
from whatwhere.recordings.clip import Frame

SIDE = 256
MARGIN = 0.12  # Share of the mask's longer side that is kept around it.
LEAST_PIXELS = 16
DRAWS = 4  # More frames are drawn while most masks are empty.


def masked_shots(frames: Sequence[Frame], count: int) -> list[Shot]:
    """About `count` well spread frames whose masks are not empty, each cut to its mask."""
    shots: list[Shot] = []
    for _ in range(DRAWS):
        if not frames or len(shots) > count / 2:
            break
        drawn = by_pose(frames, count)
        for frame in drawn:
            shot = Shot.load(frame, masked=True)
            if shot.silhouette.sum() >= LEAST_PIXELS and not shot.silhouette.all():
                shots.append(cut_to_mask(shot))
        frames = [frame for frame in frames if frame not in drawn]
    return [shot for shot in shots if shot.silhouette.any() and min(shot.silhouette.shape) > 1]


def cut_to_mask(shot: Shot) -> Shot:
    """The mask's box with a margin."""
    left, top, width, height = mask_box(shot)
    spare = round(MARGIN * max(width, height)) + 2
    right, bottom = min(left + width + spare, shot.camera.width), min(top + height + spare, shot.camera.height)
    return shot.cut((max(left - spare, 0), max(top - spare, 0), right, bottom), SIDE)


def mask_box(shot: Shot) -> tuple[int, int, int, int]:
    """The left, top, width and height of the mask, without stray specks."""
    stats = cv2.connectedComponentsWithStats(shot.silhouette.astype(np.uint8))[2][1:]
    stats = stats[stats[:, cv2.CC_STAT_AREA] >= 0.01 * stats[:, cv2.CC_STAT_AREA].max()]
    (left, top), (right, bottom) = stats[:, :2].min(axis=0), (stats[:, :2] + stats[:, 2:4]).max(axis=0)
    return int(left), int(top), int(right - left), int(bottom - top)


def ball_of_masks(shots: Sequence[Shot]) -> Ball:
    """About the smallest ball that holds the object."""
    pixels = [np.argwhere(shot.silhouette)[:, ::-1] + 0.5 for shot in shots]
    middles = [shot.rays((own.min(axis=0) + own.max(axis=0)) / 2) for shot, own in zip(shots, pixels, strict=True)]
    centre = meeting_point(np.array([shot.position for shot in shots]), np.array(middles))
    radii = []
    for shot, own in zip(shots, pixels, strict=True):
        middle = (own.min(axis=0) + own.max(axis=0)) / 2
        reach = np.linalg.norm((own - middle) / (shot.camera.fx, shot.camera.fy), axis=1).max()
        radii.append(reach * np.linalg.norm(shot.position - centre))
    return Ball(centre, float(np.quantile(radii, 0.8)))
