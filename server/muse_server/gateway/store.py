"""The catalogue as the event loop uses it."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from muse_jobs.errors import FailedPreconditionError
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import CONNECTIONS, Database
from muse_server.catalogue.releases import RolloutStore
from muse_server.catalogue.seekers import SeekerStore
from muse_server.hosting.rpc import Workers
from muse_server.observability import traces

ResultT = TypeVar("ResultT")
_CALLS_WAITING = 1_024


class Stores(NamedTuple):
    ads: AdStore
    seekers: SeekerStore
    rollout: RolloutStore


class Store:
    """It connects on first use, so a gateway starts and recommends while the database is down."""

    def __init__(self, location: str | None) -> None:
        self._database = Database(location) if location else None
        self._stores: Stores | None = None
        # Writers wait for one another, and must not keep readers waiting too.
        self._readers, self._writers = (
            Workers("the catalogue", threads=threads, max_waiting=_CALLS_WAITING)
            for threads in (CONNECTIONS - 2, 2)
        )

    async def read(self, work: Callable[[Stores], ResultT], seconds: float) -> ResultT:
        with traces.stage("catalogue_read"):
            return await self._readers.run(lambda: work(self._opened()), seconds=seconds)

    async def write(self, work: Callable[[Stores], ResultT], seconds: float) -> ResultT:
        with traces.stage("catalogue_write"):
            return await self._writers.run(lambda: work(self._opened()), seconds=seconds)

    def _opened(self) -> Stores:
        if (database := self._database) is None:
            raise FailedPreconditionError("this gateway has no catalogue; start it with --database")
        if self._stores is None:
            database.prepare(create=False)
            self._stores = Stores(AdStore(database), SeekerStore(database), RolloutStore(database))
        return self._stores
