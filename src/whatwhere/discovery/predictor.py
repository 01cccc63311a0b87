"""From two frames and the camera's next pose: how each object moves, and the next image."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.motion import ObjectMotion, estimate_motion
from whatwhere.discovery.prediction import predict_next
from whatwhere.discovery.search.align import align_motion
from whatwhere.discovery.segmentation import Segmentation
from whatwhere.discovery.segmenter import Segmenter, Sight, as_batch
from whatwhere.discovery.views import Views
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Clip, Frame, Recording

Pose = Float[np.ndarray, "4 4"]
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class MovingObject:
    """How one object of the current frame moves, in the world's axes and per the forecast's `time_unit`."""

    id: int
    previous_id: int | None
    """The object with the nearest code in the previous frame; None if the background's code is nearer."""
    velocity: Vector
    angular_velocity: Vector
    """A rotation vector about the object's position, in radians."""
    yaw_rate: float
    """The angular velocity's part about the up direction."""


@dataclass(frozen=True, eq=False)
class Observation:
    """What two frames show: the objects of the current one, and their motion since the previous one."""

    sight: Sight
    """The current frame."""
    motion: ObjectMotion
    """Over the time `elapsed`, in the current camera's axes."""
    previous: Segmentation
    T_world_camera: Pose
    up: Float[np.ndarray, "3"]
    elapsed: float
    time_unit: Literal["second", "frame"]

    def still(self) -> "Observation":
        """The same objects and depth, taken to be at rest."""
        rest = torch.zeros_like(self.motion.velocity)
        return replace(self, motion=replace(self.motion, velocity=rest, turn=rest))


@dataclass(frozen=True, eq=False)
class Forecast:
    """The predicted next frame and what it was made from, at the current frame's size."""

    image: UInt8[np.ndarray, "h w 3"]
    warped: UInt8[np.ndarray, "h w 3"]
    """The current frame's pixels, moved to where they will be."""
    imagined: UInt8[np.ndarray, "h w 3"]
    """What fills the places that no pixel moves to."""
    flow: Float[np.ndarray, "h w 2"]
    """How far each pixel of the current frame moves, as (x, y) in pixels."""
    segmentation: Segmentation
    """Of the current frame."""
    objects: tuple[MovingObject, ...]
    time_unit: Literal["second", "frame"]
    """Seconds if both frames have times."""


@dataclass(frozen=True, eq=False)
class Cue:
    """The arguments of `Predictor.forecast` for frame `index` of a clip, from frames `earlier` and `index - 1`."""

    earlier: int
    index: int
    seen: Observation
    T_world_next: Pose
    ahead: float


class Predictor:
    """Predicts with a segmenter's model: `Predictor(segmenter)(previous, current, T_world_next).image`.

    With `align`, a model of the fast recipe polishes its motion until the two given frames agree. The next
    frame is never looked at.
    """

    def __init__(self, segmenter: Segmenter, *, align: bool = True) -> None:
        if segmenter.config.still_camera:
            raise WhatwhereError(
                "Prediction needs depth, and the camera of this model did not travel. Use segment --track instead."
            )
        self.segmenter = segmenter
        self.aligns = align and isinstance(segmenter.config.recipe, FastRecipe)

    def __call__(self, previous: Frame, current: Frame, T_world_next: Pose, *, ahead: float | None = None) -> Forecast:
        """Observe two frames, then forecast."""
        return self.forecast(self.observe(previous, current), T_world_next, ahead=ahead)

    @torch.inference_mode()
    def observe(
        self, previous: Frame, current: Frame, *, frames_apart: int = 1, up: Float[np.ndarray, "3"] | None = None
    ) -> Observation:
        """Find the objects and their motion.

        `frames_apart` counts where the frames have no times. `up`, in the world, defaults to the two cameras' own.
        """
        T_world_previous, T_world_current = pose_of(previous), pose_of(current)
        seconds = _seconds_between(previous, current)
        up = self._up(Clip("", [previous, current])) if up is None else up / np.linalg.norm(up)
        before, now = (self.segmenter.look(frame.load(), frame.camera) for frame in (previous, current))
        if before.camera != now.camera:
            raise WhatwhereError(f"Frames {previous.name} and {current.name} have different cameras.")
        T_current_previous = self._batch(np.linalg.solve(T_world_current, T_world_previous))
        up_in_camera = self._batch(up @ T_world_current[:3, :3])
        motion = estimate_motion(before.percept, now.percept, T_current_previous, up_in_camera)
        if self.aligns:
            motion = align_motion(before.image, now.image, now.percept, motion, T_current_previous, now.camera)
        return Observation(
            sight=now,
            motion=motion,
            previous=before.segmentation(),
            T_world_camera=T_world_current,
            up=up,
            elapsed=frames_apart if seconds is None else seconds,
            time_unit="frame" if seconds is None else "second",
        )

    @torch.inference_mode()
    def forecast(self, seen: Observation, T_world_next: Pose, *, ahead: float | None = None) -> Forecast:
        """The view from `T_world_next` a time `ahead` of the current frame; by default as long as has just elapsed."""
        if np.shape(T_world_next) != (4, 4) or not np.isfinite(T_world_next).all():
            raise WhatwhereError(f"The next pose must be a finite 4x4 matrix, not {T_world_next!r}.")
        if ahead is not None and not math.isfinite(ahead):
            raise WhatwhereError(f"The time ahead must be finite, not {ahead}.")
        steps = 1.0 if ahead is None else ahead / seen.elapsed
        sight, model = seen.sight, self.segmenter
        prediction = predict_next(
            as_batch([sight.image], model.device),
            sight.percept,
            replace(seen.motion, velocity=seen.motion.velocity * steps, turn=seen.motion.turn * steps),
            self._batch(np.linalg.solve(T_world_next, seen.T_world_camera)),
            sight.camera,
            model.network.imagination,
            model.config.scale,
        )
        zoom = np.divide(sight.size, (sight.camera.width, sight.camera.height), dtype=np.float32)
        segmentation = sight.segmentation()
        return Forecast(
            image=_picture(prediction.image, sight.size),
            warped=_picture(prediction.warped, sight.size),
            imagined=_picture(prediction.imagined, sight.size),
            flow=cv2.resize(prediction.flow[0].numpy(force=True) * zoom, sight.size),
            segmentation=segmentation,
            objects=_moving_objects(seen, segmentation),
            time_unit=seen.time_unit,
        )

    def cues(self, clip: Clip, indices: Iterable[int]) -> Iterator[Cue]:
        """For each index (2 or more) of a frame to predict, what the frames before it show.

        Motion is measured over the model's training stride, where the clip reaches back that far.
        """
        up = self._up(clip)
        for index in indices:
            if not 2 <= index < len(clip.frames):
                raise WhatwhereError(f"Only frames 2 to {len(clip.frames) - 1} can be predicted, not {index}.")
            earlier = max(index - 1 - self.segmenter.config.stride, 0)
            current, target = clip.frames[index - 1], clip.frames[index]
            seen = self.observe(clip.frames[earlier], current, frames_apart=index - 1 - earlier, up=up)
            seconds = _seconds_between(current, target) if seen.time_unit == "second" else None
            ahead = seen.elapsed / (index - 1 - earlier) if seconds is None else seconds
            yield Cue(earlier, index, seen, pose_of(target), ahead)

    def _up(self, clip: Clip) -> Float[np.ndarray, "3"]:
        return Views(Recording([clip]), self.segmenter.config.camera).up(0)

    def _batch(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array[None], dtype=torch.float32, device=self.segmenter.device)


def pose_of(frame: Frame) -> Pose:
    """The frame's `T_world_camera`, which prediction cannot do without."""
    if frame.T_world_camera is None:
        raise WhatwhereError(f"Frame {frame.name} has no camera pose. Prediction needs a recording with poses.")
    return frame.T_world_camera


def _seconds_between(first: Frame, second: Frame) -> float | None:
    if first.time is None or second.time is None:
        return None
    if second.time <= first.time:
        raise WhatwhereError(f"Frame {second.name} at {second.time} s is not after {first.name} at {first.time} s.")
    return second.time - first.time


def _moving_objects(seen: Observation, segmentation: Segmentation) -> tuple[MovingObject, ...]:
    rotation, motion = seen.T_world_camera[:3, :3], seen.motion
    velocities, turns = (
        rate[0].numpy(force=True) @ rotation.T / seen.elapsed for rate in (motion.velocity, motion.turn)
    )
    candidates = [None, *(found.id for found in seen.previous.objects)]
    match = motion.match[0].numpy(force=True)[:, [0, *(1 + found.slot for found in seen.previous.objects)]]
    return tuple(
        MovingObject(
            id=found.id,
            previous_id=candidates[match[found.slot].argmax()],
            velocity=tuple(velocities[found.slot].tolist()),
            angular_velocity=tuple(turns[found.slot].tolist()),
            yaw_rate=float(turns[found.slot] @ seen.up),
        )
        for found in segmentation.objects
    )


def _picture(image: Float[Tensor, "1 3 h w"], size: tuple[int, int]) -> UInt8[np.ndarray, "height width 3"]:
    return cv2.resize((image[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte().numpy(force=True), size)
