"""What runs a model's ONNX files: ONNX Runtime in this process, or a Triton server."""

from collections.abc import Mapping
from typing import Protocol

from muse_jobs.environment import disable_telemetry
from muse_jobs.numeric.arrays import Array

disable_telemetry()

MAX_BATCH = 256
"""The most rows in one call; `max_batch_size` in the Triton configurations."""


class Runtime(Protocol):
    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Runs a network on those of `inputs` that it takes, named as in the model's signature."""

    def close(self) -> None: ...
