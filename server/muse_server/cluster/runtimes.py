"""The runtime of each model that a process holds."""

import threading
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING

from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_server.options import TLS_SCHEME, Security, Triton

if TYPE_CHECKING:
    from muse_server.triton.watch import TritonWatch


class Runtimes:
    """Releases of one model share its runtime."""

    def __init__(self, triton: Triton, security: Security) -> None:
        self._triton, self._security = triton, security
        self._opened: dict[str, Runtime] = {}
        self._lock = threading.Lock()
        self._watch: TritonWatch | None = None

    @property
    def are_embedded(self) -> bool:
        return self._triton.triton_url is None

    @property
    def are_available(self) -> bool:
        return self._watch is None or self._watch.answers

    def of(self, model: Model) -> Runtime:
        with self._lock:
            if model.card.id not in self._opened:
                self._opened[model.card.id] = self._open(model)
            return self._opened[model.card.id]

    def keep_only(self, model_ids: Collection[str]) -> None:
        for model_id in self._opened.keys() - set(model_ids):
            self._opened.pop(model_id).close()

    def _open(self, model: Model) -> Runtime:
        url, repository = self._triton.triton_url, self._triton.triton_repository
        if url is None:
            from muse_jobs.model.runtimes.embedded import EmbeddedRuntime

            return EmbeddedRuntime(model)
        from muse_jobs.model.runtimes.triton import TritonRuntime
        from muse_server.triton.repository import LinkedRuntime
        from muse_server.triton.watch import TritonWatch

        tls = self._security.outgoing_tls if url.startswith(TLS_SCHEME) else None
        url = url.removeprefix(TLS_SCHEME)
        shared = not self._triton.no_shared_memory
        connect = partial(TritonRuntime, model, url, tls=tls, shared_memory=shared)
        runtime: Runtime = LinkedRuntime(model, repository, connect) if repository else connect()
        self._watch = self._watch or TritonWatch(url, tls)
        return runtime
