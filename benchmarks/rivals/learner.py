"""The rivals by name, and their side of the shared training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Integer, UInt8
from torch import Tensor

from benchmarks.rivals.genesis import Genesis
from benchmarks.rivals.monet import MONet
from benchmarks.rivals.slot_attention import SlotAttention
from whatwhere.training.devices import mixed_precision
from whatwhere.training.graphs import ReplayedLosses

Network = SlotAttention | MONet | Genesis

WARM_UP = 0.02  # Share of the budget in which the learning rate rises.
CPU_BATCH = 8  # The published batches would leave two cores a few dozen steps.


@dataclass(frozen=True)
class Rival:
    """A network for square images of a given side, a power of two from 32, and how its paper trains it."""

    network: Callable[[int], Network]
    optimizer: Callable[..., torch.optim.Optimizer]
    learning_rate: float
    batch: int


_adam = partial(torch.optim.Adam, fused=True)
_rms_prop = partial(torch.optim.RMSprop, alpha=0.9)

RIVALS = {
    "slot-attention": Rival(SlotAttention, _adam, 4e-4, 64),
    "monet": Rival(MONet, _rms_prop, 1e-4, 64),
    "genesis": Rival(Genesis, _adam, 1e-4, 32),
    # The wider variants of OPPLE's Table 1.
    "slot-attention-128": Rival(partial(SlotAttention, size=128), _adam, 4e-4, 64),
    "monet-128": Rival(partial(MONet, attention=128, encoder=(32, 64, 128, 128), decoder=64), _rms_prop, 1e-4, 64),
    "monet-128-bigger": Rival(
        partial(MONet, attention=128, encoder=(32, 64, 128, 256, 256), decoder=128), _rms_prop, 1e-4, 64
    ),
}


class RivalLearner:
    """Learns from single images, all of which it keeps on the device."""

    def __init__(self, rival: Rival, images: UInt8[np.ndarray, "n side side 3"], device: torch.device) -> None:
        self.network = rival.network(images.shape[1]).to(device, memory_format=torch.channels_last)
        self.optimizer = rival.optimizer(self.network.parameters(), lr=rival.learning_rate)
        self.batch = min(rival.batch, CPU_BATCH) if device.type == "cpu" else rival.batch
        self._rival, self._device, self._images = rival, device, torch.from_numpy(images).to(device)
        self._losses = ReplayedLosses(self._losses_on, self.network.parameters())

    def learning_rate(self, progress: float) -> float:
        return self._rival.learning_rate * min(0.01 + progress / WARM_UP, 1.0)

    def losses(self, progress: float) -> dict[str, Tensor]:
        return self._losses(self._images[torch.randint(len(self._images), (self.batch,), device=self._device)])

    def clip_gradients(self) -> None:
        """None of the three papers does."""

    def figures(self) -> dict[str, float]:
        return {}

    @torch.no_grad()
    def segment(self, images: UInt8[np.ndarray, "n side side 3"]) -> Integer[np.ndarray, "n side side"]:
        """Each pixel's likeliest slot."""
        slots = []
        for some in torch.from_numpy(images).split(self.batch):
            with mixed_precision(self._device):
                slots.append(self.network.log_masks(some.to(self._device).permute(0, 3, 1, 2) / 255).argmax(1).byte())
        return torch.cat(slots).numpy(force=True)

    def _losses_on(self, images: UInt8[Tensor, "b side side 3"]) -> dict[str, Tensor]:
        with mixed_precision(self._device):
            return self.network.losses(images.permute(0, 3, 1, 2) / 255)
