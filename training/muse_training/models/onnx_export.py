"""A torch module as an ONNX graph that Triton can load."""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn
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
    """Traces `module` on the inputs that `network` declares."""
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
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    graph.ir_version = IR_VERSION
    for node in graph.graph.node:  # Stack traces, with the paths of the machine that exported.
        del node.metadata_props[:]
    onnx.checker.check_model(graph)
    return graph
