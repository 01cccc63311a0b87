"""Where to look for the object: where the views converge, or behind the user's box."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.frames import ADVICE, by_pose, facing
from whatwhere.recognition.capture.shots import Ball, Shot, Sight, meeting_point, neighbours
from whatwhere.recognition.capture.support import Plane
from whatwhere.recordings.clip import Frame

LARGEST_BALL = 0.6  # Its radius, as a share of the cameras' distance.
BOX_SLACK = 0.1  # Share of the box's size by which the object may stick out of it.
POOL, POOL_SIDE = 72, 640
PATCH, WANDER = 40, 4  # Pixels across the box when it is matched, and how many a match may be off.
DEPTHS = np.geomspace(0.03, 10, 160)  # In lengths of the camera's path, from end to end.
MATCH_ANGLES = (0.12, 0.3)
LEAST_MATCH = 0.3


@dataclass(frozen=True, eq=False)
class Pointer:
    """A box around the object in one frame."""

    frame: Frame
    low: Float[np.ndarray, "2"]
    high: Float[np.ndarray, "2"]

    @classmethod
    def checked(cls, frame: Frame, box: Sequence[float]) -> "Pointer":
        """From the left, top, width and height in pixels."""
        camera, values = Sight.of(frame).camera, np.asarray(box, np.float64)
        if values.shape != (4,) or not np.isfinite(values).all():
            raise WhatwhereError(f"A box is four numbers, the left, top, width and height in pixels, not {box}.")
        size = (camera.width, camera.height)
        low, high = np.clip(values[:2], 0, size), np.clip(values[:2] + values[2:], 0, size)
        if (high - low).min() < 4:
            raise WhatwhereError(
                f"The box {tuple(values.tolist())} must cover at least 4x4 pixels of frame {frame.name}, "
                f"which is {camera.width}x{camera.height}. Give its left, top, width and height."
            )
        return cls(frame, low, high)

    def undistorted(self) -> "Pointer":
        """The same box in the loaded image, if it was drawn on the stored one."""
        if not self.frame.lens.distortion:
            return self
        camera = Sight.of(self.frame).camera
        drawn = np.zeros((camera.height, camera.width), np.uint8)
        drawn[round(self.low[1]) : round(self.high[1]), round(self.low[0]) : round(self.high[0])] = 1
        return self.checked(self.frame, cv2.boundingRect(self.frame.lens.rectify(drawn, self.frame.name)))

    def holds(self, points: Float[np.ndarray, "*batch 3"]) -> Bool[np.ndarray, "*batch"]:
        """Whether each point appears in the box, give or take a little."""
        pixels, slack = Sight.of(self.frame).project(points)[0], BOX_SLACK * (self.high - self.low)
        return ((pixels >= self.low - slack) & (pixels <= self.high + slack)).all(axis=-1)


def ball_of_convergence(frames: Sequence[Frame]) -> Ball:
    """The space that the frames have in view, around the point where their axes meet."""
    sights = [Sight.of(frame) for frame in by_pose(frames, 4 * POOL)]
    positions = np.array([sight.position for sight in sights])
    axes = [sight.rays(np.array([sight.camera.width, sight.camera.height]) / 2) for sight in sights]
    centre = meeting_point(positions, np.array(axes))
    if len(facing(frames, centre)) < len(frames) / 2:
        raise WhatwhereError(
            f"The views do not converge on one place. Mark the object with --box, or give masks. {ADVICE}"
        )
    spread = np.median([max(s.camera.width / s.camera.fx, s.camera.height / s.camera.fy) / 2 for s in sights])
    distance = np.median(np.linalg.norm(positions - centre, axis=1))
    return Ball(centre, float(distance * min(spread, LARGEST_BALL)))


def ball_of_box(frames: Sequence[Frame], pointer: Pointer) -> Ball:
    """The space behind the box, at the depth where other views show the same picture."""
    (left, top), (right, bottom) = np.floor(pointer.low).astype(int), np.ceil(pointer.high).astype(int)
    patch = Shot.load(pointer.frame).cut((int(left), int(top), int(right), int(bottom)), PATCH)
    pool = [_whole(frame) for frame in by_pose(frames, POOL)]
    extent = np.linalg.norm(np.ptp([shot.position for shot in pool], axis=0))
    ray = Sight.of(pointer.frame).rays((pointer.low + pointer.high) / 2)
    centres = patch.position + extent * DEPTHS[:, None] * ray
    scores = np.convolve([_match(patch, pool, centre) for centre in centres], (0.25, 0.5, 0.25), "same")
    if scores.max() < LEAST_MATCH:
        raise WhatwhereError(
            f"No other view shows what is in the box on frame {pointer.frame.name}. "
            "Check the box and the poses, or give masks."
        )
    camera, depth = Sight.of(pointer.frame).camera, extent * DEPTHS[scores.argmax()]
    spread = np.linalg.norm((pointer.high - pointer.low) / (camera.fx, camera.fy)) / 2
    # The match is on the near side of the object, whose depth the box does not show.
    return Ball(patch.position + ray * depth * (1 + spread / 4), float(depth * min(2 * spread, LARGEST_BALL)))


def _whole(frame: Frame) -> Shot:
    shot = Shot.load(frame)
    return shot.cut((0, 0, shot.camera.width, shot.camera.height), POOL_SIDE)


def _match(patch: Shot, pool: Sequence[Shot], centre: Float[np.ndarray, "3"]) -> float:
    """The mean correlation of the patch with its neighbours, were it a card standing at `centre`."""
    seeing = [patch, *(shot for shot in pool if shot.sees(shot.project(centre)[0]))]
    card, scores = Plane.facing(patch, centre), []
    fine = 3  # Warped at this many times the size and then shrunk, against aliasing.
    size = patch.camera.width + 2 * WANDER, patch.camera.height + 2 * WANDER
    to_patch = np.array([[1 / fine, 0, 0.5 / fine - 0.5 - WANDER], [0, 1 / fine, 0.5 / fine - 0.5 - WANDER], [0, 0, 1]])
    # Only the middle of the box is sure to show the object.
    weights = np.outer(*(np.hanning(side + 2)[1:-1] for side in patch.image.shape[:2])).astype(np.float32) ** 0.25
    for other, _ in neighbours(seeing, centre, 0, MATCH_ANGLES):
        warp = card.homography(patch, seeing[other]) @ to_patch
        flags, big = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (size[0] * fine, size[1] * fine)
        seen = cv2.warpPerspective(seeing[other].image, warp, big, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        seen = cv2.resize(seen, size, interpolation=cv2.INTER_AREA)
        match = cv2.matchTemplate(seen, patch.image, cv2.TM_CCOEFF_NORMED, mask=weights)
        scores.append(float(np.nan_to_num(match, posinf=0, neginf=0).max()))
    return sum(scores) / max(len(scores), 3)
