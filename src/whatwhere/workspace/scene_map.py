"""What an explorer believes of a scene. Everything is in the frame and the units of the camera's poses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Float, UInt8

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.inputs import as_pose
from whatwhere.recordings.images import as_image, resize_image
from whatwhere.recordings.observation import Observation

STEP_PIXELS = 640 * 480

Status = Literal[
    "exploring", "learning", "searching", "reaching", "done", "found", "not-here", "arrived", "unreachable"
]


@dataclass(frozen=True, eq=False)
class Cloud:
    """Coloured points."""

    points: Float[np.ndarray, "n 3"]
    colours: UInt8[np.ndarray, "n 3"]


@dataclass(frozen=True, eq=False)
class MappedObject:
    """One object, whether or not the last look showed it."""

    id: int
    """From 1. It stays with the object from look to look, and is never given to another."""
    name: str | None
    """None is unknown."""
    confidence: float
    """The probability that `name` is right."""
    probabilities: Mapping[str | None, float]
    """Of the names that may be its own, and of None."""
    T_world_box: Pose
    """The centre and the axes of its bounding box."""
    size: Float[np.ndarray, "3"]
    """The sides of that box."""
    T_world_object: Pose | None
    """The pose of the frame that it was taught in. None if it is unknown."""
    covariance: Float[np.ndarray, "6 6"]
    """Of a turn about its centre, in radians, and then of a shift, both along the world's axes."""
    looks: int
    """How many have shown it."""
    box: tuple[float, float, float, float] | None
    """x, y, width and height in the last image, if that showed it."""
    cloud: Cloud
    """Up to a few thousand points of its surface."""

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        """The centre of its box."""
        return self.T_world_box[:3, 3]


@dataclass(frozen=True, eq=False)
class SceneMap:
    """The belief after some look. Later looks do not change it."""

    objects: tuple[MappedObject, ...]
    support: Plane | None
    """The table, once the views have shown where it is."""
    cloud: Cloud
    """The parts of the support that were seen."""

    def named(self, name: str | None) -> list[MappedObject]:
        """Every copy of an object, the surest first. None gives the unknown ones."""
        return sorted((each for each in self.objects if each.name == name), key=lambda each: -each.confidence)


@dataclass(frozen=True, eq=False)
class Step:
    """One look, and the map and the status after it."""

    observation: Observation
    map: SceneMap
    status: Status

    @classmethod
    def of(cls, seen: Observation, scene: SceneMap, status: Status) -> "Step":
        """With its own copy of the image, since drivers reuse their buffers. A large one is shrunk, boxes and all."""
        full, T_world_camera = posed(seen)
        camera = full.shrunk(STEP_PIXELS)
        image = resize_image(as_image(seen.image), camera.width, camera.height).copy()
        scale = np.tile([camera.width / full.width, camera.height / full.height], 2)
        objects = tuple(replace(each, box=each.box and tuple((scale * each.box).tolist())) for each in scene.objects)
        return cls(Observation(image, camera, as_pose(T_world_camera)), replace(scene, objects=objects), status)


@dataclass(frozen=True, eq=False)
class Exploration:
    """What `Explorer.run` did."""

    steps: tuple[Step, ...]
    status: Status
    reason: str
    """Why it stopped, where the status does not say."""
    learned: tuple[str, ...]
    """The names that it added to the library."""

    @property
    def map(self) -> SceneMap:
        """After the last look."""
        return self.steps[-1].map


def posed(observation: Observation) -> tuple[Camera, Pose]:
    """The intrinsics and the pose, which every look of an exploration has."""
    if observation.camera is None or observation.T_world_camera is None:
        raise WhatwhereError("Every look of an exploration needs intrinsics and a camera pose.")
    return observation.camera, np.asarray(observation.T_world_camera, np.float64)


def shrunk(observation: Observation, side: int) -> Observation:
    """The same posed view, with neither side longer than `side`."""
    camera, T_world_camera = posed(observation)
    scale = min(1.0, side / max(camera.width, camera.height))
    size = (max(1, round(scale * camera.width)), max(1, round(scale * camera.height)))
    return Observation(resize_image(observation.image, *size), camera.resized(*size), T_world_camera)
