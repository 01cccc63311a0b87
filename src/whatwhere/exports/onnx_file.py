"""One network as an ONNX file that says how to feed it and what it answers."""

import io
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

import whatwhere
from whatwhere.errors import WhatwhereError

INSTALL = "pip install 'whatwhere[onnx]'"

try:
    import onnx
except ImportError as error:
    raise WhatwhereError(f"Exporting needs the onnx package: {INSTALL}") from error

OPSET = 17
METADATA_KEY = "whatwhere"
FORMAT_VERSION = 1
TRACED_SIZES = {"n": 2, "height": 32, "width": 48}  # Any others that the networks take would trace alike.


@dataclass(frozen=True)
class Port:
    """A float32 input or output."""

    name: str
    shape: tuple[int | str, ...]
    """A named axis may have any length."""
    meaning: str


@dataclass(frozen=True, eq=False)
class Graph:
    """A network on the CPU, in float32, with what the reader of its file needs to know."""

    network: nn.Module
    compute: Callable[..., Sequence[Tensor]]
    """From the inputs to the outputs, with no weights but the network's."""
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    facts: Mapping[str, Any] = field(default_factory=dict)

    def to_onnx(self) -> bytes:
        """The file's contents, weights included."""
        model = onnx.load_from_string(self._traced())
        model.producer_name, model.producer_version = "whatwhere", whatwhere.__version__
        for declared, ports in ((model.graph.input, self.inputs), (model.graph.output, self.outputs)):
            for value, port in zip(declared, ports, strict=True):
                value.CopyFrom(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, port.shape))
        about = {
            "format_version": FORMAT_VERSION,
            **self.facts,
            "inputs": {port.name: port.meaning for port in self.inputs},
            "outputs": {port.name: port.meaning for port in self.outputs},
        }
        onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(about)})
        return bytes(model.SerializeToString())

    def _traced(self) -> bytes:
        """torch's tracing exporter is deprecated, but its successor takes seconds for each of a library's networks."""
        samples = tuple(
            torch.zeros([TRACED_SIZES[axis] if isinstance(axis, str) else axis for axis in port.shape])
            for port in self.inputs
        )
        free_axes = {
            port.name: {index: axis for index, axis in enumerate(port.shape) if isinstance(axis, str)}
            for port in (*self.inputs, *self.outputs)
        }
        file = io.BytesIO()
        # The tracer warns of every branch on a size, and those sizes are fixed here.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                _Computation(self).eval(),
                samples,
                file,  # type: ignore[arg-type]
                input_names=[port.name for port in self.inputs],
                output_names=[port.name for port in self.outputs],
                dynamic_axes=free_axes,
                opset_version=OPSET,
                dynamo=False,
            )
        return file.getvalue()


class _Computation(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.network, self.compute = graph.network, graph.compute

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.compute(*inputs))
