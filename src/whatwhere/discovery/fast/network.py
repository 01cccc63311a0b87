"""The fast recipe's networks, and how their outputs become a percept."""

import math
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float, Integer
from torch import Tensor, nn

from whatwhere.discovery.fast.cutouts import describe_objects
from whatwhere.discovery.fast.grouping import group_votes
from whatwhere.discovery.fast.layer import Layer
from whatwhere.discovery.fast.reader import PortraitReader
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.unet import Maps, UNet
from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.percept import Percept
from whatwhere.geometry.camera import Camera
from whatwhere.training.devices import has_native_bf16


@lru_cache(maxsize=8)
def _rays(camera: Camera, device: torch.device) -> Float[Tensor, "h w 3"]:
    with torch.inference_mode(False):  # Training may meet the cached tensor later.
        return camera.rays().to(device)


class FastNetwork(nn.Module):
    """Images' sides must be multiples of 16."""

    def __init__(self, recipe: FastRecipe, scale: float) -> None:
        super().__init__()
        self.scale, self.threshold, self.knows_shapes = scale, recipe.object_threshold, recipe.shape_weight > 0
        self.unet = UNet(recipe.channels, recipe.context)
        self.reader = PortraitReader(recipe.code_size, recipe.yaw_bins)
        self.imagination = Imagination(
            recipe.imagination_channels, recipe.imagination_downscale, recipe.enough_coverage
        )

    def for_inference(self) -> None:
        """Fold the batch norms away, balance the codes, and take the precision that training has on this device.

        The network can then be neither trained nor saved.
        """
        self.eval()
        for layer in [module for module in self.modules() if isinstance(module, Layer)]:
            layer.fuse()
        if self.knows_shapes:
            self.reader.balance_codes()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if has_native_bf16(self.unet.head.weight.device.type):
            self.unet.bfloat16()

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
        depth, colours = self.depth(maps), (255 * images + 0.5).byte().permute(0, 2, 3, 1)
        odds, depths, rays, pixels = (
            part.contiguous().numpy(force=True)
            for part in (self._odds(maps), depth, _rays(camera, images.device), colours)
        )
        described = describe_objects(self.group(maps), odds, depths, rays, pixels)
        masks, positions, portraits, present = (torch.from_numpy(part).to(images.device) for part in described)
        bearings = -torch.atan2(positions[..., 0], positions[..., 2])
        outputs = self.reader(portraits.flatten(0, 1), bearings.flatten())
        codes, log_yaw = (part.unflatten(0, present.shape) for part in outputs)
        return Percept(masks, depth, codes, positions, log_yaw, present)
