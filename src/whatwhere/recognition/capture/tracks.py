"""Corners followed into neighbouring views, and the bundle adjustment that corrects poses by them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.spatial.transform import Rotation

from whatwhere.recognition.capture.shots import Ball, Shot, neighbours
from whatwhere.recognition.capture.support import Plane

CORNERS = 120
ANGLES = (0.1, 0.2)  # Radians to the views that a corner is followed into.
WINDOW = (13, 13)
ROUND_TRIP = 0.5  # Pixels by which a corner may miss its start when it is followed back.
LEAST_LIKENESS = 0.5
EXPECTED_ERROR = 0.01  # Of a pose: in radians, and as a share of the distance to the object.
SHARED_ERROR = 30.0  # Tracks err alike, so that this many count as one.
ROUNDS = 8
WORTHWHILE = 1.5  # The factor by which misses must fall for poses to be changed.
LARGEST_MISS = 1.0  # Pixels, for a corner to become a point.


@dataclass(frozen=True, eq=False)
class Tracks:
    """One row for each sighting of a corner outside its home view. Rays have z = 1 in their camera's frame."""

    corner: Int[np.ndarray, " m"]
    home: Int[np.ndarray, " m"]
    other: Int[np.ndarray, " m"]
    home_rays: Float[np.ndarray, "m 3"]
    other_rays: Float[np.ndarray, "m 3"]


def follow_corners(shots: Sequence[Shot], ball: Ball, guesses: Sequence[Plane | None]) -> Tracks:
    """Views take turns with the guesses at the plane that their corners lie on. None faces the camera."""
    greys = [_detail(shot.image) for shot in shots]
    rows = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3)))]
    for n, (shot, grey) in enumerate(zip(shots, greys, strict=True)):
        corners = cv2.goodFeaturesToTrack(grey, CORNERS, 0.01, max(grey.shape) / 30, blockSize=5)
        if corners is None:
            continue
        plane = guesses[n % len(guesses)]
        if plane is None or plane.heights(shot.position) < 0.1 * np.linalg.norm(shot.position - ball.centre):
            plane = Plane.facing(shot, ball.centre)
        corners = corners.reshape(-1, 2)
        for m, _ in neighbours(shots, ball.centre, n, ANGLES):
            found, good = _follow(grey, plane.warp(greys[m], shots[m], shot, cv2.BORDER_REPLICATE), corners)
            there = np.column_stack([found, np.ones(len(found))]) @ plane.homography(shot, shots[m]).T
            pixels = there[:, :2] / there[:, 2:] + 0.5
            kept = np.flatnonzero(good & shots[m].sees(pixels))
            rays = _rays(shot, corners[kept] + 0.5), _rays(shots[m], pixels[kept])
            rows.append((n * CORNERS + kept, np.full(len(kept), n), np.full(len(kept), m), *rays))
    corner, *rest = (np.concatenate(column) for column in zip(*rows, strict=True))
    checked = np.bincount(corner)[corner] > 1
    return Tracks(np.unique(corner[checked], return_inverse=True)[1], *(column[checked] for column in rest))


def adjust(shots: Sequence[Shot], ball: Ball, tracks: Tracks) -> tuple[list[Shot], Float[np.ndarray, "n 3"]]:
    """The shots, at better poses if the tracks show clearly better ones, and the corners as points."""
    if len(tracks.corner) < len(shots):
        return list(shots), np.zeros((0, 3))
    given = np.array([shot.T_world_camera for shot in shots])
    distance = np.median(np.linalg.norm(given[:, :3, 3] - ball.centre, axis=1))
    given[:, :3, 3] = (given[:, :3, 3] - ball.centre) / distance
    focal = np.median([shot.camera.fx for shot in shots])
    results = []
    for free in (False, True):
        poses, nearness, misses = _solve(given, tracks, focal, free=free)
        results.append((np.median(misses) * (WORTHWHILE if free else 1), poses, nearness, misses))
    _, poses, nearness, misses = min(results, key=lambda result: result[0])
    poses[:, :3, 3] = poses[:, :3, 3] * distance + ball.centre
    sure = (np.bincount(tracks.corner, misses < LARGEST_MISS) > 1) & (nearness > 0)
    first = np.unique(tracks.corner, return_index=True)[1][sure]
    homes = poses[tracks.home[first]]
    rays = np.einsum("nij,nj->ni", homes[:, :3, :3], tracks.home_rays[first])
    points = homes[:, :3, 3] + rays * distance / nearness[sure, None]
    return [replace(shot, T_world_camera=pose) for shot, pose in zip(shots, poses, strict=True)], points


def _detail(image: np.ndarray) -> np.ndarray:
    """Grey levels of even local contrast, so that faint texture and changes of exposure both do."""
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 0.7)
    detail = grey - cv2.blur(grey, (15, 15))
    return np.clip(128 + 50 * detail / (cv2.blur(np.abs(detail), (15, 15)) + 2), 0, 255).astype(np.uint8)


def _follow(here: np.ndarray, there: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, ok, errors = cv2.calcOpticalFlowPyrLK(here, there, corners, corners.copy(), winSize=WINDOW, maxLevel=3)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(there, here, found, found.copy(), winSize=WINDOW, maxLevel=3)
    contrast = cv2.blur(cv2.absdiff(here, np.full_like(here, 128)), WINDOW)[tuple(corners.T[::-1].astype(int))]
    alike = np.where(ok, errors, np.float32(np.inf)).ravel() < contrast * 1.4 * (1 - LEAST_LIKENESS)
    return found, np.logical_and(ok, returned).ravel() & alike & (np.linalg.norm(back - corners, axis=1) < ROUND_TRIP)


def _rays(shot: Shot, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
    return np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(shot.intrinsics).T


def _solve(given: np.ndarray, tracks: Tracks, focal: float, *, free: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Poses, each corner's inverse depth at home, and each sighting's miss in pixels, by robust Gauss-Newton."""
    poses, changes, nearness = given.copy(), np.zeros(6 * len(given)), np.ones(tracks.corner.max() + 1)
    corner, count = np.repeat(tracks.corner, 2), 2 * len(tracks.corner)
    columns = np.hstack([6 * views[:, None] + np.arange(6) for views in (tracks.home, tracks.other)]).repeat(2, axis=0)
    for _ in range(ROUNDS):
        home, other, q = poses[tracks.home], poses[tracks.other], nearness[tracks.corner, None]
        ray, baseline = np.einsum("nij,nj->ni", home[:, :3, :3], tracks.home_rays), home[:, :3, 3] - other[:, :3, 3]
        toward, axes = ray + q * baseline, other[:, :3, :3].transpose(0, 2, 1)
        local = np.einsum("nij,nj->ni", axes, toward)
        z = np.maximum(local[:, 2:], 0.05)
        errors = focal * (local[:, :2] / z - tracks.other_rays[:, :2])
        slope = focal * (axes[:, :2] - (local[:, :2] / z)[..., None] * axes[:, 2:]) / z[..., None]
        misses = np.linalg.norm(errors, axis=1)
        noise = max(np.median(misses), 0.1)
        weights = np.repeat(1 / (noise**2 + misses**2 / 4) / SHARED_ERROR, 2)
        by_depth, errors = np.einsum("nij,nj->ni", slope, baseline).ravel(), errors.ravel()
        stiffness = np.bincount(corner, weights * by_depth**2) + 1e-6
        pull = np.bincount(corner, weights * by_depth * errors)
        if free:
            shift = slope * q[..., None]
            by_pose = np.concatenate(
                [np.cross(ray[:, None], slope), shift, np.cross(slope, toward[:, None]), -shift], 2
            )
            layout = columns.ravel(), 12 * np.arange(count + 1)
            jacobian = sparse.csr_array((by_pose.ravel(), *layout), (count, len(changes)))
            coupling = sparse.csr_array((weights * by_depth, (corner, np.arange(count)))) @ jacobian
            normal = jacobian.T @ (jacobian * weights[:, None]) - coupling.T @ (coupling / stiffness[:, None])
            gradient = jacobian.T @ (weights * errors) - coupling.T @ (pull / stiffness) + changes / EXPECTED_ERROR**2
            step = -np.linalg.solve(normal.toarray() + np.eye(len(changes)) / EXPECTED_ERROR**2, gradient)
            changes, pull = changes + step, pull + coupling @ step
            poses[:, :3, :3] = Rotation.from_rotvec(changes.reshape(-1, 6)[:, :3]).as_matrix() @ given[:, :3, :3]
            poses[:, :3, 3] = given[:, :3, 3] + changes.reshape(-1, 6)[:, 3:]
        nearness = np.clip(nearness - pull / stiffness, 0, 5)
    return poses, nearness, misses
