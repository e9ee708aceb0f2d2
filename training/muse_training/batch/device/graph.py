"""A stored ONNX graph, run in torch.

A model's folder holds only ONNX, and ONNX Runtime's CUDA build is a second set of CUDA libraries
that must match torch's. The graphs are a few dozen plain nodes, so they are interpreted instead.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Array
from muse_training.batch.device.operators import FIRST_LIST, OPERATORS, UNSUPPORTED_ATTRIBUTES
from muse_training.batch.device.tensors import download, full_precision, upload


class _Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    last_uses: list[str]


class TorchGraph:
    """Shapes, and whatever follows from them alone, stay on the host. A call never waits."""

    def __init__(self, network: onnx.ModelProto, device: torch.device) -> None:
        graph, self._device = network.graph, device
        self.inputs = [each.name for each in graph.input]
        self._outputs = [each.name for each in graph.output]
        self._constants = {each.name: _tensor(each) for each in graph.initializer}
        last_users = {name: node for node, each in enumerate(graph.node) for name in each.input}
        self._nodes = []
        for number, node in enumerate(graph.node):
            attributes = {each.name: _attribute(each) for each in node.attribute}
            if node.op_type == "Constant":
                (value,) = attributes.values()
                self._constants[node.output[0]] = torch.as_tensor(value, device="cpu")
                continue
            if node.op_type not in OPERATORS or any(map(attributes.get, UNSUPPORTED_ATTRIBUTES)):
                raise InvalidInputError(
                    f"this release cannot run the model's {node.op_type} node on a GPU; "
                    "upgrade muse-jobs, or use --device cpu"
                )
            if node.op_type == "ConstantOfShape":
                value = attributes.get("value", torch.zeros(1, dtype=torch.float32))
                attributes["value"] = value.to(device) if value.is_floating_point() else value
            done = {name for name in node.input if last_users[name] == number}
            last_uses = [*done.difference(self._outputs)]
            self._nodes.append(
                _Node(node.op_type, [*node.input], [*node.output], attributes, last_uses)
            )
        self._weights = {name: value.to(device) for name, value in self._constants.items()}

    @property
    def widest(self) -> int:
        """The longest axis of any weight, which bounds the width of a reranker's layers."""
        return max((size for each in self._constants.values() for size in each.shape), default=1)

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Inputs and outputs have their stored names."""
        on_host = {
            name: own for name, own in self._constants.items() if not own.is_floating_point()
        }
        on_device = self._weights | {name: inputs[name] for name in self.inputs}
        for node in self._nodes:
            first_list = FIRST_LIST.get(node.operator, len(node.inputs))
            names, lists = node.inputs[:first_list], node.inputs[first_list:]
            is_shape_arithmetic = bool(names) and all(name in on_host for name in names)
            tensors = [
                on_host[name] if is_shape_arithmetic else self._operand(name, on_host, on_device)
                for name in names
            ]
            if node.operator == "Gather" and names[1] in on_host and not on_host[names[1]].ndim:
                tensors[1] = on_host[names[1]]
            sizes = [(self._constants | on_host)[name].tolist() if name else None for name in lists]
            result = OPERATORS[node.operator](*tensors, *sizes, **node.attributes)
            results = result if isinstance(result, tuple) else (result,)
            is_integral = not (names or results[0].is_floating_point())
            stays = is_shape_arithmetic or is_integral or node.operator == "Shape"
            (on_host if stays else on_device).update(zip(node.outputs, results, strict=True))
            for name in node.last_uses:  # So that only a few layers are in memory at once.
                on_device.pop(name, None)
        return {name: on_device[name] for name in self._outputs}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """A call from the host, and back."""
        with full_precision():
            outputs = self({name: upload(inputs[name], self._device) for name in self.inputs})
        return {name: download(output) for name, output in outputs.items()}

    def _operand(
        self, name: str, on_host: Mapping[str, Tensor], on_device: Mapping[str, Tensor]
    ) -> Tensor | None:
        if name in on_device or not name:  # An optional input that is left out has no name.
            return on_device.get(name)
        return on_host[name].to(self._device, non_blocking=True)


def _tensor(stored: onnx.TensorProto) -> Tensor:
    return torch.from_numpy(numpy_helper.to_array(stored).copy())


def _attribute(stored: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(stored)
    return _tensor(value) if isinstance(value, onnx.TensorProto) else value
