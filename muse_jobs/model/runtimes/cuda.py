"""ONNX Runtime in this process, on a GPU."""

from pathlib import Path

import onnxruntime

from muse_jobs.errors import InvalidInputError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime, OnnxNetwork
from muse_jobs.model.signature import TITLE_ENCODER

_CUDA = "CUDAExecutionProvider"
_OPTIONS = {"use_tf32": "0"}
"""By default, cards since Ampere round a product's inputs to 10 bits."""


class CudaRuntime(EmbeddedRuntime):
    """Opens every network at once, so that a missing GPU is an error before any work starts."""

    def __init__(self, model: Model) -> None:
        if _CUDA not in onnxruntime.get_available_providers():
            raise InvalidInputError(
                "this ONNX Runtime has no CUDA provider; run: "
                "pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
            )
        onnxruntime.preload_dlls()  # NVIDIA's wheels are not on the loader's path.
        super().__init__(model)
        self._networks = {
            # The title encoder's 8-bit products are CPU kernels.
            name: (OnnxNetwork if name == TITLE_ENCODER else _on_gpu)(model.network_file(name))
            for name in model.networks
        }


def _on_gpu(path: Path) -> OnnxNetwork:
    try:
        network = OnnxNetwork(path, (_CUDA, _OPTIONS))
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise _not_started(first_line(error)) from error
    # When a CUDA library is missing, ONNX Runtime only warns, and takes the CPU.
    if network.provider != _CUDA:
        raise _not_started("a CUDA library did not load")
    return network


def _not_started(reason: str) -> InvalidInputError:
    return InvalidInputError(
        "ONNX Runtime could not use a GPU; check nvidia-smi, and run: "
        f"pip install 'onnxruntime-gpu[cuda,cudnn]' ({reason})"
    )
