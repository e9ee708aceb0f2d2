"""A model's networks in torch, behind the interface that `muse check-triton` also compares."""

from collections.abc import Mapping

import onnx
import torch

from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.signature import AD_TOWER, RERANKERS, SEEKER_TOWER
from muse_jobs.numeric.arrays import Array
from muse_jobs.schema.stored_names import code_name
from muse_training.batch.device.graph import TorchGraph


class TorchRuntime(Runtime):
    """The title encoder stays on the CPU, since its 8-bit products are CPU kernels."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self._device, self._on_cpu = device, EmbeddedRuntime(model)
        self._graphs = {
            name: TorchGraph(onnx.load(model.network_file(name)), device)
            for name in (SEEKER_TOWER, AD_TOWER, *RERANKERS)
        }

    def place(self, network: str) -> str:
        return "GPU" if network in self._graphs and self._device.type == "cuda" else "CPU"

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if (graph := self._graphs.get(network)) is None:
            return self._on_cpu.run(network, inputs)
        outputs = graph.run({name: inputs[code_name(name)] for name in graph.inputs})
        return {code_name(name): output for name, output in outputs.items()}

    def close(self) -> None:
        self._on_cpu.close()
