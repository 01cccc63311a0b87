"""A recording as the learners see it: every frame through one small camera."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.images import resize_image
from whatwhere.recordings.recording import Recording

SIDE_MULTIPLE = 16  # The networks halve an image four times.
REMEMBERED = 2048  # Frames at the working size: about 100 MB.
ASSUMED_VIEW = math.radians(60)  # Of a fixed camera without intrinsics. Nothing that it reports depends on it.
SAME_LENS = 0.05  # Pixels by which two cameras' intrinsics may differ and need no resampling.


def working_camera(camera: Camera, pixels: int) -> Camera:
    """The same view with about `pixels` pixels, or fewer if it has fewer, and sides that the networks can halve."""
    shrink = min(1.0, math.sqrt(pixels / (camera.width * camera.height)))
    width, height = (max(1, round(side * shrink / SIDE_MULTIPLE)) for side in (camera.width, camera.height))
    return camera.resized(width * SIDE_MULTIPLE, height * SIDE_MULTIPLE)


def resample(image: UInt8[np.ndarray, "h w 3"], source: Camera, target: Camera) -> UInt8[np.ndarray, "new_h new_w 3"]:
    """What `target` sees from the place where `source` took `image`."""
    width, height = round(source.width * target.fx / source.fx), round(source.height * target.fy / source.fy)
    image, source = resize_image(image, width, height), source.resized(width, height)
    offset = max(abs(source.cx - target.cx), abs(source.cy - target.cy))
    if (width, height) == (target.width, target.height) and offset < SAME_LENS:
        return image
    sx, sy = target.fx / source.fx, target.fy / source.fy
    # OpenCV puts pixel centres on whole numbers.
    affine = [[sx, 0, target.cx - 0.5 - sx * (source.cx - 0.5)], [0, sy, target.cy - 0.5 - sy * (source.cy - 0.5)]]
    return cv2.warpAffine(image, np.array(affine), (target.width, target.height), borderMode=cv2.BORDER_REPLICATE)


def mean_up(T_world_camera: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "3"]:
    """The unit vector, in the world's frame, along which the tops of the cameras point on average."""
    ups = -T_world_camera[:, :3, 1]
    # The first frame decides where the mean vanishes, as it does for a camera that rolls all the way round.
    up = ups.mean(axis=0) + 1e-6 * ups[0]
    return np.asarray(up / np.linalg.norm(up))


@dataclass(frozen=True)
class Views:
    """Images and poses by clip and frame number. Learners use frames that lie `stride` apart."""

    recording: Recording
    camera: Camera
    stride: int = 1
    remembered: int = REMEMBERED
    freedom: Literal["travels", "turns", "fixed"] = "travels"
    """What counts of the poses. A fixed camera needs none, nor intrinsics."""

    @property
    def clip_count(self) -> int:
        return len(self.recording.clips)

    def length(self, clip: int) -> int:
        return len(self.recording.clips[clip].frames)

    @cached_property
    def image(self) -> Callable[[int, int], UInt8[np.ndarray, "h w 3"]]:
        """A clip's frame. The latest are kept, since decoding large frames can cost more than searching them."""
        return lru_cache(self.remembered)(self._load)

    def _load(self, clip: int, index: int) -> UInt8[np.ndarray, "h w 3"]:
        frame = self.recording.clips[clip].frames[index]
        if self.freedom == "fixed":
            return resize_image(frame.load(), self.camera.width, self.camera.height)
        if frame.camera is None:
            raise WhatwhereError(f"Frame {frame.name} has no intrinsics.")
        return resample(frame.load(), frame.camera, self.camera)

    def pose(self, clip: int, index: int) -> Float[np.ndarray, "4 4"]:
        """`T_world_camera`."""
        if self.freedom == "fixed":
            return np.eye(4)
        frame = self.recording.clips[clip].frames[index]
        if frame.T_world_camera is None:
            raise WhatwhereError(f"Frame {frame.name} has no camera pose.")
        if self.freedom == "turns":
            return np.column_stack([frame.T_world_camera[:, :3], (0, 0, 0, 1)])
        return frame.T_world_camera

    @cached_property
    def times(self) -> Callable[[int], Float[np.ndarray, " n"]]:
        """When each of a clip's frames was taken, in units of its usual gap, so that dropped frames show."""
        return lru_cache(self._times)

    def _times(self, clip: int) -> Float[np.ndarray, " n"]:
        times = np.array([frame.time for frame in self.recording.clips[clip].frames], dtype=np.float64)
        gaps = np.diff(times)
        if len(gaps) == 0 or not (gaps > 0).all():
            return np.arange(len(times), dtype=np.float64)
        return np.asarray((times - times[0]) / np.median(gaps))

    def shuffled(self, rng: np.random.Generator, margin: int = 0) -> Iterator[tuple[int, int]]:
        """Clip and number of every frame that has `margin` others on either side, in a random order."""
        ends = np.cumsum([0, *(max(self.length(clip) - 2 * margin, 0) for clip in range(self.clip_count))])
        for choice in rng.permutation(ends[-1]):
            clip = int(np.searchsorted(ends, choice, side="right")) - 1
            yield clip, int(margin + choice - ends[clip])

    def up(self, clip: int) -> Float[np.ndarray, "3"]:
        """The clip's mean up direction, in the world's frame."""
        length = self.length(clip)
        return mean_up(np.stack([self.pose(clip, index) for index in range(0, length, 1 + length // 64)]))
