"""Requests that arrive while a batch is in flight form the next. A lone request never waits."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from muse_jobs.errors import OverloadedError
from muse_jobs.model.runtimes import DEADLINE

REFUSAL = "too many requests are waiting; try again later"
ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class Batcher(Generic[ItemT, ResultT]):
    """`work` returns one result an item. If it raises, every item of that batch gets the error.

    `before` is awaited before each batch is formed. With `patience`, the next batch starts after
    that many seconds even if the last has not ended. An item that `is_too_late` is refused.
    A batch's deadline is the latest of its items'.
    """

    def __init__(
        self,
        work: Callable[[list[ItemT]], Awaitable[Sequence[ResultT]]],
        *,
        max_batch: int = 32,
        max_waiting: int | None = 1_024,
        before: Callable[[], Awaitable[None]] | None = None,
        patience: float | None = None,
        is_too_late: Callable[[ItemT], bool] = lambda item: False,
    ) -> None:
        self._work, self._max_batch, self._max_waiting = work, max_batch, max_waiting
        self._waiting: deque[tuple[ItemT, asyncio.Future[ResultT], float]] = deque()
        self._drainer: asyncio.Task[None] | None = None
        self._before, self._patience, self._in_flight = before, patience, 0
        self._is_too_late = is_too_late
        self._running: set[asyncio.Task[None]] = set()

    @property
    def is_full(self) -> bool:
        """Whether a whole batch is waiting."""
        return len(self._waiting) >= self._max_batch

    @property
    def load(self) -> int:
        return len(self._waiting) + self._in_flight

    def submit(self, item: ItemT) -> asyncio.Future[ResultT]:
        """Cancel the future to withdraw an item that is still waiting."""
        future: asyncio.Future[ResultT] = asyncio.get_running_loop().create_future()
        if self._max_waiting and len(self._waiting) >= self._max_waiting:
            future.set_exception(OverloadedError(REFUSAL))
            return future
        self._waiting.append((item, future, DEADLINE.get()))
        if self._drainer is None or self._drainer.done():
            # A batch belongs to no one request, so it gets no request id or span.
            self._drainer = asyncio.create_task(self._drain(), context=contextvars.Context())
        return future

    async def until_idle(self, seconds: float) -> None:
        """Or for `seconds` at most."""
        if self._drainer and not self._drainer.done():
            await asyncio.wait([self._drainer], timeout=seconds)

    async def _drain(self) -> None:
        while self._waiting:
            if self._before:
                await self._before()
            batch: list[tuple[ItemT, asyncio.Future[ResultT], float]] = []
            while self._waiting and len(batch) < self._max_batch:
                item, future, _ = entry = self._waiting.popleft()
                if future.done():
                    continue
                if self._is_too_late(item):
                    future.set_exception(OverloadedError(REFUSAL))
                else:
                    batch.append(entry)
            self._in_flight = len(batch)
            if batch and self._patience is None:
                await self._run(batch)
            elif batch:
                self._running.add(running := asyncio.create_task(self._run(batch)))
                running.add_done_callback(self._running.discard)
                await asyncio.wait([running], timeout=self._patience)
            self._in_flight = 0

    async def _run(self, batch: list[tuple[ItemT, asyncio.Future[ResultT], float]]) -> None:
        items, futures, deadlines = zip(*batch, strict=True)
        DEADLINE.set(max(deadlines))
        try:
            results = await self._work([*items])
            for future, result in zip(futures, results, strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
