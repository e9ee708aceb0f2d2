"""Requests that arrive while a batch is in flight form the next. A lone request never waits."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from muse_jobs.errors import OverloadedError

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class Batcher(Generic[ItemT, ResultT]):
    """`work` returns one result an item. If it raises, every item of that batch gets the error.

    `linger` says for how many seconds a batch that is not full may wait for more items.
    """

    def __init__(
        self,
        work: Callable[[list[ItemT]], Awaitable[Sequence[ResultT]]],
        *,
        max_batch: int = 32,
        max_waiting: int = 1_024,
        linger: Callable[[], float] = lambda: 0,
    ) -> None:
        self._work, self._max_batch, self._max_waiting = work, max_batch, max_waiting
        self._waiting: deque[tuple[ItemT, asyncio.Future[ResultT]]] = deque()
        self._drainer: asyncio.Task[None] | None = None
        self._linger, self._in_flight = linger, 0

    @property
    def load(self) -> int:
        return len(self._waiting) + self._in_flight

    def submit(self, item: ItemT) -> asyncio.Future[ResultT]:
        """Cancel the future to withdraw an item that is still waiting."""
        future: asyncio.Future[ResultT] = asyncio.get_running_loop().create_future()
        if len(self._waiting) >= self._max_waiting:
            future.set_exception(OverloadedError("too many requests are waiting; try again later"))
            return future
        self._waiting.append((item, future))
        if self._drainer is None or self._drainer.done():
            # A batch belongs to no one request, so it gets no request id or span.
            self._drainer = asyncio.create_task(self._drain(), context=contextvars.Context())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            if len(self._waiting) < self._max_batch and (seconds := self._linger()):
                await asyncio.sleep(seconds)
            taken = (
                self._waiting.popleft() for _ in range(min(self._max_batch, len(self._waiting)))
            )
            if batch := [(item, future) for item, future in taken if not future.done()]:
                self._in_flight = len(batch)
                await self._run(batch)
                self._in_flight = 0

    async def _run(self, batch: list[tuple[ItemT, asyncio.Future[ResultT]]]) -> None:
        try:
            results = await self._work([item for item, _ in batch])
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
