"""Memory that a Triton on this machine maps too, so that large inputs need not travel in a call."""

import mmap
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from muse_jobs.numeric.arrays import Array

_REGION_BYTES = 4 << 20
_ALIGNMENT = 64
_UNREGISTER_SECONDS = 1.0


class Region:
    """Its file is unlinked at once, so a crash leaves none behind."""

    def __init__(self, client: triton.InferenceServerClient, model_id: str, seconds: float) -> None:
        self.name = f"muse-{model_id}-{uuid.uuid4().hex}"
        path = Path("/dev/shm") / self.name
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            os.posix_fallocate(descriptor, 0, _REGION_BYTES)
            self._memory = mmap.mmap(descriptor, _REGION_BYTES)
            client.register_system_shared_memory(
                self.name, f"/{self.name}", _REGION_BYTES, client_timeout=seconds
            )
        finally:
            os.close(descriptor)
            path.unlink()

    def tensors(self, inputs: Mapping[str, Array]) -> list[triton.InferInput]:
        tensors, offset = [], 0
        for name, array in inputs.items():
            np.ndarray(array.shape, array.dtype, self._memory, offset)[...] = array
            tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            tensors.append(tensor.set_shared_memory(self.name, array.nbytes, offset))
            offset += array.nbytes + -array.nbytes % _ALIGNMENT
        return tensors


class Regions:
    """One for each call in flight, made when it is first needed."""

    def __init__(self, client: triton.InferenceServerClient, model_id: str) -> None:
        self._client, self._model_id, self._idle = client, model_id, list[Region]()

    @staticmethod
    def rows_that_fit(inputs: Mapping[str, Array]) -> int:
        room = _REGION_BYTES - len(inputs) * _ALIGNMENT
        return room // sum(array[0].nbytes for array in inputs.values())

    @contextmanager
    def borrowed(self, seconds: float) -> Iterator[Region]:
        """Triton may still read it for a call that was given up. So it must hold only floats, of
        which any mixture is valid: a wrong id would fail every call that shares the batch.
        """
        try:
            region = self._idle.pop()
        except IndexError:
            region = Region(self._client, self._model_id, seconds)
        try:
            yield region
        finally:
            self._idle.append(region)

    def clear(self) -> None:
        idle, self._idle = self._idle, []
        with suppress(InferenceServerException):
            for region in idle:
                self._client.unregister_system_shared_memory(
                    region.name, client_timeout=_UNREGISTER_SECONDS
                )


def unregister_all(client: triton.InferenceServerClient, model_id: str) -> None:
    """The regions of every process, for a model that none uses any more."""
    for name in client.get_system_shared_memory_status(client_timeout=_UNREGISTER_SECONDS).regions:
        if name.startswith(f"muse-{model_id}-"):
            client.unregister_system_shared_memory(name, client_timeout=_UNREGISTER_SECONDS)
