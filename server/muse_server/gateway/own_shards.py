"""The recommender's backend in a gateway that holds every shard itself, and so makes no call."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from muse_jobs.errors import DeadlineExceededError, UnavailableError
from muse_jobs.features.inferred_skills import Skills
from muse_jobs.index.embedded_ads import EmbeddedAd
from muse_jobs.index.query import Query
from muse_jobs.index.routing import Coverage, Router
from muse_jobs.ranking.backend import Found
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.rankers import Ranker
from muse_server.cluster.batcher import Batcher
from muse_server.cluster.lanes import BATCH_SIZES, lane_of
from muse_server.cluster.replica import Replica
from muse_server.cluster.replica_pool import regions_by_shard, regions_of
from muse_server.cluster.workers import Workers
from muse_server.gateway.admission import Admission
from muse_server.gateway.intake import let_calls_in
from muse_server.shard.loaded_release import LoadedRelease
from muse_server.shard.release_manager import ReleaseManager
from muse_server.telemetry import traces

_ON_THE_LOOP = 16
"""The largest batch, which keeps other calls waiting for about ten milliseconds."""
_LONGEST_LINGER_SECONDS = 0.03


class _Pending(NamedTuple):
    ranker: str
    query: Query
    shards: Sequence[str]
    queued_at: float


class OwnShards:
    """The shards of one release."""

    def __init__(
        self,
        release_id: str,
        radius_km: float | None,
        manager: ReleaseManager,
        processes: Callable[[], Collection[Replica]],
        admission: Admission | None,
    ) -> None:
        """With `admission`, the cheapest lane runs on the event loop, which spares it a thread."""
        self._release_id, self._radius_km = release_id, radius_km
        self._manager, self._processes = manager, processes
        self._routed: tuple[Mapping[str, Coverage], Router] | None = None
        self._lanes = [
            Batcher[_Pending, tuple[Candidates, bool]](
                partial(Workers("the model").run, self._search), max_batch=size, max_waiting=None
            )
            for size in BATCH_SIZES
        ]
        self._is_on_the_loop = admission is not None
        if admission:
            self._lanes[0] = Batcher(
                self._search_here,
                max_batch=_ON_THE_LOOP,
                max_waiting=None,
                before=partial(let_calls_in, admission),
                is_too_late=lambda pending: admission.is_too_late(pending.queued_at),
            )

    async def linger(self) -> None:
        """Beside a search in its thread, encoding would only vie for the GIL in small batches."""
        if not self._is_on_the_loop:
            await self._lanes[0].until_idle(_LONGEST_LINGER_SECONDS)

    def refresh(self) -> None:
        """Builds the router ahead of the request that would need it."""
        if loaded := self._manager.releases.get(self._release_id):
            self._router(loaded.state.coverages)

    @property
    def replicas(self) -> dict[str, list[Replica]]:
        holders = [
            each
            for each in self._processes()
            if each.report and self._release_id in each.report.releases
        ]
        loaded = self._manager.releases.get(self._release_id)
        return dict.fromkeys(loaded.state.shards if loaded else (), holders)

    @property
    def unserved(self) -> list[str] | None:
        return [] if self._release_id in self._manager.releases else None

    async def inferred_skills(self, digests: Collection[int], seconds: float) -> dict[int, Skills]:
        return await asyncio.to_thread(self._loaded().state.inferred_skills, digests)

    def embedded_ads(self, positions: Mapping[str, int]) -> dict[str, EmbeddedAd]:
        return self._loaded().state.embedded_ads(positions)

    async def search(
        self, queries: Sequence[Query], ranker: Ranker, deadline: float
    ) -> list[Found]:
        """A request has one query."""
        try:
            with traces.stage("search"):
                async with asyncio.timeout(deadline - time.monotonic()):
                    return [await self._find(query, ranker) for query in queries]
        except TimeoutError as error:
            raise DeadlineExceededError("no shard answered in time") from error

    async def _find(self, query: Query, ranker: Ranker) -> Found:
        state = (loaded := self._loaded()).state
        router = self._router(state.coverages)
        if not (names := list(router.route(query))):
            return Found([])
        lane = self._lanes[lane_of(query, ranker, sum(state.shards[name].ads for name in names))]
        found, is_stale = await lane.submit(
            _Pending(ranker.name, router.region_map.placed(query), names, time.monotonic())
        )
        if not is_stale:
            return Found([found])
        regions = regions_by_shard(state.coverages.values(), loaded.listing.partitioning.regions)
        return Found([found], stale=regions_of(regions, names))

    def _loaded(self) -> LoadedRelease:
        if (loaded := self._manager.releases.get(self._release_id)) is None:
            raise UnavailableError("no shard is available; try again")
        return loaded

    def _router(self, coverages: Mapping[str, Coverage]) -> Router:
        if self._routed is None or self._routed[0] is not coverages:
            self._routed = coverages, Router([*coverages.values()], self._radius_km)
        return self._routed[1]

    async def _search_here(self, batch: list[_Pending]) -> list[tuple[Candidates, bool]]:
        return self._search(batch)

    def _search(self, batch: list[_Pending]) -> list[tuple[Candidates, bool]]:
        return self._manager.search([(self._release_id, *each[:3]) for each in batch])
