"""The depth-weighted probabilistic forward splat of OPPLE (equations 7 and 8)."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from whatwhere.geometry.camera import NEAREST, Camera, project

DEEPEST = 16.0  # Points more than DEEPEST / beta behind an image's nearest all weigh the same, so none underflows.
FAINTEST = 1e-6  # A pixel with less coverage is a hole.
OUTSIDE = 3.0  # In grid_sample's coordinates: clear of the image even when it is one pixel wide.


@dataclass(frozen=True)
class Splat:
    """What a camera sees of weighted points. `values` and `depth` are 0 in holes."""

    values: Float[Tensor, "b c h w"]
    depth: Float[Tensor, "b h w"]
    coverage: Float[Tensor, "b h w"]
    """The weight that landed on each pixel, whatever its depth; above 1 where surfaces overlap or shrink."""


def splat(
    values: Float[Tensor, "b c rows columns"],
    points: Float[Tensor, "b layers rows columns 3"],
    weights: Float[Tensor, "b layers rows columns"],
    camera: Camera,
    beta: float,
) -> Splat:
    """Draw each source pixel at every point where it may be, given in the camera's frame.

    A point's share of a pixel is its weight, times its bilinear weight, times `exp(-beta z)`, so that near surfaces
    hide far ones. Points behind the camera weigh nothing.
    """
    z = points[..., 2]
    weights = weights * (z > NEAREST)
    nearest = torch.where(weights > 0, z.detach(), z.detach().amax()).amin(dim=(1, 2, 3), keepdim=True)
    # Taking out the nearest depth scales all of an image's shares alike, which leaves their ratios as they were.
    shares = weights * torch.exp((beta * (nearest - z)).clamp(-DEEPEST, DEEPEST))
    channels = [weights, shares, shares * z, *(shares * value[:, None] for value in values.unbind(1))]

    grid = project(points, camera) * points.new_tensor([2 / camera.width, 2 / camera.height]) - 1
    canvas = _BilinearScatter.apply(
        torch.stack(channels, dim=1).flatten(2, 3), grid.clamp(-OUTSIDE, OUTSIDE).flatten(1, 2), camera
    )
    coverage, total, sums = canvas.split([1, 1, 1 + values.shape[1]], dim=1)
    covered = coverage > FAINTEST
    means = sums * (covered / torch.where(covered, total, 1.0))
    return Splat(values=means[:, 1:], depth=means[:, 0], coverage=coverage[:, 0])


class _BilinearScatter(torch.autograd.Function):
    """Add values to the four pixels around their places on an empty canvas.

    This is the transpose of `grid_sample`, so its fused kernels serve with their roles swapped, and nothing is
    stored per corner.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, grid: Tensor, camera: Camera) -> Tensor:
        ctx.save_for_backward(values, grid)
        canvas = values.new_zeros(*values.shape[:2], camera.height, camera.width)
        return _sampling_gradients(values, canvas, grid, of_canvas=True)[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, canvas_gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        values, grid = ctx.saved_tensors
        canvas_gradient = canvas_gradient.contiguous()
        value_gradient = F.grid_sample(canvas_gradient, grid, align_corners=False)
        return value_gradient, _sampling_gradients(values, canvas_gradient, grid, of_canvas=False)[1], None


def _sampling_gradients(values: Tensor, canvas: Tensor, grid: Tensor, *, of_canvas: bool) -> tuple[Tensor, Tensor]:
    """The gradients of `(values * grid_sample(canvas, grid)).sum()` by the canvas (if asked for) and by the grid."""
    bilinear, zero_padding, align_corners = 0, 0, False
    return torch.ops.aten.grid_sampler_2d_backward(
        values, canvas, grid, bilinear, zero_padding, align_corners, (of_canvas, not of_canvas)
    )
