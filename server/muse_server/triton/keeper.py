"""Keeping a process's models loaded in a Triton that other processes may share.

They share nothing but Triton, so its own statistics are the lease: a process runs each model that
it holds every few seconds, and any process unloads a model that no one has run for a lease.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from tritonclient.utils import InferenceServerException

from muse_jobs.client.connection import Tls
from muse_jobs.errors import FailedPreconditionError, MuseError, first_line
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.runtimes.shared_memory import unregister_all
from muse_jobs.model.runtimes.triton import TIMEOUT_SECONDS, TritonRuntime, open_client
from muse_jobs.model.signature import SEEKER_TOWER
from muse_server.triton.loading import Upload, was_uploaded

_LEASE_SECONDS = 30.0
_RENEWALS = 6
"""In one lease."""
_POLL_SECONDS = 0.5
_ANSWER_SECONDS = 5.0
_log = logging.getLogger(__name__)


@dataclass
class _Held:
    model: Model
    upload: Upload
    runtime: TritonRuntime
    renewed_at: float = -math.inf
    refused_at: float = -math.inf


class Keeper:
    def __init__(
        self, url: str, tls: Tls | None, *, shared_memory: bool, lease: float = _LEASE_SECONDS
    ) -> None:
        self._url, self._tls, self._shared_memory, self._lease = url, tls, shared_memory, lease
        self._client = open_client(url, tls, pings=True)
        self._held: dict[str, _Held] = {}
        """By model id. The watcher reads it, so it is replaced and never changed in place."""
        self._loading: str | None = None
        self._unchanged_since: dict[tuple[tuple[str, int], ...], float] = {}
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self.serving: Collection[str] = ()
        """The ids of the models that take traffic. Until it is set, all that are held count."""
        self.problem: str | None = None
        """Why one of those is not ready. A staged or a former model is no reason to fail."""

    def hold(self, model: Model) -> Runtime:
        """Loads what Triton lacks. One thread at a time may call this or `release`."""
        self._loading = model.card.id
        try:
            (upload := Upload(model)).send(self._url, self._tls)
            runtime = TritonRuntime(model, self._client, shared_memory=self._shared_memory)
            self._renew(held := _Held(model, upload, runtime))
            self._held = self._held | {model.card.id: held}
            if self._watcher.ident is None:
                self._watcher.start()
            return runtime
        finally:
            self._loading = None

    def release(self, model_id: str) -> None:
        runtime = self._held[model_id].runtime
        self._held = {id_: each for id_, each in self._held.items() if id_ != model_id}
        # The caller may be an event loop, which must not wait for Triton.
        threading.Thread(target=runtime.close, daemon=True).start()

    def close(self) -> None:
        """Gives back the shared memory, which would otherwise last as long as Triton."""
        self._closed.set()
        for held in self._held.values():
            held.runtime.close()

    def _watch(self) -> None:
        """Polls, since a server that reports a fault gets no calls to show that it is over."""
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self._look()
            except (InferenceServerException, MuseError) as error:
                self._unchanged_since = {}
                self._report(f"does not answer: {first_line(error)}")

    def _look(self) -> None:
        held = self._held
        answer = self._client.get_inference_statistics(client_timeout=_ANSWER_SECONDS)
        runs = {each.name: each.inference_count for each in answer.model_stats}  # The ready ones.
        lacking = [each for each in held.values() if not runs.keys() >= {*each.upload.names}]
        for each in held.values():
            if each not in lacking and time.monotonic() - each.renewed_at > self._lease / _RENEWALS:
                self._renew(each)
        needed = [each for each in lacking if each.model.card.id in (self.serving or held)]
        self._report(f"lacks model {needed[0].model.card.id}" if needed else None)
        for each in needed or lacking:
            self._load_again(each)
        self._unload_the_unused(runs)

    def _renew(self, held: _Held) -> None:
        tensors = held.model.signature.networks[SEEKER_TOWER].inputs
        no_one = {name: np.zeros(each.shape_of(1, 1), each.dtype) for name, each in tensors.items()}
        held.runtime.run(SEEKER_TOWER, no_one)
        held.renewed_at = time.monotonic()

    def _load_again(self, held: _Held) -> None:
        """What Triton has refused is tried again once a lease, and its reason is logged once."""
        if time.monotonic() - held.refused_at > self._lease:
            try:
                held.upload.send(self._url, self._tls)
                held.refused_at = -math.inf
            except FailedPreconditionError as error:
                if held.refused_at == -math.inf:
                    _log.error("%s", error)
                held.refused_at = time.monotonic()

    def _unload_the_unused(self, runs: Mapping[str, int]) -> None:
        by_model, now = defaultdict(list), time.monotonic()
        for name, count in sorted(runs.items()):
            by_model[_model_id(name)].append((name, count))
        others = [
            tuple(own) for id_, own in by_model.items() if id_ not in (self._loading, *self._held)
        ]
        self._unchanged_since = {own: self._unchanged_since.get(own, now) for own in others}
        for own in others:
            if now - self._unchanged_since[own] > self._lease:
                self._unchanged_since[own] = now
                with suppress(InferenceServerException):  # Another process may come first.
                    self._unload([name for name, _ in own])

    def _unload(self, names: list[str]) -> None:
        """With the shared memory that processes which crashed have left for that model."""
        if uploaded := [name for name in names if was_uploaded(self._client, name)]:
            for name in uploaded:
                self._client.unload_model(name, client_timeout=TIMEOUT_SECONDS)
            unregister_all(self._client, _model_id(uploaded[0]))

    def _report(self, problem: str | None) -> None:
        if bool(problem) != bool(self.problem):
            _log.warning("Triton at %s %s", self._url, problem or "is ready again")
        self.problem = problem


def _model_id(network_name: str) -> str:
    return network_name.rpartition("_")[2]
