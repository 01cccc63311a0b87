"""Objects, depth and positions from a single image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.model import SHIPPED_MODEL, ModelConfig, Network, load_model
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.segmentation import Segmentation, segmentation_of
from whatwhere.discovery.views import working_camera
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.images import as_image, resize_image
from whatwhere.training.devices import best_device

SAME_VIEW = 0.05  # Share by which two fields of view may differ.


@dataclass(frozen=True, eq=False)
class Sight:
    """One image as the network sees it, and what the network makes of it."""

    image: UInt8[np.ndarray, "h w 3"]
    camera: Camera
    """At the working size, like the image and the percept."""
    percept: Percept
    size: tuple[int, int]
    """The caller's width and height."""
    flat: bool = False
    """The percept's depth, positions and yaw mean nothing, because the training camera did not travel."""

    def segmentation(self) -> Segmentation:
        """The objects and the depth at the caller's size."""
        return segmentation_of(self.percept, self.camera, *self.size, flat=self.flat)


class Segmenter:
    """A trained model. Call it on an image: `Segmenter.load("model")(image).objects`.

    One image cannot show how large a scene is, so depth and positions assume the lens and the kind of scene that
    the model was trained on.
    """

    def __init__(self, config: ModelConfig, network: Network, device: torch.device | str | None = None) -> None:
        """Take over a network, which can no longer be trained afterwards."""
        self.config = config
        self.device = best_device() if device is None else torch.device(device)
        self.network = network.to(self.device).eval()
        if isinstance(self.network, FastNetwork):
            self.network.for_inference()

    @classmethod
    def load(cls, folder: str | Path, *, device: torch.device | str | None = None) -> "Segmenter":
        """The model that `train` wrote to `folder`."""
        return cls(*load_model(Path(folder)), device)

    @classmethod
    def pretrained(cls, *, device: torch.device | str | None = None) -> "Segmenter":
        """The shipped model. It is a sample for the built-in rooms; other scenes need `train`."""
        return cls.load(SHIPPED_MODEL, device=device)

    def __call__(self, image: Any, camera: Camera | None = None) -> Segmentation:
        """Segment an RGB array, PIL image or tensor. Without a camera, the training field of view is assumed."""
        return self.look(image, camera).segmentation()

    def look(self, image: Any, camera: Camera | None = None) -> Sight:
        """The step below a call: the network's soft masks, depth, codes and yaw distributions at its working size."""
        return self.look_at_all([image], [camera])[0]

    @torch.inference_mode()
    def look_at_all(self, images: Sequence[Any], cameras: Sequence[Camera | None]) -> list[Sight]:
        """`look` at each image alone. That is quicker for a few at once, if they share a camera."""
        sights = []
        for camera, run in groupby(map(self._prepare, images, cameras), key=itemgetter(0)):
            _, pixels, sizes = zip(*run, strict=True)
            percept = self.network.perceive(as_batch(pixels, self.device), camera)
            for n, (image, size) in enumerate(zip(pixels, sizes, strict=True)):
                own = Percept(*(part[n : n + 1] for part in vars(percept).values()))
                sights.append(Sight(image, camera, own, size, self.config.still_camera))
        return sights

    def _prepare(self, image: Any, camera: Camera | None) -> tuple[Camera, np.ndarray, tuple[int, int]]:
        """The working camera, the image at its size, and the caller's size."""
        pixels = as_image(image)
        height, width = pixels.shape[:2]
        if camera is not None and (camera.width, camera.height) != (width, height):
            raise WhatwhereError(
                f"The image is {width}x{height}, but its camera is {camera.width}x{camera.height}. "
                "If the image was resized, resize the camera too."
            )
        working = self._working_camera(width, height, camera)
        return working, resize_image(pixels, working.width, working.height), (width, height)

    def knows_view(self, camera: Camera) -> bool:
        """Whether a camera sees about as wide and as high as the training camera, which its depth depends on."""
        trained = self.config.camera
        resized = camera.resized(trained.width, trained.height)
        return max(abs(resized.fx / trained.fx - 1), abs(resized.fy / trained.fy - 1)) < SAME_VIEW

    def _working_camera(self, width: int, height: int, camera: Camera | None) -> Camera:
        """The camera of an image once it is resized to show about as many pixels as the training images did."""
        trained = self.config.camera
        given = camera or Camera.from_fov(width, height, 2 * math.atan(trained.width / 2 / trained.fx))
        as_in_training = working_camera(given, self.config.recipe.pixels)
        if (as_in_training.width, as_in_training.height) == (trained.width, trained.height):
            return trained if camera is None else as_in_training
        pixels = trained.width * trained.height
        zoom = math.ceil(math.sqrt(pixels / (width * height)))  # A small image is enlarged to the training scale.
        return working_camera(given.resized(zoom * width, zoom * height), pixels)


def as_batch(images: Sequence[UInt8[np.ndarray, "h w 3"]], device: torch.device) -> Float[Tensor, "b 3 h w"]:
    """Images as the networks take them."""
    return torch.from_numpy(np.multiply(images, np.float32(1 / 255))).permute(0, 3, 1, 2).to(device)
