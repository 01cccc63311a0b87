"""Each rank's copy of the network, kept equal to the others by one all-reduce a step.

`DistributedDataParallel` hooks into one forward and one backward pass. A step here runs parts of the network several
times, reaches other weights on other ranks, and on CUDA replays its backward pass from a graph, where no hook fires.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from whatwhere.drafts import write_durably
from whatwhere.training.checkpoint import CHECKPOINT, RunState, restore_checkpoint
from whatwhere.training.ranks import Ranks
from whatwhere.training.storage import serialize

STATISTICS = ("running_mean", "running_var")


@dataclass(frozen=True)
class Outcome:
    """What a batch gave."""

    terms: dict[str, float]
    gradient_size: float
    figures: dict[str, float]


class Replicas:
    def __init__(self, network: nn.Module, optimizer: Optimizer, ranks: Ranks) -> None:
        self._network, self._optimizer, self._ranks = network, optimizer, ranks
        self._weights: list[Tensor] = [weight for group in optimizer.param_groups for weight in group["params"]]
        self._statistics = [buffer for name, buffer in network.named_buffers() if name.endswith(STATISTICS)]
        self._flat, views = _side_by_side([*self._weights, *self._statistics])
        self._gradients, self._mean_statistics = views[: len(self._weights)], views[len(self._weights) :]

    def start(self, folder: Path, state: RunState) -> RunState:
        """Take on the checkpoint in the leader's `folder`, but draw other random numbers than any other rank."""
        content = self._ranks.from_leader((folder / CHECKPOINT).read_bytes)
        if self._ranks.leads:
            return state
        with TemporaryDirectory() as copy:
            write_durably(Path(copy) / CHECKPOINT, content)
            state = restore_checkpoint(Path(copy), self._network, self._optimizer)
        torch.manual_seed(self._ranks.own_seed(int(torch.randint(2**32, ())) + state.step))
        return state

    @torch.no_grad()
    def combine(self, own: Outcome) -> Outcome:
        """The joint batch's outcome. The gradients and the batch norms' running statistics become their means.

        A weight that a rank did not reach counts as having zero gradient there. If none did, it has none.
        """
        reached = {n: weight.grad for n, weight in enumerate(self._weights) if weight.grad is not None}
        self._flat.zero_()
        _copy([*(self._gradients[n] for n in reached), *self._mean_statistics], [*reached.values(), *self._statistics])
        outcomes, numbers = zip(*self._ranks.gather((own, list(reached))), strict=True)
        self._ranks.average(self._flat)
        for n in set().union(*numbers):
            self._weights[n].grad = self._gradients[n]
        _copy(self._statistics, self._mean_statistics)
        return Outcome(
            terms=_means(each.terms for each in outcomes),
            gradient_size=sum(each.gradient_size for each in outcomes) / len(outcomes),  # At most.
            figures=_means(each.figures for each in outcomes),
        )

    def align(self) -> None:
        """Take on the leader's weights. Unlike processors round the same update differently."""
        content = self._ranks.from_leader(lambda: serialize(self._network.state_dict()))
        if not self._ranks.leads:
            self._network.load_state_dict(safetensors.torch.load(content))


def _side_by_side(tensors: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """One buffer, and a view of it for each tensor, in that tensor's layout as fused optimisers need."""
    sizes = [tensor.numel() for tensor in tensors]
    flat = tensors[0].new_zeros(sum(sizes))
    parts = zip(flat.split(sizes), tensors, strict=True)
    return flat, [part.as_strided(tensor.shape, tensor.stride()) for part, tensor in parts]


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    if targets:
        torch._foreach_copy_(targets, sources)


def _means(rows: Iterable[dict[str, float]]) -> dict[str, float]:
    """Each name's mean over the rows that have it."""
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    return {name: sum(values) / len(values) for name, values in columns.items()}
