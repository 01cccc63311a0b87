"""The three small networks that all columns share. They know no object: they only compare and outline."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

CROP = 48  # Pixels a side of what the outliner and the encoder see.
CROP_RADII = 2.2  # Half a fixation's side, in root-mean-square radii of the silhouette.
VIEW_CODE = 128
FINDER_STRIDE = 4
FINDER_RADIUS = 7.5  # The root-mean-square radius, in pixels, of the silhouettes that the finder answers to.
FINDER_CROP = 32  # A fixation at this size shows its object at about that radius.
FINDER_CODE = 48
GREY = 0.5  # Behind templates, and the zero of the networks' input.


def as_input(colour: Float[Tensor, "n 3 h w"], seen: Float[Tensor, "n 1 h w"]) -> Float[Tensor, "n 4 h w"]:
    """Colour where the frame reaches, and a channel that says where that is."""
    return torch.cat([(colour - GREY) * 4 * seen, seen], dim=1).contiguous(memory_format=torch.channels_last)


def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Convolution, normalisation and ReLU. The even kernel of a strided one keeps pixel centres aligned."""
    convolution = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    """A layer whose output is added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__(*layer(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Rise(nn.Module):
    """Add a coarse map to one of twice its resolution."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.mix = nn.Conv2d(coarse, fine, 1), layer(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(fine + F.interpolate(self.narrow(coarse), scale_factor=2))


class Finder(nn.Module):
    """Per cell of an image: is an object of the right size centred here, where exactly, and what is it like?"""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(layer(4, 16, 2), layer(16, 48, 2), Residual(48))
        self.coarse = nn.Sequential(layer(48, 96, 2), Residual(96), Residual(96))
        self.rise = Rise(96, 48)
        self.head = nn.Sequential(nn.Conv2d(48, 128, 1), nn.ReLU(inplace=True), nn.Conv2d(128, 4 + FINDER_CODE, 1))
        self.get_parameter("head.2.bias").data[0] = -4.0  # Objects are rare.

    def forward(self, images: Float[Tensor, "n 4 h w"]) -> tuple[Tensor, Tensor]:
        """A logit, an offset in cells and a log radius; and a unit code that ignores roll. Sides are multiples of 8."""
        fine = self.fine(images)
        output = self.head(self.rise(self.coarse(fine), fine)).float()
        return output[:, :4], F.normalize(output[:, 4:], dim=1)

    def describe(self, crops: Float[Tensor, "n 4 s s"]) -> Float[Tensor, "n code"]:
        """The code at the centre of fixations of `FINDER_CROP` pixels."""
        middle = FINDER_CROP // FINDER_STRIDE // 2
        codes = self(crops)[1][..., middle - 1 : middle + 1, middle - 1 : middle + 1]
        return F.normalize(codes.mean(dim=(2, 3)), dim=1)


class Outliner(nn.Module):
    """Logits of the fixated object's visible pixels, and of its whole silhouette."""

    def __init__(self) -> None:
        super().__init__()
        self.half_size = nn.Sequential(layer(4, 32, 2), Residual(32))
        self.quarter_size = nn.Sequential(layer(32, 64, 2), Residual(64))
        self.eighth_size = nn.Sequential(layer(64, 96, 2), Residual(96), Residual(96), Residual(96))
        self.rise_quarter, self.rise_half = Rise(96, 64), Rise(64, 32)
        self.head = nn.Sequential(nn.Conv2d(32, 8, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, crops: Float[Tensor, "n 4 s s"]) -> Float[Tensor, "n 2 s s"]:
        half = self.half_size(crops)
        quarter = self.quarter_size(half)
        return self.head(self.rise_half(self.rise_quarter(self.eighth_size(quarter), quarter), half)).float()


class Encoder(nn.Module):
    """A unit code for a view, alike under other light and backgrounds, and unlike for other poses and objects."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            *(layer(4, 24, 2), layer(24, 64, 2), Residual(64), layer(64, 96, 2), Residual(96), Residual(96)),
            layer(96, 128, 2),
        )
        cells = (CROP // 16) ** 2
        self.head = nn.Sequential(nn.Linear(128 * cells, 320), nn.ReLU(inplace=True), nn.Linear(320, VIEW_CODE))
        self.register_buffer("aperture", aperture(CROP), persistent=False)

    def forward(self, crops: Float[Tensor, "n 4 s s"]) -> Float[Tensor, "n code"]:
        features = self.trunk(crops * self.get_buffer("aperture"))
        return F.normalize(self.head(features.flatten(1)).float(), dim=1)


class SharedNetworks(nn.Module):
    """All three, as one set of weights."""

    def __init__(self) -> None:
        super().__init__()
        self.finder, self.outliner, self.encoder = Finder(), Outliner(), Encoder()


def aperture(size: int) -> Float[Tensor, "size size"]:
    """A disc that fills a crop, so that a roll of the camera neither shows nor hides anything."""
    steps = torch.arange(size) + 0.5 - size / 2
    return (size / 2 + 0.5 - torch.hypot(steps, steps[:, None])).clamp(0, 1)
