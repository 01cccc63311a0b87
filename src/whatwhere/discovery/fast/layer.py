"""The networks' one kind of layer."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Layer(nn.Module):
    """Convolution, batch norm and rectifier. A `residual` one adds its input before the rectifier."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, residual: bool = False) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        return (y.add_(x) if self.residual else y).relu_()

    def fuse(self) -> None:
        """Fold the norm and the residual into the convolution, for inference."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()
        if self.residual:
            self.conv.weight.data += nn.init.dirac_(torch.empty_like(self.conv.weight.data))
            self.residual = False
