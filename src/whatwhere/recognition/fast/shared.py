"""The shipped networks, ready to run."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Float32
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from whatwhere.recognition.fast.networks import SharedNetworks, as_input
from whatwhere.training.devices import best_device, has_native_bf16
from whatwhere.training.model_folder import WEIGHTS, load_weights

SHIPPED = Path(__file__).parents[2] / "weights" / "columns"
BATCH = 64

Crops = Float[np.ndarray, "n h w 4"]  # RGB, and 1 where the frame reaches.


class Shared:
    """NumPy in and out, on the best device."""

    def __init__(self, folder: Path) -> None:
        networks = SharedNetworks().eval().requires_grad_(False)
        load_weights(folder, networks)
        self.fingerprint = hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()[:16]
        for block in networks.modules():
            if isinstance(block, nn.Sequential) and isinstance(block[1], nn.BatchNorm2d):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var]
        self._device = best_device()
        self._dtype = torch.bfloat16 if has_native_bf16(self._device.type) else torch.float32
        self._networks = networks.to(self._device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def find(
        self, image: Float[np.ndarray, "h w 4"]
    ) -> tuple[Float32[np.ndarray, "4 y x"], Float32[np.ndarray, "c y x"]]:
        """The finder's two maps."""
        places, codes = self._networks.finder(self._input(image[None]))
        return places[0].cpu().numpy(), codes[0].cpu().numpy()

    @torch.inference_mode()
    def describe(self, crops: Crops) -> Float32[np.ndarray, "n c"]:
        """The finder's code of each fixation."""
        return torch.cat([self._networks.finder.describe(x) for x in self._input(crops).split(BATCH)]).cpu().numpy()

    @torch.inference_mode()
    def outline(self, crops: Crops) -> Float32[np.ndarray, "n 2 s s"]:
        """The probability that a pixel shows the fixated object, and that it lies in its whole silhouette."""
        return self._networks.outliner(self._input(crops)).sigmoid().cpu().numpy()

    @torch.inference_mode()
    def encode(self, crops: Crops) -> Float32[np.ndarray, "n c"]:
        """The view code of each fixation."""
        return torch.cat([self._networks.encoder(x) for x in self._input(crops).split(BATCH)]).cpu().numpy()

    def _input(self, crops: Crops) -> Tensor:
        images = torch.from_numpy(crops).to(self._device).permute(0, 3, 1, 2)
        return as_input(images[:, :3], images[:, 3:]).to(self._dtype)


@cache
def shared() -> Shared:
    """The one copy."""
    return Shared(SHIPPED)
