"""ONNX Runtime in this process."""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime

from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.numeric.arrays import Array
from muse_jobs.schema.stored_names import code_name


class OnnxNetwork:
    """One ONNX file. A call takes one core, and threads may call at once."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # The default counts the host's cores, not the container's.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = {each.name: code_name(each.name) for each in self._session.get_inputs()}
        self._outputs = {each.name: code_name(each.name) for each in self._session.get_outputs()}

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        feed = {stored: inputs[name] for stored, name in self._inputs.items()}
        outputs = self._session.run(list(self._outputs), feed)
        return dict(zip(self._outputs.values(), outputs, strict=True))


class EmbeddedRuntime(Runtime):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._networks: dict[str, OnnxNetwork] = {}

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if network not in self._networks:
            self._networks[network] = OnnxNetwork(self._model.network_file(network))
        return self._networks[network](inputs)

    def close(self) -> None:
        self._networks.clear()
