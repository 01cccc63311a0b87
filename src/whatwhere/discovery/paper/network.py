"""OPPLE's three networks together."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.paper.depth import DepthNetwork
from whatwhere.discovery.paper.objects import ObjectNetwork
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.percept import Percept
from whatwhere.geometry.camera import Camera

IMAGINATION_CHANNELS = (8, 16, 32, 64, 128, 256, 512)


class PaperNetwork(nn.Module):
    """Depth, objects and imagination, for scenes whose median z-depth is `scale`."""

    def __init__(self, recipe: PaperRecipe, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.depth = DepthNetwork(recipe)
        self.objects = ObjectNetwork(recipe)
        self.imagination = Imagination(recipe.channels(*IMAGINATION_CHANNELS))

    def perceive(self, images: Float[Tensor, "b 3 h w"], camera: Camera) -> Percept:
        """Objects and depth in each image. Every slot is present, though its mask may win no pixel."""
        return self._perceive_runs(images[None], camera)[0]

    def perceive_triplets(self, images: Float[Tensor, "b 3 3 h w"], camera: Camera) -> tuple[Percept, Percept, Percept]:
        """Percepts for `prediction_losses`. It reads only the middle frame's masks, so all three carry those."""
        previous, current, following = self._perceive_runs(images.transpose(0, 1), camera)
        return previous, current, following

    def _perceive_runs(self, images: Float[Tensor, "frames b 3 h w"], camera: Camera) -> list[Percept]:
        """Encode all frames as one batch, so that batch norm treats them alike, and decode the middle one's masks."""
        frames, batch = images.shape[:2]
        flat = images.flatten(0, 1)
        depth = self.scale * self.depth(flat, camera)
        features = self.objects.encode(flat)
        slots = self.objects.read_slots(features, camera)

        parts = [slice(frame * batch, (frame + 1) * batch) for frame in range(frames)]
        masks = self.objects.decode_masks(features, slots.codes, parts[frames // 2])
        present = torch.ones(batch, self.objects.slots, dtype=torch.bool, device=images.device)
        return [
            Percept(masks, depth[at], slots.codes[at], self.scale * slots.positions[at], slots.log_yaw[at], present)
            for at in parts
        ]
