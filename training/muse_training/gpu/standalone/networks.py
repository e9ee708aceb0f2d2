"""The kept models' stored graphs in torch, beside ONNX Runtime on one core."""

import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from muse_jobs.numeric.arrays import Array
from muse_training.batch.device.graph import TorchGraph

_NETWORKS = "seeker_tower", "ad_tower", "muse1", "muse2"
_ROWS, _LENGTH, _CALLS = 64, 1_000, 5
_TOLERANCE = 1e-4
"""As a share of the largest output. TF32 would exceed it."""


def check_networks(kept: Path, device: torch.device, log: Callable[[str], None]) -> bool:
    """`kept` has a folder for each format, with a model in it."""
    log(f"{'format':<8}{'network':<15}{'batch':>5}{'ms':>9}{'one core':>10}{'difference':>12}")
    passed = []
    for path in sorted(kept.glob("*/model/model_repository/*/1/model.onnx")):
        if (name := path.parents[1].name.rpartition("_")[0]) not in _NETWORKS:
            continue
        network = onnx.load(path)
        inputs = _random_inputs(network.graph)
        calls = [partial(run, inputs) for run in (TorchGraph(network, device).run, on_cpu(network))]
        found, expected = (call() for call in calls)
        gap = np.max(
            [abs(found[key] - own).max() / abs(own).max() for key, own in expected.items()]
        )
        own, cpu = (1_000 * min(timeit.repeat(call, number=1, repeat=_CALLS)) for call in calls)
        passed.append(gap <= _TOLERANCE)
        log(
            f"{path.parents[4].name:<8}{name:<15}{_ROWS:>5}{own:>9.2f}{cpu:>10.2f}{gap:>12.1e}"
            + ("" if passed[-1] else "  FAILED")
        )
    if not passed:
        log(f"{kept}: no models  FAILED")
    return bool(passed) and all(passed)


def on_cpu(network: onnx.ModelProto) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    options, names = onnxruntime.SessionOptions(), [each.name for each in network.graph.output]
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        network.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _random_inputs(graph: onnx.GraphProto) -> dict[str, Array]:
    rng, inputs = np.random.default_rng(0), dict[str, Array]()
    sizes = {each.name: each.dims[0] for each in graph.initializer if each.dims}
    table_rows = {
        node.input[1]: sizes.get(node.input[0], 1)
        for node in graph.node
        if node.op_type == "Gather"
    }
    for each in graph.input:
        tensor = each.type.tensor_type
        shape = _ROWS, *(axis.dim_value or _LENGTH for axis in tensor.shape.dim[1:])
        if tensor.elem_type == onnx.TensorProto.INT64:
            inputs[each.name] = rng.integers(table_rows.get(each.name, 1), size=shape)
        else:
            inputs[each.name] = rng.random(shape, np.float32)
    return inputs
