"""Rewriting a transformer's ONNX graph to multiply in 8 bits.

ONNX Runtime's own quantiser scales a whole batch by its largest activation, so a title's vector
would depend on its neighbours in the batch. Here each token has its own scale.
"""

from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from muse_jobs.numeric.arrays import Array

_ACTIVATION_STEPS = 127
_WEIGHT_STEPS = 63
"""Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which wider weights would overflow."""
_FEWEST_TABLE_ROWS = 5_000
_SMOOTHING = 0.3


def smooth(network: nn.Module, run_a_batch: Callable[[], object]) -> None:
    """Moves part of each input channel's size into the weights, leaving the outputs as they are.

    A few channels of a transformer dwarf the rest, and would take most of a token's 8 bits. This is
    SmoothQuant (Xiao et al., 2023).
    """
    scales: dict[nn.Module, Tensor] = {}

    def measure(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        sizes = inputs[0].flatten(0, -2).square().mean(0).sqrt()
        scales[layer] = sizes.clamp(min=0.01) ** _SMOOTHING

    layers = [each for each in network.modules() if isinstance(each, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(measure) for layer in layers]
    run_a_batch()
    for layer, hook in zip(layers, hooks, strict=True):
        hook.remove()
        if layer in scales:
            layer.weight.data *= scales[layer]
            layer.shrink = nn.Buffer(1 / scales[layer])
            layer.register_forward_pre_hook(lambda layer, inputs: inputs[0] * layer.shrink)


def quantise(model: onnx.ModelProto) -> None:
    """Changes the products with a constant matrix, and the table of token embeddings."""
    graph = model.graph
    matrices = {each.name: each for each in graph.initializer if len(each.dims) == 2}
    constants: dict[str, Array] = {
        "q.last_axis": np.array([-1]),
        "q.step": np.array(1 / _ACTIVATION_STEPS, np.float32),
        "q.zero": np.array(128, np.uint8),
        "q.tiny": np.array(1e-12, np.float32),
    }
    nodes, quantised = list[onnx.NodeProto](), set[str]()
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            activations, name = node.input
            steps, scales = _in_steps(matrices[name], 0, _WEIGHT_STEPS)
            scales = scales[0] / _ACTIVATION_STEPS
            if activations not in quantised:
                quantised.add(activations)
                nodes += _quantise_tokens(activations)
            nodes += _multiply(activations, name, node.output[0])
        elif (
            node.op_type == "Gather"
            and (name := node.input[0]) in matrices
            and matrices[name].dims[0] >= _FEWEST_TABLE_ROWS
        ):
            steps, scales = _in_steps(matrices[name], 1, _ACTIVATION_STEPS)
            nodes += _look_up(name, node.input[1], node.output[0])
        else:
            nodes.append(node)
            continue
        constants |= {f"{name}.steps": steps, f"{name}.scales": scales}

    read = {name for node in nodes for name in node.input}
    kept = [each for each in graph.initializer if each.name in read]
    kept += [numpy_helper.from_array(array, name) for name, array in constants.items()]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))


def _in_steps(matrix: onnx.TensorProto, axis: int, steps: int) -> tuple[Array, Array]:
    values = numpy_helper.to_array(matrix)
    scales = np.abs(values).max(axis=axis, keepdims=True) / steps + np.float32(1e-20)
    return np.round(values / scales).astype(np.int8), scales


def _quantise_tokens(x: str) -> Iterator[onnx.NodeProto]:
    yield helper.make_node("Abs", [x], [f"{x}.abs"])
    yield helper.make_node("ReduceMax", [f"{x}.abs", "q.last_axis"], [f"{x}.max"])
    yield helper.make_node("Add", [f"{x}.max", "q.tiny"], [f"{x}.scale"])
    yield helper.make_node("Div", [x, f"{x}.scale"], [f"{x}.unit"])
    yield helper.make_node("QuantizeLinear", [f"{x}.unit", "q.step", "q.zero"], [f"{x}.steps"])


def _multiply(x: str, matrix: str, y: str) -> Iterator[onnx.NodeProto]:
    yield helper.make_node(
        "MatMulInteger", [f"{x}.steps", f"{matrix}.steps", "q.zero"], [f"{y}.steps"]
    )
    yield helper.make_node("Cast", [f"{y}.steps"], [f"{y}.float"], to=onnx.TensorProto.FLOAT)
    yield helper.make_node("Mul", [f"{y}.float", f"{matrix}.scales"], [f"{y}.unit"])
    yield helper.make_node("Mul", [f"{y}.unit", f"{x}.scale"], [y])


def _look_up(table: str, ids: str, y: str) -> Iterator[onnx.NodeProto]:
    yield helper.make_node("Gather", [f"{table}.steps", ids], [f"{y}.steps"])
    yield helper.make_node("Gather", [f"{table}.scales", ids], [f"{y}.scale"])
    yield helper.make_node("Cast", [f"{y}.steps"], [f"{y}.float"], to=onnx.TensorProto.FLOAT)
    yield helper.make_node("Mul", [f"{y}.float", f"{y}.scale"], [y])
