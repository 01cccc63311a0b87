"""Where, in what precision and from which seed training runs."""

import os
import random
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

CPU_BF16_FEATURES = ("avx512_bf16", "amx_bf16", "bf16")  # The last is Arm's.
MOST_SPARE_CORES = 32  # One process could not hand out work to more.


def best_device() -> torch.device:
    """CUDA where it is available, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spare_cores(feeders: int = 1) -> int:
    """How many processes can work beside each of this machine's `feeders`, the processes that feed a GPU."""
    cores = usable_cores()
    return min(max((cores - cores // 16) // feeders - 1, 1), MOST_SPARE_CORES)


def mixed_precision(device: torch.device | str) -> AbstractContextManager[object]:
    """Autocast to bfloat16 where the hardware has it. Emulated, it would be slower than float32."""
    kind = torch.device(device).type
    return torch.autocast(kind, dtype=torch.bfloat16) if has_native_bf16(kind) else nullcontext()


def seed_everything(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed)


def has_native_bf16(kind: str) -> bool:
    """Whether this kind of device computes in bfloat16 without emulating it."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return kind == "cpu" and any(capabilities.get(feature) for feature in CPU_BF16_FEATURES)
