"""Working ahead on this machine's cores, with no Ray."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from muse_jobs.cli.processes import end_with_parent
from muse_jobs.environment import collect_garbage_seldom
from muse_jobs.errors import MuseError

PendingT = TypeVar("PendingT")
ResultT = TypeVar("ResultT")
MapOver = Callable[..., Iterator[Any]]
"""`map`, here or on other cores."""

_THREAD_COUNTS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"
_LEAST_AHEAD = 8


def in_order(
    started: Iterable[PendingT], wait: Callable[[PendingT], ResultT], most: int
) -> Iterator[ResultT]:
    """The results of work that `started` begins as it is read, with `most` pieces under way."""
    running: deque[PendingT] = deque()
    for pending in started:
        running.append(pending)
        if len(running) >= most:
            yield wait(running.popleft())
    while running:
        yield wait(running.popleft())


@contextmanager
def worker_processes(count: int) -> Iterator[MapOver]:
    """Yields a `map` that takes items only as fast as results are taken."""
    # Unlike Python's own, this way of starting a process does not run the caller's script again.
    from joblib.externals.loky.backend import get_context

    def map_over(function: Callable[[Any], ResultT], items: Iterable[Any]) -> Iterator[ResultT]:
        started = (pool.submit(function, item) for item in items)
        return in_order(started, Future.result, max(2 * count, _LEAST_AHEAD))

    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, get_context("loky"), _start_worker) as pool:
        try:
            yield map_over
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            if isinstance(error, BrokenExecutor):
                raise MuseError("a worker process died, perhaps for lack of memory") from error
            raise


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C, and ends them all.
    end_with_parent()
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    collect_garbage_seldom()
