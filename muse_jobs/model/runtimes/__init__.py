"""What runs a model's ONNX files: ONNX Runtime in this process, or a Triton server."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Protocol

from muse_jobs.environment import disable_telemetry
from muse_jobs.numeric.arrays import Array

disable_telemetry()

MAX_BATCH = 256
"""The most rows in one call; `max_batch_size` in the Triton configurations."""
DEADLINE = ContextVar("DEADLINE", default=math.inf)
"""When, on the monotonic clock, the last caller stops waiting for the work in hand."""


class Runtime(Protocol):
    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Runs a network on those of `inputs` that it takes, named as in the model's signature."""

    def run_each(
        self, network: str, calls: Iterable[Mapping[str, Array]]
    ) -> Iterator[dict[str, Array]]:
        """In order. A remote runtime has the first calls in flight while the rest are made."""
        return (self.run(network, inputs) for inputs in calls)

    def close(self) -> None: ...
