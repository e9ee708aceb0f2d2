"""ONNX Runtime in this process."""

from collections.abc import Mapping

import onnxruntime

from muse_jobs.arrays import Array
from muse_jobs.model.folder import Model


class EmbeddedRuntime:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if network not in self._sessions:
            self._sessions[network] = self._open(network)
        session = self._sessions[network]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))

    def close(self) -> None:
        self._sessions.clear()

    def _open(self, network: str) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # One core a process. The default counts the host's cores, not the container's.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        path = self._model.repository / self._model.network_name(network) / "1" / "model.onnx"
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
