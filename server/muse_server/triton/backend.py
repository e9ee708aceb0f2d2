"""An `onnxruntime` backend for the tritonserver in NVIDIA's wheel, which has only a Python one.

Triton runs this file in its own environment. With it, the same model repository loads here and in
NVIDIA's image.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        options = onnxruntime.SessionOptions()
        threads = config["parameters"]["intra_op_thread_count"]["string_value"]
        options.intra_op_num_threads = int(threads)
        path = Path(triton.get_model_dir()) / "model.onnx"
        self._session = onnxruntime.InferenceSession(str(path), options)
        self._inputs = [tensor["name"] for tensor in config["input"]]
        self._outputs = [tensor["name"] for tensor in config["output"]]

    def execute(self, requests: list[Any]) -> list[Any]:
        """Triton batches only requests whose shapes agree beyond the first axis."""
        given = [
            [triton.get_input_tensor_by_name(request, name).as_numpy() for name in self._inputs]
            for request in requests
        ]
        batch = given[0] if len(given) == 1 else map(np.concatenate, zip(*given, strict=True))
        outputs = self._session.run(self._outputs, dict(zip(self._inputs, batch, strict=True)))
        ends = np.cumsum([len(inputs[0]) for inputs in given])[:-1]
        return [
            triton.InferenceResponse(list(map(triton.Tensor, self._outputs, parts)))
            for parts in zip(*(np.split(output, ends) for output in outputs), strict=True)
        ]
