"""Blocking work, kept off a server's event loop."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

from muse_jobs.errors import DeadlineExceededError, OverloadedError, UnavailableError
from muse_jobs.model.runtimes import DEADLINE
from muse_server.cluster import heartbeat

ResultT = TypeVar("ResultT")

_QUIET_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Workers:
    """Threads for blocking work, with a bounded queue.

    If `what` they depend on fails, its address goes to the log and not to the caller.
    """

    def __init__(
        self, what: str, *, threads: int = 1, max_waiting: int = 64, may_hang: bool = False
    ) -> None:
        """Unless the work `may_hang` on something outside, a stuck thread is a frozen server."""
        self._watched = nullcontext if may_hang else heartbeat.watched
        self._what, self._places = what, threading.Semaphore(threads + max_waiting)
        self._pool, self._warned_at = ThreadPoolExecutor(threads), -1e9

    async def run(
        self, work: Callable[..., ResultT], *arguments: object, seconds: float | None = None
    ) -> ResultT:
        if not self._places.acquire(blocking=False):
            raise OverloadedError(f"too many calls are waiting for {self._what}; try again later")
        wanted, deadline = True, DEADLINE.get()

        def in_turn() -> Any:
            """Work that no one waits for any more is skipped, but keeps its place until then."""
            DEADLINE.set(deadline)
            try:
                with self._watched():
                    return work(*arguments) if wanted else None
            finally:
                self._places.release()

        queued = asyncio.get_running_loop().run_in_executor(self._pool, in_turn)
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.shield(queued)
        except TimeoutError as error:
            raise DeadlineExceededError(f"{self._what} did not answer in time") from error
        except UnavailableError as error:
            if time.monotonic() - self._warned_at > _QUIET_SECONDS:
                self._warned_at = time.monotonic()
                _log.warning("%s", error)
            raise UnavailableError(f"{self._what} is unavailable; try again") from error
        finally:
            wanted = False
