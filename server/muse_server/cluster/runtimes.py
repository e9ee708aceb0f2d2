"""The runtime of each model that a process holds."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from functools import partial

from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_server.options import TLS_SCHEME, Security, Triton

_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Runtimes:
    """Releases of one model share its runtime."""

    def __init__(self, triton: Triton, security: Security) -> None:
        self._triton, self._security = triton, security
        self._opened: dict[str, Runtime] = {}
        self._needed: dict[object, set[str]] = {}
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None
        self.are_embedded, self.are_available = triton.triton_url is None, True

    def of(self, model: Model, user: object) -> Runtime:
        with self._lock:
            self._needed.setdefault(user, set()).add(model.card.id)
            if model.card.id not in self._opened:
                self._opened[model.card.id] = self._open(model)
            return self._opened[model.card.id]

    def keep_only(self, model_ids: Collection[str], user: object) -> None:
        """Closes those that no other `user` needs either. It never waits for one to open."""
        if self._lock.acquire(blocking=False):
            try:
                self._needed[user] = set(model_ids)
                for model_id in set(self._opened).difference(*self._needed.values()):
                    self._opened.pop(model_id).close()
            finally:
                self._lock.release()

    def _open(self, model: Model) -> Runtime:
        url, repository = self._triton.triton_url, self._triton.triton_repository
        if url is None:
            from muse_jobs.model.runtimes.embedded import EmbeddedRuntime

            return EmbeddedRuntime(model)
        from muse_jobs.model.runtimes.triton import TritonRuntime, is_live, open_client
        from muse_server.triton.repository import LinkedRuntime

        tls = self._security.outgoing_tls if url.startswith(TLS_SCHEME) else None
        url = url.removeprefix(TLS_SCHEME)
        shared = not self._triton.no_shared_memory
        connect = partial(TritonRuntime, model, url, tls=tls, shared_memory=shared)
        runtime: Runtime = LinkedRuntime(model, repository, connect) if repository else connect()
        if self._watcher is None:
            answers = partial(is_live, open_client(url, tls))
            self._watcher = threading.Thread(target=self._watch, args=(url, answers), daemon=True)
            self._watcher.start()
        return runtime

    def _watch(self, url: str, answers: Callable[[], bool]) -> None:
        """Polls Triton, since a server that reports a fault gets no calls to show it is over."""
        while True:
            if answers() != self.are_available:
                self.are_available = not self.are_available
                state = "answers again" if self.are_available else "does not answer"
                _log.warning("Triton at %s %s", url, state)
            time.sleep(_POLL_SECONDS)
