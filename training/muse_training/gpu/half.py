"""`muse half-precision`: a copy of a model whose rerankers multiply in float16."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import new_folder
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import KIND, PROBES_FILE, REPOSITORY, RERANKERS, Model
from muse_training.datasets import trained_pairs
from muse_training.probes import synthetic_probes

_PRODUCTS = {"MatMul", "Gemm", "Einsum"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Sum", "Relu", "Concat"}
_LAYOUT = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Flatten"}
"""Their first input is data, and the others are integers."""


def write_half_model(model: Model, out: Path) -> Model:
    """The copy has an id of its own, so that it is evaluated and rolled out like any model."""
    if model.card.half_precision:
        raise InvalidInputError(f"{model.folder}: already in half precision")
    identity = hashlib.sha256(f"{model.card.id} in half precision".encode()).hexdigest()
    card = model.card.model_copy(update={"id": identity[:12], "half_precision": True})
    if out.resolve().is_relative_to(model.folder):
        raise InvalidInputError(f"{out}: inside the model, which is immutable")
    with new_folder(out) as draft:
        left_out = shutil.ignore_patterns(REPOSITORY, trained_pairs.INSIDE_FORMAT_1)
        shutil.copytree(model.folder, draft, ignore=left_out, dirs_exist_ok=True)
        if (model.folder / trained_pairs.INSIDE_FORMAT_1).exists():  # Its probes are real seekers.
            np.save(draft / PROBES_FILE, synthetic_probes(model.probes))
        half = Model(draft, card)
        for network in model.networks:
            old, new = model.network_name(network), half.network_name(network)
            config = shutil.copytree(model.repository / old, half.repository / new) / "config.pbtxt"
            config.write_text(config.read_text().replace(old, new))
            if network in RERANKERS:
                onnx.save(
                    halved(onnx.load(model.network_file(network))), half.network_file(network)
                )
        write_manifest(draft, KIND, card)
        with suppress(trained_pairs.UnknownPairsError):  # A copy on a server needs none.
            hashes = trained_pairs.read_trained_pairs(model)
            trained_pairs.keep_trained_pairs(Model(out.resolve(), card), hashes)
    return Model.open(out)


def halved(network: onnx.ModelProto) -> onnx.ModelProto:
    """The products, and what lies between them, in float16.

    The last sum stays in float32. Float16 has steps of 0.008 at a score of 10, so converting the
    whole graph, as ONNX Runtime's own tool does, would make candidates tie.
    """
    result = onnx.ModelProto()
    result.CopyFrom(network)
    inside = _hidden_nodes(network.graph.node)
    wanted_whole = {output.name for output in network.graph.output}
    wanted_whole |= {
        name for node in network.graph.node if node.output[0] not in inside for name in node.input
    }
    nodes, made = [], set(inside)
    for node in result.graph.node:
        if (output := node.output[0]) not in inside:
            nodes.append(node)
            continue
        for place, name in enumerate(_data_inputs(node)):
            if name not in made:
                nodes.append(
                    helper.make_node("Cast", [name], [_half(name)], to=TensorProto.FLOAT16)
                )
                made.add(name)
            node.input[place] = _half(name)
        node.output[0] = _half(output)
        nodes.append(node)
        if output in wanted_whole:
            nodes.append(helper.make_node("Cast", [_half(output)], [output], to=TensorProto.FLOAT))
    del result.graph.node[:], result.graph.value_info[:]
    result.graph.node.extend(nodes)
    onnx.checker.check_model(result, full_check=True)
    return result


def _hidden_nodes(nodes: Sequence[NodeProto]) -> set[str]:
    """By output: the products, and the nodes that both follow one and feed another."""
    following: set[str] = set()
    for node in nodes:
        if node.op_type in _PRODUCTS or not following.isdisjoint(_data_inputs(node)):
            following.add(node.output[0])
    inside, feeding = set[str](), set[str]()
    for node in reversed(nodes):
        if node.op_type in _PRODUCTS or node.output[0] in following & feeding:
            inside.add(node.output[0])
            feeding.update(_data_inputs(node))
    return inside


def _data_inputs(node: NodeProto) -> list[str]:
    """None for an operator that is left in float32."""
    if node.op_type in _LAYOUT:
        return [node.input[0]]
    return list(node.input) if node.op_type in _PRODUCTS | _ARITHMETIC else []


def _half(name: str) -> str:
    return f"{name}_float16"
