"""Correcting poses from silhouettes alone.

A plane through two cameras that touches the object touches its silhouette in both images. Each pair of views has two
such planes, so the gaps between them measure the poses' errors without any model of the shape.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.capture.shots import Ball, Shot

OUTLINE_POINTS = 64
ROUNDS = 8
WIDEST_WEDGE = 1.2  # Radians. Beyond it the line through the two cameras all but meets the object.
EXPECTED_ERRORS = (0.1, 0.1, 0.05, 0.05)  # At most, in radii: tilt, pan, roll, and the change of range.
LEAST_GAP = 0.25  # Pixels; the rounding of a binary mask.
ODD_GAP = 4.0  # A view is left out whose usual gap is this many times the others', and over...
ODD_SHARE = 0.04  # ...this share of the radius.


def align_silhouettes(shots: Sequence[Shot], ball: Ball) -> tuple[list[Shot], Bool[np.ndarray, " n"]]:
    """Turn each camera a little and move it along its line of sight. Also says which masks then fit the others."""
    outlines, whole = (np.array(part) for part in zip(*map(_outline, shots), strict=True))
    poses = np.array([shot.T_world_camera for shot in shots])
    poses[:, :3, 3] = (poses[:, :3, 3] - ball.centre) / ball.radius
    ranges = np.linalg.norm(poses[:, :3, 3], axis=1)
    pixel = np.median(ranges / [shot.camera.fx for shot in shots])
    count, expected = len(shots), np.array(EXPECTED_ERRORS)
    changes, moved = np.zeros((count, 4)), poses
    for _ in range(ROUNDS):
        first, second, gaps, slopes = _gaps(moved, outlines, whole)
        if len(gaps) < count:
            return list(shots), np.ones(count, bool)
        noise = max(1.5 * np.median(np.abs(gaps)), LEAST_GAP * pixel)
        # One mask's error enters every pair that it is in, so the pairs are not independent evidence.
        weights = 1 / (noise**2 + gaps**2 / 4) * min(4 / count, 1)
        columns = np.concatenate([4 * first[:, None] + np.arange(4), 4 * second[:, None] + np.arange(4)], axis=1)
        products = weights[:, None, None] * slopes[:, :, None] * slopes[:, None]
        places = columns[:, :, None] * 4 * count + columns[:, None]
        normal = np.bincount(places.ravel(), products.ravel(), (4 * count) ** 2).reshape(4 * count, -1)
        pull = np.bincount(columns.ravel(), (slopes * (weights * gaps)[:, None]).ravel(), 4 * count)
        prior = np.tile(expected**-2.0, count)
        changes -= np.linalg.solve(normal + np.diag(prior), pull + prior * changes.ravel()).reshape(count, 4)
        changes[:, 3] -= changes[:, 3].mean()  # Silhouettes cannot tell the scale.
        # The changes so far show how good the poses are, so exact ones stay where they were.
        expected = np.clip(2 * np.sqrt((changes**2).mean(axis=0)), 1e-4, EXPECTED_ERRORS)
        moved = poses.copy()
        turns = np.column_stack([changes[:, :2] / ranges[:, None], changes[:, 2]])
        moved[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(turns).as_matrix()
        moved[:, :3, 3] *= np.exp(changes[:, 3:])
    first, second, gaps, _ = _gaps(moved, outlines, whole)
    own = [np.abs(gaps[(first == n) | (second == n)]) for n in range(count)]
    usual = np.array([np.quantile(part, 0.6) if len(part) else 0.0 for part in own])
    fits = usual <= max(ODD_GAP * np.median(usual), ODD_SHARE)
    moved[:, :3, 3] = moved[:, :3, 3] * ball.radius + ball.centre
    return [replace(shot, T_world_camera=pose) for shot, pose in zip(shots, moved, strict=True)], fits


def _outline(shot: Shot) -> tuple[Float[np.ndarray, "k 3"], Bool[np.ndarray, " k"]]:
    """Rays in the camera's frame through the mask's outermost points, and which of them the image's edge spares."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(shot.silhouette.astype(np.uint8))
    sizes = stats[:, cv2.CC_STAT_AREA]
    large = (sizes >= 0.05 * sizes[1:].max()) & (np.arange(len(sizes)) > 0)
    corners = cv2.convexHull(cv2.findNonZero(large[labels].astype(np.uint8))).reshape(-1, 2)
    angles = np.arange(OUTLINE_POINTS) * 2 * np.pi / OUTLINE_POINTS
    outward = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    pixels = corners[(outward @ corners.T).argmax(axis=1)]
    whole = (pixels > 0).all(axis=1) & (pixels < (shot.camera.width - 1, shot.camera.height - 1)).all(axis=1)
    points = np.column_stack([pixels + 0.5 + 0.25 * outward, np.ones(OUTLINE_POINTS)])
    return unit(points @ np.linalg.inv(shot.intrinsics).T), whole


def _gaps(
    poses: Float[np.ndarray, "n 4 4"], outlines: Float[np.ndarray, "n k 3"], whole: Bool[np.ndarray, "n k"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each tangent plane: its two views, the gap in radii, and the gap's slopes by both views' four changes."""
    rotations, positions = poses[:, :3, :3], poses[:, :3, 3]
    rays = outlines @ rotations.transpose(0, 2, 1)
    pairs = np.array(np.triu_indices(len(poses), 1))
    baseline = unit(positions[pairs[1]] - positions[pairs[0]])
    toward = baseline * (positions[pairs[0]] * baseline).sum(axis=1, keepdims=True) - positions[pairs[0]]
    lever, toward = np.linalg.norm(toward, axis=1), unit(toward)
    aside = np.cross(baseline, toward)
    angles = np.arctan2((rays[pairs] @ aside[..., None])[..., 0], (rays[pairs] @ toward[..., None])[..., 0])
    usable = (np.abs(angles).max(axis=(0, 2)) < WIDEST_WEDGE) & baseline.any(axis=1)
    parts = []
    for touching in (angles.argmax(axis=2), angles.argmin(axis=2)):
        keep = usable & whole[pairs, touching].all(axis=0)
        views, corner = pairs[:, keep], touching[:, keep]
        angle = np.take_along_axis(angles[:, keep], corner[..., None], axis=2)[..., 0]
        normal = unit(np.cross(baseline[keep], rays[views, corner]))
        ranges = np.linalg.norm(positions[views], axis=-1, keepdims=True)
        turn = np.einsum("snij,sni->snj", rotations[views], np.cross(rays[views, corner], normal))
        growth = (normal * positions[views]).sum(axis=-1, keepdims=True)
        slopes = np.concatenate([turn[..., :2], turn[..., 2:] * ranges, growth], axis=-1)
        gaps = np.sin(angle[0] - angle[1]) * lever[keep] / np.cos(angle.mean(axis=0))
        parts.append((views[0], views[1], gaps, np.concatenate([slopes[0], -slopes[1]], axis=1)))
    first, second, gaps, slopes = (np.concatenate(part) for part in zip(*parts, strict=True))
    return first, second, gaps, slopes
