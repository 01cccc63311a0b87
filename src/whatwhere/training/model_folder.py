"""A model on disk: a folder with config.json and model.safetensors, and perhaps other files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from whatwhere.drafts import staged
from whatwhere.errors import WhatwhereError
from whatwhere.training.storage import assign_weights, serialize

FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"


def save_model(folder: str | Path, config: dict[str, Any], network: nn.Module) -> None:
    """Write a network's weights with `save_tensors`."""
    save_tensors(folder, config, network.state_dict())


def save_tensors(folder: str | Path, config: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Write or replace the model's two files, and touch no others.

    Both are complete on disk before either is moved. The config goes first and returns last, so a kill never leaves
    one model's weights with another's config.
    """
    folder = Path(folder)
    text = json.dumps(config | {"format_version": FORMAT_VERSION}, indent=2) + "\n"
    with staged(folder / CONFIG, text.encode()), staged(folder / WEIGHTS, serialize(tensors)):
        (folder / CONFIG).unlink(missing_ok=True)


def read_config(folder: str | Path) -> dict[str, Any]:
    """The model's configuration, with its `format_version`."""
    path = Path(folder) / CONFIG
    if not path.is_file():
        reason = f"it has no {CONFIG}" if path.parent.is_dir() else "there is no such folder"
        raise WhatwhereError(f"{folder} is not a model: {reason}.")
    try:
        config = json.loads(path.read_bytes())
    except OSError as error:
        raise WhatwhereError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise WhatwhereError(f"{path} is damaged: {error}.") from error
    check_version(config, path)
    return dict(config)


def check_version(document: object, path: Path) -> None:
    """Refuse a JSON document that another program, or a newer whatwhere, wrote."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise WhatwhereError(f'{path} is damaged or not from whatwhere: it has no valid "format_version".')
    if version > FORMAT_VERSION:
        raise WhatwhereError(
            f"{path} has format version {version}, but this whatwhere reads up to {FORMAT_VERSION}. Upgrade whatwhere."
        )


def load_weights(folder: str | Path, network: nn.Module) -> None:
    """Load the model's weights. Any that is missing, extra, misshapen or not finite is an error."""
    read_config(folder)
    assign_weights(network, read_tensors(folder), Path(folder) / WEIGHTS)


def read_tensors(folder: str | Path) -> dict[str, Tensor]:
    """Everything in the model's weights file, all of it finite."""
    path = Path(folder) / WEIGHTS
    try:
        weights = safetensors.torch.load(path.read_bytes())
    except OSError as error:
        raise WhatwhereError(f"Cannot read {path}: {error.strerror}.") from error
    except SafetensorError as error:
        raise WhatwhereError(f"{path} is damaged: {error}.") from error
    if broken := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise WhatwhereError(f"{path} is damaged: {broken[0]} holds NaN or infinity.")
    return weights
