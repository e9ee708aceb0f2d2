"""A Triton server that has loaded a model's networks, reached through tritonclient."""

import contextvars
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import grpc
import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from muse_jobs.client.connection import (
    KEEPALIVE,
    NO_PROXY,
    QUICK_RECONNECTS,
    Tls,
    channel_credentials,
)
from muse_jobs.errors import DeadlineExceededError, MuseError, UnavailableError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.model.packing import PACKED, pack
from muse_jobs.model.runtimes import DEADLINE, MAX_BATCH, Runtime
from muse_jobs.model.runtimes.shared_memory import Regions
from muse_jobs.model.runtimes.widths import tiled, untiled, with_fixed_bags
from muse_jobs.model.signature import RERANKERS, TITLE_ENCODER
from muse_jobs.numeric.arrays import Array
from muse_jobs.schema.stored_names import code_name, stored_name

TIMEOUT_SECONDS = 10.0
_IN_FLIGHT = 4
"""Of the calls of one `run_each`. Other threads' calls come on top."""
_TERMS_PER_CALL = 1 << 17
"""Bounds a tower's memory. Its activations are a vector for each term of a padded bag."""
_CHANNEL = [("grpc.max_receive_message_length", -1), *QUICK_RECONNECTS, *NO_PROXY]
_TOO_LATE = "the model did not answer in time"
_UNANSWERED = str(grpc.StatusCode.UNAVAILABLE), str(grpc.StatusCode.DEADLINE_EXCEEDED)


def open_client(url: str, tls: Tls | None, *, pings: bool = False) -> triton.InferenceServerClient:
    """`pings` find a host that vanished. Triton bears them only on a connection that is in use."""
    options = [*_CHANNEL, *KEEPALIVE] if pings else _CHANNEL
    return triton.InferenceServerClient(
        url, creds=tls and channel_credentials(tls), channel_args=options
    )


def is_refusal(error: InferenceServerException) -> bool:
    """Whether Triton itself said no, where it might have been out of reach."""
    return error.status() not in _UNANSWERED


class TritonRuntime(Runtime):
    """A reranker's inputs go through shared memory if the server can see ours, and else packed.

    Threads may call at once. `client` stays its owner's to close.
    """

    def __init__(
        self, model: Model, client: triton.InferenceServerClient, *, shared_memory: bool = True
    ) -> None:
        self._model, self._client, self._regions = model, client, Regions(client, model.card.id)
        self._threads = ThreadPoolExecutor(_IN_FLIGHT)
        self.shares_memory = shared_memory and self._can_share()

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        own = {name: inputs[name] for name in self._model.signature.networks[network].inputs}
        if network == TITLE_ENCODER:  # On the CPU, padding would cost more than joining saves.
            return self._call(network, own)
        if network not in RERANKERS:
            own = with_fixed_bags(own)
            terms = sum(array.shape[1] for name, array in own.items() if name.endswith("_ids"))
            return self._in_parts(network, own, max(_TERMS_PER_CALL // terms, 1))
        if not self.shares_memory and self._model.card.has_packed_rerankers:
            network, own = PACKED[network], pack(own)
        tiles = tiled(own)
        scores = self._in_parts(network, tiles, Regions.rows_that_fit(tiles))["scores"]
        return {"scores": untiled(scores, *own["first_scores"].shape)}

    def run_each(
        self, network: str, calls: Iterable[Mapping[str, Array]]
    ) -> Iterator[dict[str, Array]]:
        first = list(islice(rest := iter(calls), 2))
        if len(first) < 2:
            return super().run_each(network, first)
        started = [
            self._threads.submit(contextvars.copy_context().run, self.run, network, inputs)
            for inputs in chain(first, rest)
        ]
        return (each.result() for each in started)

    def close(self) -> None:
        self._regions.clear()

    def _can_share(self) -> bool:
        try:
            with self._regions.borrowed(TIMEOUT_SECONDS):
                return True
        except OSError:
            return False
        except InferenceServerException as error:
            if is_refusal(error):  # It is on another machine, or has shared memory turned off.
                return False
            raise _failure(error) from error

    def _in_parts(self, network: str, inputs: dict[str, Array], most: int) -> dict[str, Array]:
        rows, step = len(next(iter(inputs.values()))), min(most, MAX_BATCH)
        if rows <= step:
            return self._call(network, inputs)
        parts = [
            self._call(network, {name: each[start : start + step] for name, each in inputs.items()})
            for start in range(0, rows, step)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _call(self, network: str, inputs: dict[str, Array]) -> dict[str, Array]:
        feed = {stored_name(name): array for name, array in inputs.items()}
        try:
            if not (self.shares_memory and network in RERANKERS):
                return self._infer(network, _in_the_call(feed))
            try:
                with self._regions.borrowed(TIMEOUT_SECONDS) as region:
                    return self._infer(network, region.tensors(feed))
            except OSError:  # There is no room for another region.
                pass
            except InferenceServerException as error:
                if not is_refusal(error):
                    raise
                self._regions.clear()  # A Triton that has restarted knows none of them.
            return self._infer(network, _in_the_call(feed))
        except InferenceServerException as error:
            raise _failure(error) from error

    def _infer(self, network: str, tensors: list[triton.InferInput]) -> dict[str, Array]:
        """A call is not sent after the deadline, and carries it as Triton's own `timeout`.

        It is not gRPC's deadline, since Triton 2.51 crashes after a few thousand cancelled calls.
        A process has few calls in flight, so a backlog waits here and not in Triton.
        """
        seconds = min(DEADLINE.get() - time.monotonic(), TIMEOUT_SECONDS)
        if seconds <= 0:
            raise DeadlineExceededError(_TOO_LATE)
        result = self._client.infer(
            self._model.network_name(network),
            tensors,
            timeout=math.ceil(seconds * 1e6),
            client_timeout=TIMEOUT_SECONDS,
        )
        outputs = result.get_response().outputs
        return {code_name(output.name): result.as_numpy(output.name) for output in outputs}


def _in_the_call(inputs: Mapping[str, Array]) -> list[triton.InferInput]:
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in inputs.items()
    ]


def _failure(error: InferenceServerException) -> MuseError:
    if DEADLINE.get() <= time.monotonic():
        return DeadlineExceededError(_TOO_LATE)
    return UnavailableError(f"Triton failed: {first_line(error)}")
