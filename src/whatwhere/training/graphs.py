"""CUDA graphs: a small network's step is thousands of tiny kernels, and launching them takes longer than they run."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

REHEARSALS = 2  # Calls before recording, in which libraries choose their kernels and allocate.


@dataclass(frozen=True)
class _Recorded(Generic[Result]):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Result


class Replayed(Generic[Result]):
    """A function of tensors that is recorded once on CUDA, for each set of shapes and options, and then replayed.

    Elsewhere it is simply called. It must not read values back to the host, its side effects happen a few more times
    than it is called, and each call overwrites the tensors that the last one returned.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._recorded: dict[Hashable, _Recorded[Result]] = {}

    def __call__(self, *inputs: Tensor, **options: Hashable) -> Result:
        if not inputs[0].is_cuda:
            return self._function(*inputs, **options)
        key = (*(each.shape for each in inputs), *options.items())
        if key not in self._recorded:
            self._recorded[key] = self._record(inputs, options)
        recorded = self._recorded[key]
        torch._foreach_copy_(recorded.inputs, list(inputs))
        recorded.graph.replay()
        return recorded.result

    def _record(self, inputs: Sequence[Tensor], options: dict[str, Hashable]) -> _Recorded[Result]:
        own, graph, stream = [each.clone() for each in inputs], torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(REHEARSALS):
                self._function(*own, **options)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = self._function(*own, **options)
        torch.cuda.current_stream().wait_stream(stream)
        return _Recorded(graph, own, result)


class ReplayedLosses:
    """A function from tensors to loss terms. On CUDA its backward pass is replayed with it.

    The terms then come detached, and their sum's gradients replace those of `parameters`. Call it first in a step.
    """

    def __init__(self, losses: Callable[..., dict[str, Tensor]], parameters: Iterable[Tensor]) -> None:
        self._losses, self._parameters = losses, list(parameters)
        self._replayed = Replayed(self._differentiate)

    def __call__(self, *inputs: Tensor, **options: Hashable) -> dict[str, Tensor]:
        if not inputs[0].is_cuda:
            return self._losses(*inputs, **options)
        terms, gradients = self._replayed(*inputs, **options)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        return dict(terms)

    def _differentiate(self, *inputs: Tensor, **options: Any) -> tuple[dict[str, Tensor], list[Tensor | None]]:
        for parameter in self._parameters:
            parameter.grad = None
        terms = self._losses(*inputs, **options)
        torch.stack(list(terms.values())).sum().backward()
        return {name: term.detach() for name, term in terms.items()}, [each.grad for each in self._parameters]
