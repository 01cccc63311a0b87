"""The next frame: the current one warped by rigid motions, blended with what is imagined (equations 3 and 6)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.motion import ObjectMotion
from whatwhere.discovery.percept import Percept
from whatwhere.geometry.camera import Camera, project, unproject
from whatwhere.geometry.rigid import body_motion, transform_points
from whatwhere.geometry.splat import Splat, splat

PAPER_SCALE = 2.3  # The median z-depth of the paper's room, in the units of its constants.
BETA = 1.0  # Per paper unit: how fast a point's weight falls with its depth.
WARP_TRUST = 0.99  # Below 1, so that imagination learns from every pixel.


@dataclass(frozen=True)
class Prediction:
    """The next frame, and the parts that it is made of."""

    image: Float[Tensor, "b 3 h w"]
    depth: Float[Tensor, "b h w"]
    warped: Float[Tensor, "b 3 h w"]
    """Black where nothing landed."""
    imagined: Float[Tensor, "b 3 h w"]
    coverage: Float[Tensor, "b h w"]
    """How fully warping covers each pixel, from 0 to 1."""
    flow: Float[Tensor, "b h w 2"]
    """How far each current pixel moves, as (x, y) in pixels, on its likeliest object or the background."""


def predict_next(
    image: Float[Tensor, "b 3 h w"],
    percept: Percept,
    motion: ObjectMotion,
    T_next_current: Float[Tensor, "b 4 4"],
    camera: Camera,
    imagination: Imagination,
    scale: float,
) -> Prediction:
    """What the camera will see if every object keeps its motion. `scale` is the scene's median z-depth.

    Only the imagination network follows autocast; the geometry is float32.
    """
    warped, flow = warp(image, percept, motion, T_next_current, camera, scale)
    imagined, imagined_depth = imagination(image, percept, motion, T_next_current, scale)
    coverage = (warped.coverage / imagination.enough_coverage).clamp(max=1.0)
    trust = WARP_TRUST * coverage
    return Prediction(
        image=torch.lerp(imagined, warped.values, trust[:, None]),
        depth=torch.lerp(imagined_depth, warped.depth, trust),
        warped=warped.values,
        imagined=imagined,
        coverage=coverage,
        flow=flow,
    )


def warp(
    image: Float[Tensor, "b 3 h w"],
    percept: Percept,
    motion: ObjectMotion,
    T_next_current: Float[Tensor, "b 4 4"],
    camera: Camera,
    scale: float,
) -> tuple[Splat, Float[Tensor, "b h w 2"]]:
    """Send each pixel to where each object, and the background, would take it. Gives the splat and the flow."""
    with torch.autocast(image.device.type, enabled=False):
        masks, points = percept.masks.float(), unproject(percept.depth.float(), camera)
        # The background is a body with no motion.
        bodies = (F.pad(part.float(), (0, 0, 1, 0)) for part in (percept.positions, motion.velocity, motion.turn))
        T_next_layer = T_next_current[:, None] @ body_motion(*bodies)
        moved = transform_points(T_next_layer, points.flatten(1, 2)[:, None]).unflatten(2, points.shape[1:3])

        likeliest = masks.detach().max(dim=1, keepdim=True).indices
        landed = moved.gather(1, likeliest[..., None].expand(-1, -1, -1, -1, 3))[:, 0]
        flow = project(landed, camera) - camera.pixels(landed)
        return splat(image, moved, masks, camera, BETA * PAPER_SCALE / scale), flow
