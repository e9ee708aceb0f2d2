"""A Triton server, reached through tritonclient."""

import contextlib
import mmap
import os
import threading
import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from muse_jobs.client.connection import NO_PROXY, QUICK_RECONNECTS, Tls, channel_credentials
from muse_jobs.errors import InvalidInputError, UnavailableError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Array
from muse_jobs.schema.stored_names import code_name, stored_name

_TIMEOUT_SECONDS = 10.0
_REGION_BYTES = 8 << 20
_WORTH_SHARING_BYTES = 32 << 10
_ALIGNMENT = 64
_CHANNEL = [("grpc.max_receive_message_length", -1), *QUICK_RECONNECTS, *NO_PROXY]


def open_client(url: str, tls: Tls | None) -> triton.InferenceServerClient:
    return triton.InferenceServerClient(
        url, creds=tls and channel_credentials(tls), channel_args=_CHANNEL
    )


def is_live(client: triton.InferenceServerClient) -> bool:
    try:
        return bool(client.is_server_live(client_timeout=_TIMEOUT_SECONDS))
    except InferenceServerException:
        return False


class TritonRuntime:
    """Large inputs go through shared memory if the server can see ours, else in the call."""

    def __init__(
        self, model: Model, url: str, *, tls: Tls | None = None, shared_memory: bool = True
    ) -> None:
        self._model, self._url = model, url
        self._client = open_client(url, tls)
        self._lock = threading.Lock()
        self._region: _Region | None = None
        self._try_sharing = shared_memory
        for network in model.networks:
            self._require_loaded(model.network_name(network))

    @property
    def shares_memory(self) -> bool:
        return self._region is not None

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        names = self._model.signature.networks[network].inputs
        feed = {stored_name(name): inputs[name] for name in names}
        with self._lock:
            try:
                result = self._client.infer(
                    self._model.network_name(network),
                    self._tensors(feed),
                    client_timeout=_TIMEOUT_SECONDS,
                )
            except InferenceServerException as error:
                # A restarted server has forgotten the region, and a slow one may still read it.
                self._drop_region()
                raise self._unavailable(error) from error
        outputs = result.get_response().outputs
        return {code_name(output.name): result.as_numpy(output.name) for output in outputs}

    def close(self) -> None:
        self._drop_region()
        self._client.close()

    def _tensors(self, inputs: Mapping[str, Array]) -> list[triton.InferInput]:
        size = sum(array.nbytes + _ALIGNMENT for array in inputs.values())
        region = self._shared_region() if _WORTH_SHARING_BYTES < size <= _REGION_BYTES else None
        tensors, offset = [], 0
        for name, array in inputs.items():
            tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            if region:
                np.ndarray(array.shape, array.dtype, region.memory, offset)[...] = array
                tensor.set_shared_memory(region.name, array.nbytes, offset)
                offset += array.nbytes + -array.nbytes % _ALIGNMENT
            else:
                tensor.set_data_from_numpy(array)
            tensors.append(tensor)
        return tensors

    def _shared_region(self) -> "_Region | None":
        if self._try_sharing and self._region is None:
            try:
                self._region = _Region(self._client)
            except (OSError, InferenceServerException):
                # If the server is up, it is on another machine or has shared memory turned off.
                self._try_sharing = not self._client.is_server_live(client_timeout=_TIMEOUT_SECONDS)
        return self._region

    def _drop_region(self) -> None:
        if self._region:
            with contextlib.suppress(InferenceServerException):
                self._client.unregister_system_shared_memory(self._region.name, client_timeout=1)
        self._region = None

    def _require_loaded(self, name: str) -> None:
        try:
            ready = self._client.is_model_ready(name, client_timeout=_TIMEOUT_SECONDS)
        except InferenceServerException as error:
            raise self._unavailable(error) from error
        if not ready:
            raise InvalidInputError(
                f"Triton at {self._url} has not loaded {name}; "
                f"start it with --model-repository={self._model.repository}"
            )

    def _unavailable(self, error: InferenceServerException) -> UnavailableError:
        return UnavailableError(f"Triton at {self._url} failed: {first_line(error)}")


class _Region:
    """Memory that Triton has mapped too. Its file is unlinked at once, so a crash leaks nothing."""

    def __init__(self, client: triton.InferenceServerClient) -> None:
        self.name = f"muse-{uuid.uuid4().hex}"
        path = Path("/dev/shm") / self.name
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            os.posix_fallocate(descriptor, 0, _REGION_BYTES)
            self.memory = mmap.mmap(descriptor, _REGION_BYTES)
            client.register_system_shared_memory(
                self.name, f"/{self.name}", _REGION_BYTES, client_timeout=_TIMEOUT_SECONDS
            )
        finally:
            os.close(descriptor)
            path.unlink()
