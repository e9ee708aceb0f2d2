"""Writing a model's Triton repository.

A network's configuration is its signature, a warm-up, and the settings in `model_repository/`.
"""

from collections.abc import Mapping
from copy import deepcopy
from importlib import resources

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from muse_jobs.model.folder import REPOSITORY, Model
from muse_jobs.model.packing import PACKED, PACKED_INPUTS
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.model.runtimes.widths import BAG_WIDTH, TILE
from muse_jobs.model.signature import AD_TOWER, SEEKER_TOWER, TITLE_ENCODER, Network
from muse_jobs.schema.stored_names import stored_name

_TYPES = {
    "float32": "TYPE_FP32",
    "float16": "TYPE_FP16",
    "int64": "TYPE_INT64",
    "int8": "TYPE_INT8",
}
_KINDS = {SEEKER_TOWER: "tower", AD_TOWER: "tower", TITLE_ENCODER: TITLE_ENCODER}
_WARM_UP_ROWS = (1, 40)
"""A lone request, and a call that is as large as the usual ones under load."""


def write_repository(model: Model, graphs: Mapping[str, onnx.ModelProto]) -> None:
    """`graphs` are by network, and the rerankers' packed twins are made from them."""
    packed = PACKED if model.card.has_packed_rerankers else {}
    twins = {twin: with_packed_inputs(graphs[name]) for name, twin in packed.items()}
    for name, graph in {**graphs, **twins}.items():
        model.network_file(name).parent.mkdir(parents=True)
        onnx.save(graph, model.network_file(name))
        model.config_file(name).write_text(triton_config(model, name))


def with_packed_inputs(reranker: onnx.ModelProto) -> onnx.ModelProto:
    twin = deepcopy(reranker)
    graph = twin.graph
    for given in graph.input:
        if (packing := PACKED_INPUTS.get(given.name)) is None:
            continue
        cast, step, unpacked = (f"{given.name}_{end}" for end in ("cast", "step", "unpacked"))
        for node in graph.node:
            node.input[:] = [unpacked if name == given.name else name for name in node.input]
        given.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(packing.dtype))
        graph.initializer.append(numpy_helper.from_array(np.array(packing.step, np.float32), step))
        graph.node.insert(0, helper.make_node("Mul", [cast, step], [unpacked], unpacked))
        graph.node.insert(
            0, helper.make_node("Cast", [given.name], [cast], cast, to=TensorProto.FLOAT)
        )
    del graph.value_info[:]
    onnx.checker.check_model(twin, full_check=True)
    return twin


def triton_config(model: Model, network: str) -> str:
    lines = [f'name: "{model.network_name(network)}"', f"max_batch_size: {MAX_BATCH}"]
    own, kind = model.triton_networks[network], _KINDS.get(network, "reranker")
    for role, tensors in (("input", own.inputs), ("output", own.outputs)):
        for name, tensor in tensors.items():
            described = f"data_type: {_TYPES[tensor.dtype]}, dims: {list(tensor.shape)}"
            lines.append(f'{role} {{ name: "{stored_name(name)}", {described} }}')
    for rows in _WARM_UP_ROWS[:1] if kind == TITLE_ENCODER else _WARM_UP_ROWS:
        lines += _warm_up(own, rows, TILE if kind == "reranker" else BAG_WIDTH)
    templates = resources.files("muse_training") / REPOSITORY
    lines += [(templates / f"{name}.pbtxt").read_text() for name in ("every_network", kind)]
    return "\n".join(lines)


def _warm_up(network: Network, rows: int, length: int) -> list[str]:
    """Triton runs it before the network is ready. Zeros are valid ids, where random data is not."""
    lines = [f'model_warmup {{\n  name: "{rows} rows"\n  batch_size: {rows}']
    for name, tensor in network.inputs.items():
        dims = list(tensor.shape_of(rows, length)[1:])
        value = f"data_type: {_TYPES[tensor.dtype]}, dims: {dims}, zero_data: true"
        lines.append(f'  inputs {{ key: "{stored_name(name)}", value {{ {value} }} }}')
    return [*lines, "}"]
