"""The runtime of each model that a process holds."""

import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_server.options import Security, Triton

if TYPE_CHECKING:
    from muse_server.triton.keeper import Keeper


class Runtimes:
    """Releases of one model share its runtime."""

    def __init__(self, triton: Triton, security: Security) -> None:
        self._opened: dict[str, Runtime] = {}
        self._needed: dict[object, set[str]] = {}
        self._serving: dict[object, str] = {}
        self._lock = threading.Lock()
        self._keeper: Keeper | None = None
        if triton.triton_url:
            from muse_server.triton import keeper

            shared = not triton.no_shared_memory
            self._keeper = keeper.Keeper(*triton.address(security), shared_memory=shared)
        self.are_embedded = self._keeper is None

    @property
    def are_available(self) -> bool:
        """Whether the model that takes the traffic is ready."""
        return not (self._keeper and self._keeper.problem)

    def of(self, model: Model, user: object) -> Runtime:
        with self._lock:
            self._needed.setdefault(user, set()).add(model.card.id)
            if model.card.id not in self._opened:
                opened = self._keeper.hold(model) if self._keeper else _embedded(model)
                self._opened[model.card.id] = opened
            return self._opened[model.card.id]

    def keep_only(self, model_ids: Collection[str], serving: str | None, user: object) -> None:
        """Closes those that no other `user` needs either. It never waits for one to open."""
        if self._keeper and serving in model_ids:
            self._serving = self._serving | {user: str(serving)}
            self._keeper.serving = {*self._serving.values()}
        if self._lock.acquire(blocking=False):
            try:
                self._needed[user] = set(model_ids)
                for model_id in set(self._opened).difference(*self._needed.values()):
                    runtime = self._opened.pop(model_id)
                    if self._keeper:
                        self._keeper.release(model_id)
                    else:
                        runtime.close()
            finally:
                self._lock.release()

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()


def _embedded(model: Model) -> Runtime:
    from muse_jobs.model.runtimes.embedded import EmbeddedRuntime

    return EmbeddedRuntime(model)
