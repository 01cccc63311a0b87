"""Tensors in safetensors files. Nothing here unpickles."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from whatwhere.errors import WhatwhereError


def serialize(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """A safetensors file's bytes. Tensors may be on any device, channels-last, or tied to each other."""
    copies = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)


def assign_weights(network: nn.Module, weights: Mapping[str, Tensor], source: Path) -> None:
    """Load exactly the network's weights, or else change nothing and name the first difference."""
    needed = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    found = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in needed | found:
        if needed.get(name) != found.get(name):
            raise WhatwhereError(
                f"{source} is for another network: {name} is {found.get(name, 'absent')} in the file "
                f"and {needed.get(name, 'absent')} in the network."
            )
    network.load_state_dict(weights)
