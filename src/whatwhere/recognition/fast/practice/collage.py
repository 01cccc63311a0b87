"""Sprites pasted on backdrops, with a camera's faults. Canvases span -1 to 1, and all work is batched on the device."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

FINE = 2  # Collages are made at this multiple of their size, against aliasing.


@dataclass(frozen=True)
class Cutouts:
    """Sprites as floats, and the fixation of each."""

    images: Float[Tensor, "n 4 s s"]
    fixations: Float[Tensor, "n 3"]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Tensor | slice) -> "Cutouts":
        return Cutouts(self.images[index], self.fixations[index])

    def placed(self, centre: Tensor, half_side: Tensor, roll: Tensor, size: int) -> Float[Tensor, "n 4 fine fine"]:
        """Each on an empty canvas, with its fixation at `centre`."""
        linear = _rotation(roll) * (self.fixations[:, 2] / half_side)[:, None, None]
        shift = self.fixations[:, :2] - (linear * centre[:, None]).sum(-1)
        return F.grid_sample(self.images, _grid(linear, shift, size * FINE), align_corners=False)


class Dice:
    """Random numbers on one device, one for each of `count` canvases."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Between two values."""
        return torch.empty(self.count, *shape, device=self.device).uniform_(low, high)

    def normal(self, deviation: float, *shape: int) -> Tensor:
        """About zero."""
        return torch.empty(self.count, *shape, device=self.device).normal_(0, deviation)

    def chance(self, probability: float, *shape: int) -> Tensor:
        """1 with this probability, else 0."""
        return torch.empty(self.count, *shape, device=self.device).bernoulli_(probability)

    def index(self, stop: int) -> Tensor:
        """Integers from 0."""
        return torch.randint(stop, (self.count,), device=self.device)

    def angle(self) -> Tensor:
        """Any roll."""
        return self.uniform(-math.pi, math.pi)


def over(layer: Float[Tensor, "n 4 s s"], canvas: Float[Tensor, "n 3 s s"] | float) -> Float[Tensor, "n 3 s s"]:
    """Paste."""
    return layer[:, :3] + (1 - layer[:, 3:]) * canvas


def shrink(images: Tensor) -> Tensor:
    """From the fine canvas to the true size."""
    return F.avg_pool2d(images, FINE)


def backdrops(pictures: Float[Tensor, "m 3 h w"], dice: Dice, size: int, zoom: float) -> Float[Tensor, "n 3 s s"]:
    """Pictures at any scale, slant and contrast, some meeting another at an edge; also plain colours, and black."""

    def one() -> Tensor:
        linear = _rotation(dice.angle()) * (dice.normal(0.6, 1, 1) + dice.normal(0.25, 1, 2)).exp() * zoom
        grid = _grid(linear, dice.uniform(-1, 1, 2), size * FINE)
        chosen = pictures[dice.index(len(pictures))]
        picture = F.grid_sample(chosen, grid, padding_mode="reflection", align_corners=False)
        mean = chosen.mean(dim=(2, 3), keepdim=True)
        contrast = dice.uniform(0.3, 1.2, 1, 1, 1) * dice.chance(0.75, 1, 1, 1)
        return (mean + (picture - mean) * contrast) * dice.uniform(0.5, 1.2, 1, 1, 1)

    edge = (_ramp(dice, size * FINE) > dice.uniform(-1, 1, 1, 1, 1)) * dice.chance(0.25, 1, 1, 1)
    lighting = 1 + _ramp(dice, size * FINE) * dice.normal(0.1, 1, 1, 1)
    return one().lerp(one(), edge) * lighting * dice.chance(0.82, 1, 1, 1)


def shadowed(canvas: Float[Tensor, "n 3 s s"], cover: Float[Tensor, "n 1 s s"], dice: Dice, reach: float) -> Tensor:
    """The canvas with the shadow of what is about to be pasted on it."""
    linear = torch.eye(2, device=dice.device) + dice.normal(reach / 2, 2, 2)
    shadow = F.grid_sample(cover, _grid(linear, dice.normal(reach, 2), cover.shape[-1]), align_corners=False)
    return canvas * (1 - shadow * dice.uniform(0.1, 0.65, 1, 1, 1) * dice.chance(0.5, 1, 1, 1))


def frame_cover(dice: Dice, size: int, probability: float, nearest: float) -> Float[Tensor, "n 1 s s"]:
    """1 inside a frame whose borders, at any roll, sometimes cut the canvas."""
    grid = _grid(_rotation(dice.angle()), dice.normal(1e-6, 2), size)
    cut = dice.chance(probability, 1, 1, 1)
    low, high = (dice.uniform(nearest, 1.5, 1, 1, 2) + 9 * (1 - cut * dice.chance(0.5, 1, 1, 2)) for _ in range(2))
    return ((grid > -low) & (grid < high)).all(dim=-1)[:, None].float()


def photographed(images: Float[Tensor, "n 3 s s"], dice: Dice, most_blur: float) -> Float[Tensor, "n 3 s s"]:
    """With exposure, white balance, gamma, blur and noise."""
    gain = (dice.normal(0.2, 1, 1, 1) + dice.normal(0.04, 3, 1, 1)) * dice.chance(0.7, 1, 1, 1)
    images = (images * gain.exp()).clamp(0, 1) ** (dice.normal(0.12, 1, 1, 1) * dice.chance(0.5, 1, 1, 1)).exp()
    images = blurred(images, 0.2 + most_blur * dice.uniform(0, 1) ** 3)
    return (images + torch.randn_like(images) * 0.04 * dice.uniform(0, 1, 1, 1, 1) ** 3).clamp(0, 1)


def blurred(images: Float[Tensor, "n c s s"], deviation: Float[Tensor, "n"]) -> Float[Tensor, "n c s s"]:
    """Each image by its own Gaussian."""
    steps = torch.arange(images.shape[-1], device=images.device)
    weights = (-0.5 * ((steps - steps[:, None]) / deviation[:, None, None, None]) ** 2).softmax(dim=-1)
    return weights @ images @ weights.mT


def _rotation(angle: Float[Tensor, "n"]) -> Float[Tensor, "n 2 2"]:
    return torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=-1).view(-1, 2, 2)


def _grid(linear: Float[Tensor, "n 2 2"], shift: Float[Tensor, "n 2"], size: int) -> Float[Tensor, "n s s 2"]:
    steps = (torch.arange(size, device=linear.device) + 0.5) * (2 / size) - 1
    across = linear[:, None, None, :, 0] * steps[:, None] + shift[:, None, None]
    return across + linear[:, None, None, :, 1] * steps[:, None, None]


def _ramp(dice: Dice, size: int) -> Float[Tensor, "n 1 s s"]:
    return _grid(_rotation(dice.angle()), dice.normal(1e-6, 2), size)[:, None, ..., 0]
