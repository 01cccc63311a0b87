"""The pinhole camera: OpenCV axes, z-depth, pixel centres at +0.5."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from whatwhere.errors import WhatwhereError

NEAREST = 1e-6  # Projection divides by no less, so that points behind the camera stay finite.


@dataclass(frozen=True)
class Camera:
    """Image size and intrinsics in pixels, with the origin at the image's top-left corner."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        sizes = (self.width, self.height, self.fx, self.fy)
        if not all(map(math.isfinite, (*sizes, self.cx, self.cy))) or min(sizes) <= 0:
            raise WhatwhereError(f"Image size and focal lengths must be finite and positive: {self}")

    @classmethod
    def from_fov(cls, width: int, height: int, fov_x: float) -> "Camera":
        """A centred camera with square pixels and a horizontal field of view in radians."""
        focal = width / 2 / math.tan(fov_x / 2)
        return cls(width, height, focal, focal, width / 2, height / 2)

    def shrunk(self, pixels: int) -> "Camera":
        """The same view with at most about so many pixels."""
        scale = min(math.sqrt(pixels / (self.width * self.height)), 1.0)
        return self.resized(max(round(self.width * scale), 1), max(round(self.height * scale), 1))

    def resized(self, width: int, height: int) -> "Camera":
        """The camera that sees the same view at another image size."""
        sx, sy = width / self.width, height / self.height
        return Camera(width, height, self.fx * sx, self.fy * sy, self.cx * sx, self.cy * sy)

    def matrix(self) -> Float[Tensor, "3 3"]:
        """The intrinsic matrix K."""
        return torch.tensor([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    def pixels(self, like: Tensor | None = None) -> Float[Tensor, "h w 2"]:
        """Each pixel's centre as (x, y), with the dtype and device of `like`."""
        dtype, device = (torch.float32, None) if like is None else (like.dtype, like.device)
        x = torch.arange(self.width, dtype=dtype, device=device) + 0.5
        y = torch.arange(self.height, dtype=dtype, device=device) + 0.5
        return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)

    def rays(self, like: Tensor | None = None) -> Float[Tensor, "h w 3"]:
        """The point that each pixel sees at z = 1, with the dtype and device of `like`."""
        x, y = self.pixels(like).unbind(-1)
        return torch.stack([(x - self.cx) / self.fx, (y - self.cy) / self.fy, torch.ones_like(x)], dim=-1)


def unproject(depth: Float[Tensor, "*batch h w"], camera: Camera) -> Float[Tensor, "*batch h w 3"]:
    """Lift each pixel to a point in the camera's frame."""
    return camera.rays(depth) * depth[..., None]


def project(points: Float[Tensor, "*batch 3"], camera: Camera) -> Float[Tensor, "*batch 2"]:
    """Where points in the camera's frame fall in its image. Those behind it give finite nonsense."""
    x, y, z = points.unbind(-1)
    z = z.clamp(min=NEAREST)
    return torch.stack([camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy], dim=-1)
