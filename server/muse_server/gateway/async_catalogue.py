"""The catalogue for code on the event loop: each blocking call runs in a thread."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple, TypeVar

from muse_jobs.errors import FailedPreconditionError, MuseError
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import CONNECTIONS, Database, caller_gave_up
from muse_server.catalogue.release_counts import CountStore
from muse_server.catalogue.seekers import SeekerStore
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.workers import Workers
from muse_server.telemetry import traces

ResultT = TypeVar("ResultT")
_CALLS_WAITING = 1_024


class Stores(NamedTuple):
    ads: AdStore
    seekers: SeekerStore
    rollout: RolloutStore
    counts: CountStore


class AsyncCatalogue:
    """It connects on first use, so a gateway starts and recommends while the database is down."""

    def __init__(self, location: str | None) -> None:
        self._database = Database(location, hurried=True) if location else None
        self._stores: Stores | None = None
        # Writers wait for one another, and must not keep readers waiting too.
        self._readers, self._writers = (
            Workers("the catalogue", threads=threads, max_waiting=_CALLS_WAITING, may_hang=True)
            for threads in (CONNECTIONS - 2, 2)
        )

    @property
    def is_unreachable(self) -> bool:
        return self._database is not None and self._database.is_unreachable

    async def read(
        self, work: Callable[[Stores], ResultT], seconds: float, *, is_stage: bool = True
    ) -> ResultT:
        """A batch is no stage, since each of its requests has its own."""
        with traces.stage("catalogue_read") if is_stage else nullcontext():
            return await self._readers.run(lambda: work(self._opened()), seconds=seconds)

    async def write(
        self, work: Callable[[Stores], ResultT], seconds: float, *, is_stage: bool = True
    ) -> ResultT:
        given_up = threading.Event()

        def attempt() -> ResultT:
            caller_gave_up.set(given_up.is_set)
            return work(self._opened())

        try:
            with traces.stage("catalogue_write") if is_stage else nullcontext():
                return await self._writers.run(attempt, seconds=seconds)
        finally:
            given_up.set()

    async def catalogue_id(self) -> str | None:
        """Keeps asking, since the database may be down at the start."""
        while True:
            with suppress(MuseError):
                return await self._readers.run(lambda: self._opened().ads.head().catalogue_id)
            await asyncio.sleep(1)

    def close(self) -> None:
        if self._database and self._stores:
            self._database.close()

    def _opened(self) -> Stores:
        if (database := self._database) is None:
            raise FailedPreconditionError("this gateway has no catalogue; start it with --database")
        if self._stores is None:
            database.prepare(create=False)
            self._stores = Stores(
                AdStore(database),
                SeekerStore(database),
                RolloutStore(database),
                CountStore(database),
            )
        return self._stores
