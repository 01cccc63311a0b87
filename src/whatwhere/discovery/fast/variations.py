"""Ways to make new lessons from old ones, so that the network cannot learn its frames by heart.

Nothing here branches on a tensor's values, so that a GPU can replay it.
"""

from dataclasses import replace

import roma
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from whatwhere.discovery.fast.lessons import Stack
from whatwhere.geometry.camera import Camera, project

PASTE_SHIFT = 0.25  # Share of the width. Rows stay, since height in the image tells depth.
PASTE_BLUR = 0.0724  # The weight of either neighbour in a Gaussian of 0.45 pixels.
SURE = 200  # Mean weight, out of 255, of an object that may be pasted.
LAST_NUMBER = 255


def mirrored(lessons: Stack) -> Stack:
    maps = ("image", "masks", "mask_weight", "log_depth", "depth_weight")
    pairs = lessons.pairs.view(torch.int32).flip(4).view(torch.uint8)  # Quicker as one word a pixel.
    return Stack(**{name: getattr(lessons, name).flip(2) for name in maps}, pairs=pairs, turns=-lessons.turns)


def turned(lessons: Stack, camera: Camera, turns: Float[Tensor, "b 3"], log_zooms: Float[Tensor, " b"]) -> Stack:
    """As seen by cameras turned on the spot by rotation vectors. A zoom stands for a step nearer."""
    rotations = roma.rotvec_to_rotmat(turns)
    unzoom = F.pad((-log_zooms).exp()[:, None].expand(-1, 2), (0, 1), value=1.0)
    sources = (camera.rays(turns).flatten(0, 1) @ (unzoom[..., None] * rotations)).unflatten(1, (camera.height, -1))
    x, y = project(sources, camera).unbind(-1)
    inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    nearest = (y.clamp(0, camera.height - 1).int() * camera.width + x.clamp(0, camera.width - 1).int()).long()

    def labels(values: Tensor) -> Tensor:
        return values.flatten(1).gather(1, nearest.flatten(1)).view_as(values) * inside

    grid = torch.stack([x * (2 / camera.width) - 1, y * (2 / camera.height) - 1], dim=-1)
    image = F.grid_sample(lessons.image.permute(0, 3, 1, 2).float(), grid, "bilinear", "reflection", False)
    log_stretch = -sources[..., 2].clamp(min=0.01).log() - log_zooms[:, None, None]  # Of each pixel's z-depth.
    return replace(
        lessons,
        image=(image + 0.5).byte().permute(0, 2, 3, 1),
        masks=labels(lessons.masks),
        mask_weight=labels(lessons.mask_weight),
        log_depth=(labels(lessons.log_depth) + log_stretch).half(),
        depth_weight=labels(lessons.depth_weight),
    )


def pasted(lessons: Stack, donors: Stack, picks: Float[Tensor, " b"], shifts: Float[Tensor, " b"]) -> Stack:
    """With one of each donor's objects in them, behind any nearer object. Objects then meet more often and anywhere.

    `picks`, from 0 to 1, choose the objects, and `shifts`, from -1 to 1, move them sideways.
    """
    width = lessons.masks.shape[2]
    columns, highest = torch.arange(width, device=picks.device), lessons.masks.amax((1, 2))
    mask = donors.masks == (1 + picks * donors.masks.amax((1, 2))).byte()[:, None, None]
    share = mask.float()
    heights = share.sum(1)
    first, last = torch.where(heights > 0, columns, width).amin(1), torch.where(heights > 0, columns, 0).amax(1)
    area = heights.sum(1).clamp(min=1)
    weight, depth = ((share * values).sum((1, 2)) / area for values in (donors.mask_weight, donors.log_depth))
    usable = (first > 0) & (last < width - 1) & (weight >= SURE) & (highest < LAST_NUMBER)
    shift = (PASTE_SHIFT * width * shifts).long().clamp(1 - first, width - 2 - last)
    sources = ((columns - shift[:, None]) % width)[:, None].expand_as(mask)

    shown = (mask & usable[:, None, None]).gather(2, sources)
    shown &= (lessons.masks == 0) | (lessons.log_depth > depth[:, None, None])
    alpha = F.pad(shown.float(), (1, 1, 1, 1))
    alpha = torch.lerp(alpha[:, 1:-1], (alpha[:, :-2] + alpha[:, 2:]) / 2, 2 * PASTE_BLUR)
    alpha = torch.lerp(alpha[..., 1:-1], (alpha[..., :-2] + alpha[..., 2:]) / 2, 2 * PASTE_BLUR)
    planes = zip(lessons.image.unbind(-1), donors.image.unbind(-1), strict=True)
    blends = [(torch.lerp(own.float(), given.gather(2, sources).float(), alpha) + 0.5).byte() for own, given in planes]
    kept = ~shown
    return replace(
        lessons,
        image=torch.stack(blends, dim=-1),
        masks=lessons.masks * kept + (highest[:, None, None] + 1) * shown,
        mask_weight=lessons.mask_weight * kept + donors.mask_weight.gather(2, sources) * shown,
        depth_weight=lessons.depth_weight * kept,
    )
