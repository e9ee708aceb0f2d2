"""A torch module as an ONNX graph that Triton can load."""

import logging
import warnings
from typing import Any

import onnx
import torch
from torch import nn

# The ONNX Runtime inside Triton lags behind the onnx package.
IR_VERSION = 10
OPSET = 20


def to_onnx(
    network: nn.Module,
    keywords: dict[str, Any],
    shapes: dict[str, Any],
    inputs: list[str],
    outputs: list[str],
) -> onnx.ModelProto:
    """`keywords` are the arguments to trace `network` with, and `shapes` their dynamic axes."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            kwargs=keywords,
            input_names=inputs,
            output_names=outputs,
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
