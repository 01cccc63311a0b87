"""The processes that `torchrun` starts for one training, and how they talk.

Every conversation opens with the same call, `gather`. A rank that fails makes that call once more, with its error.
Whatever the others were about to say, they hear of it there, so none is left waiting.
"""

import atexit
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from whatwhere.errors import WhatwhereError
from whatwhere.training.devices import usable_cores

Value = TypeVar("Value")

LAUNCHER_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
PATIENCE = timedelta(minutes=10)  # With a rank that is silent. One that has ended is missed at once.


class SharedError(WhatwhereError):
    """One rank's failure, which every rank raises."""


class RankLostError(WhatwhereError):
    """Another rank has ended, or cannot be reached."""


@dataclass(frozen=True)
class _Failure:
    place: str
    message: str


@dataclass(frozen=True)
class Ranks:
    """This process among the others. All must make the same calls in the same order; alone, these do nothing."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0
    local_count: int = 1
    """Like `local_rank`, of the ranks on this machine."""
    messages: Any = None
    """The process group for Python values..."""
    tensors: Any = None
    """...and that for gradients."""

    @property
    def leads(self) -> bool:
        """Whether this is the rank that decides, writes and reports."""
        return self.rank == 0

    @property
    def connected(self) -> bool:
        return self.messages is not None

    def own_seed(self, seed: int) -> int:
        """`seed` on the leader, and an unrelated one on each other rank."""
        return seed if self.leads else int(np.random.SeedSequence(seed, spawn_key=[self.rank]).generate_state(1)[0])

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in order."""
        if not self.connected:
            return [value]
        values: list[Any] = [None] * self.count
        with _contact():
            dist.all_gather_object(values, value, self.messages)
        if failures := [each for each in values if isinstance(each, _Failure)]:
            first = failures[0]
            everywhere = sum(each.message == first.message for each in failures) == self.count
            raise SharedError(first.message if everywhere or first is values[0] else f"{first.place}: {first.message}")
        return values

    def wait(self) -> None:
        """Return once every rank has come this far."""
        self.gather(None)

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """Only the leader does the work. The others wait, and get a copy of its result."""
        result: list[Any] = [work() if self.leads else None]
        if self.connected:
            self.wait()
            with _contact():
                dist.broadcast_object_list(result, 0, self.messages)
        return result[0]

    def average(self, tensor: Tensor) -> None:
        """Replace a tensor by its mean over the ranks. Call it straight after `gather`, with nothing that can fail."""
        with _contact():
            dist.all_reduce(tensor.div_(self.count), group=self.tensors)


ALONE = Ranks()
_entered: list[Ranks] = []


@contextmanager
def joined() -> Iterator[Ranks]:
    """The ranks that a launcher has started, or `ALONE`. An error in the block on any rank ends it on all."""
    if _entered or not all(name in os.environ for name in LAUNCHER_VARIABLES):
        yield _entered[0] if _entered else ALONE
        return
    _entered.append(ranks := _connect())
    try:
        yield ranks
        ranks.wait()
    except (SharedError, RankLostError):
        raise
    except Exception as error:
        mistake = isinstance(error, WhatwhereError | OSError)
        failure = _Failure(f"Rank {ranks.rank} on {socket.gethostname()}", str(error) if mistake else repr(error))
        with suppress(RankLostError if mistake else WhatwhereError):  # A defect keeps its traceback.
            ranks.gather(failure)
        raise
    finally:
        _entered.clear()


@cache
def _connect() -> Ranks:
    """Once in a process, since a launcher's meeting point cannot be used twice."""
    local_rank, local_count = int(os.environ.get("LOCAL_RANK", "0")), int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    if local_count > 1 and os.environ.get("OMP_NUM_THREADS", "1") == "1":  # torchrun's default leaves cores idle.
        torch.set_num_threads(max(usable_cores() // local_count, 1))
    if cards := torch.cuda.device_count() if torch.cuda.is_available() else 0:
        torch.cuda.set_device(local_rank % cards)
    try:
        if not dist.is_initialized():
            dist.init_process_group("gloo", timeout=PATIENCE)
            atexit.register(_disconnect)
        messages = dist.new_group(backend="gloo", timeout=PATIENCE)
        # NCCL needs a card for each rank, on every machine.
        suited = torch.tensor(int(cards >= local_count and dist.is_nccl_available()))
        dist.all_reduce(suited, dist.ReduceOp.MIN, messages)
        tensors = dist.new_group(backend="nccl", timeout=PATIENCE) if suited else messages
    except (RuntimeError, ValueError) as error:
        raise WhatwhereError(
            f"The ranks could not meet at {os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}. Check that all "
            f"have started, and that GLOO_SOCKET_IFNAME names a network that they share. ({error})"
        ) from error
    return Ranks(dist.get_rank(), dist.get_world_size(), local_rank, local_count, messages, tensors)


def _disconnect() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if torch.cuda.is_initialized():
            atexit.unregister(_disconnect)  # NCCL would wait for the missing rank.
        raise RankLostError(
            "Another rank has ended or cannot be reached; its own output may say why. Repeat the command to resume."
        ) from error
