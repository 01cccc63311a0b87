"""A run's resumable state, in one safetensors file whose header holds the rest as JSON, so that one move saves it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from whatwhere.drafts import write_durably
from whatwhere.errors import WhatwhereError
from whatwhere.training.model_folder import FORMAT_VERSION, check_version
from whatwhere.training.storage import assign_weights, serialize

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class RunState:
    """How far training has come, over all resumes."""

    seconds: float = 0.0
    step: int = 0
    longest_step: float = 0.0
    """The longest recent step, in seconds."""
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(folder: Path, network: nn.Module, optimizer: Optimizer, state: RunState) -> None:
    """Replace the folder's checkpoint atomically."""
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    tensors["random/cpu"] = torch.get_rng_state()
    if torch.cuda.is_initialized():
        tensors["random/cuda"] = torch.cuda.get_rng_state()
    plain = {}  # Some optimisers keep Python numbers among their tensors.
    for index, slots in optimizer.state_dict()["state"].items():
        for name, value in slots.items():
            if isinstance(value, Tensor):
                tensors[f"optimizer/{index}/{name}"] = value
            else:
                plain[f"{index}/{name}"] = value
    header = {"format_version": FORMAT_VERSION, "state": asdict(state), "optimizer": plain}
    write_durably(folder / CHECKPOINT, serialize(tensors, {"whatwhere": json.dumps(header)}))


def restore_checkpoint(folder: Path, network: nn.Module, optimizer: Optimizer) -> RunState:
    """Load the folder's checkpoint, if it has one, into the network, the optimiser and torch's generators."""
    path = folder / CHECKPOINT
    if not path.exists():
        return RunState()
    with _opened(path) as (file, header):

        def section(prefix: str) -> dict[str, Tensor]:
            # Copies, so that nothing keeps the file mapped once it is replaced.
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name.removeprefix(prefix): file.get_tensor(name).clone() for name in names}

        assign_weights(network, section("network/"), path)
        _assign_slots(optimizer, section("optimizer/") | header["optimizer"])
        generators = section("random/")
        torch.set_rng_state(generators["cpu"])
        if "cuda" in generators and torch.cuda.is_available():
            torch.cuda.set_rng_state(generators["cuda"])
        return RunState(**header["state"])


def _assign_slots(optimizer: Optimizer, values: dict[str, Any]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    slots: dict[int, dict[str, Any]] = {}
    for key, value in values.items():
        number, name = key.split("/", 1)
        parameter = parameters[int(number)]
        # Fused optimisers need moments laid out as their parameter is, which may be channels-last.
        is_moment = isinstance(value, Tensor) and value.ndim > 1 and value.shape == parameter.shape
        slots.setdefault(int(number), {})[name] = torch.empty_like(parameter).copy_(value) if is_moment else value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["whatwhere"])
            check_version(header, path)
            yield file, header
    except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
        raise WhatwhereError(
            f"Cannot resume from {path}, which is damaged ({error}). Delete it to start again."
        ) from error
