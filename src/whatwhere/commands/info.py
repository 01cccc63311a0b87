"""`whatwhere info`."""

import json
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Info:
    """Print versions and devices, and describe a model."""

    model: Path | None = None
    """A folder that `train` wrote."""
    json: bool = False
    """Print one JSON object."""

    def run(self) -> int:
        import numba
        import numpy as np
        import torch

        import whatwhere
        from whatwhere.discovery.model import SHIPPED_MODEL, load_model
        from whatwhere.training.devices import best_device

        facts: dict[str, Any] = {
            "whatwhere": whatwhere.__version__,
            "python": platform.python_version(),
            "torch": torch.__version__,
            "numpy": np.__version__,
            "numba": numba.__version__,
            "platform": platform.platform(),
            "device": str(best_device()),
            "threads": torch.get_num_threads(),
            "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
            "shipped_model": str(SHIPPED_MODEL),
        }
        if self.model is not None:
            config, network = load_model(self.model)
            facts |= config.to_json() | {"weights": sum(weight.numel() for weight in network.parameters())}
        print(json.dumps(facts) if self.json else "\n".join(f"{key}: {value}" for key, value in facts.items()))
        return 0
