"""The fast recipe's networks, and how their outputs become a percept."""

import math
from functools import lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Integer
from torch import Tensor, nn

from whatwhere.discovery.fast.grouping import group_votes
from whatwhere.discovery.fast.portraits import SIDE, PortraitReader, portrait
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.unet import Layer, Maps, UNet
from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.percept import Percept
from whatwhere.geometry.camera import Camera


@lru_cache(maxsize=8)
def _rays(camera: Camera, device: torch.device) -> Float[Tensor, "h w 3"]:
    with torch.inference_mode(False):  # Training may meet the cached tensor later.
        return camera.rays().to(device)


def _fringed(numbers: Integer[np.ndarray, "b h w"]) -> Integer[np.ndarray, "b h w"]:
    """Each object with the background pixels beside it, whose probabilities place its edge between pixels."""
    grown = np.stack([cv2.dilate(image.astype(np.uint16), np.ones((3, 3), np.uint8)) for image in numbers])
    return np.where(numbers > 0, numbers, grown)


class FastNetwork(nn.Module):
    """Images' sides must be multiples of 16."""

    def __init__(self, recipe: FastRecipe, scale: float) -> None:
        super().__init__()
        self.scale, self.threshold = scale, recipe.object_threshold
        self.unet = UNet(recipe.channels)
        self.reader = PortraitReader(recipe.code_size, recipe.yaw_bins)
        self.imagination = Imagination(
            recipe.imagination_channels, recipe.imagination_downscale, recipe.enough_coverage
        )

    def for_inference(self) -> None:
        """Fold the batch norms into their convolutions. The network can then be neither trained nor saved."""
        self.eval()
        for layer in [module for module in self.modules() if isinstance(module, Layer)]:
            layer.fuse()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def maps(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> Maps:
        maps: Maps = self.unet(images, _rays(camera, images.device)[..., :2])
        return maps

    def group(self, maps: Maps) -> Integer[np.ndarray, "b h w"]:
        """Each pixel's object, numbered from 1 in each image; 0 is the background."""
        parts = (maps.object_odds.sigmoid(), maps.offsets, maps.log_radius)
        arrays = (part.contiguous().numpy(force=True) for part in parts)
        return np.stack(
            [group_votes(p, offsets, size, self.threshold) for p, offsets, size in zip(*arrays, strict=True)]
        )

    def depth(self, maps: Maps) -> Float[Tensor, "b h w"]:
        return self.scale * torch.where(self._odds(maps) > 0, maps.log_depths[:, 1], maps.log_depths[:, 0]).exp()

    def _odds(self, maps: Maps) -> Float[Tensor, "b h w"]:
        """Log odds shifted to be 0 at the threshold, so that a pixel's likeliest layer is the one that it is given."""
        return maps.object_odds.detach() - math.log(self.threshold / (1 - self.threshold))

    def perceive(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> Percept:
        """Gradients reach depth, codes and yaw, but not the masks, which only the search teaches."""
        maps = self.maps(images, camera)
        numbers, depth = self.group(maps), self.depth(maps)
        slots = np.arange(1, numbers.max() + 1, dtype=numbers.dtype)[:, None, None]
        members = numbers[:, None] == slots
        present = members.any(axis=(2, 3))
        colours = (255 * images).round().byte().permute(0, 2, 3, 1).contiguous().numpy(force=True)
        portraits = np.zeros((*present.shape, SIDE, SIDE, 4), np.uint8)
        for image, slot in zip(*present.nonzero(), strict=True):
            portraits[image, slot] = portrait(colours[image], members[image, slot])

        hard = torch.from_numpy(members).to(images.device).float()
        points = (_rays(camera, images.device) * depth.detach()[..., None]).flatten(1, 2)
        with torch.autocast(images.device.type, enabled=False):
            positions = hard.flatten(2) @ points / hard.sum((2, 3)).clamp(min=1)[..., None]
        bearings = -torch.atan2(positions[..., 0], positions[..., 2])
        codes, log_yaw = self.reader(torch.from_numpy(portraits).to(images.device).flatten(0, 1), bearings.flatten())
        chance = self._odds(maps).sigmoid()
        objects = chance[:, None] * torch.from_numpy(_fringed(numbers)[:, None] == slots).to(images.device)
        masks = F.pad(objects, (0, 0, 0, 0, 1, 0))
        masks[:, 0] = 1 - objects.sum(1)
        codes, log_yaw = (part.unflatten(0, present.shape) for part in (codes, log_yaw))
        return Percept(masks, depth, codes, positions, log_yaw, torch.from_numpy(present).to(images.device))
