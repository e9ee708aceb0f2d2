"""A torch module as an ONNX graph that Triton can load."""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.export import Dim

from muse_jobs.model.signature import ANY_LENGTH, Network
from muse_jobs.schema.stored_names import stored_name
from muse_training.models.muse import Tower

# The ONNX Runtime inside Triton lags behind the onnx package.
IR_VERSION = 10
OPSET = 20
_ROWS, _LENGTH = 3, 5
"""Sizes for tracing. Both axes are dynamic in the result."""


def to_onnx(module: nn.Module, network: Network) -> onnx.ModelProto:
    return with_weights(trace(module, network), module)


def trace(module: nn.Module, network: Network) -> onnx.ModelProto:
    """The steps of `module` on the inputs that `network` declares, with its weights only named."""
    inputs: dict[str, Any] = {}
    shapes: dict[str, Any] = {}
    for name, tensor in network.inputs.items():
        inputs[name] = torch.from_numpy(np.zeros(tensor.shape_of(_ROWS, _LENGTH), tensor.dtype))
        varying = [axis for axis, size in enumerate(tensor.shape, 1) if size == ANY_LENGTH]
        shapes[name] = dict.fromkeys([0, *varying], Dim.DYNAMIC)
    if isinstance(module, Tower):
        inputs, shapes = {"inputs": inputs}, {"inputs": shapes}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            kwargs=inputs,
            input_names=list(map(stored_name, network.inputs)),
            output_names=list(map(stored_name, network.outputs)),
            dynamic_shapes=shapes,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    traced, own = program.model_proto, _weights(module)
    for weight in traced.graph.initializer:
        if weight.name in own:
            weight.CopyFrom(onnx.TensorProto(name=weight.name))
    others = [each for each in traced.graph.value_info if each.name not in own]
    del traced.graph.value_info[:]
    traced.graph.value_info.extend(others)
    return _without_metadata(traced)


def with_weights(traced: onnx.ModelProto, module: nn.Module) -> onnx.ModelProto:
    """It fills `traced` in. A table may have another number of rows than it had then."""
    from onnxscript import optimizer

    own = _weights(module)
    for weight in traced.graph.initializer:
        if weight.name in own:
            weight.CopyFrom(numpy_helper.from_array(own[weight.name].detach().numpy(), weight.name))
    graph = _without_metadata(optimizer.optimize(traced))
    graph.ir_version = IR_VERSION
    onnx.checker.check_model(graph)
    return graph


def _weights(module: nn.Module) -> dict[str, Tensor]:
    parameters = module.named_parameters(remove_duplicate=False)
    return dict(parameters) | dict(module.named_buffers(remove_duplicate=False))


def _without_metadata(graph: onnx.ModelProto) -> onnx.ModelProto:
    """It holds stack traces, with the paths of the machine that exported."""
    for node in graph.graph.node:
        del node.metadata_props[:]
    return graph
