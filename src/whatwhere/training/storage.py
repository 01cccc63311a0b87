"""Atomic writes, and tensors in safetensors files. Nothing here unpickles."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from whatwhere.errors import WhatwhereError


@contextmanager
def staged(path: Path, content: bytes) -> Iterator[None]:
    """Put `content` on disk beside `path`, run the block, then move it into place in one step."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WhatwhereError(f"Cannot write {path}: {error.strerror}.") from error


def write_atomically(path: Path, content: bytes) -> None:
    """Leave `path` either as it was or complete, whenever the process dies."""
    with staged(path, content):
        pass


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
