"""What a recommender needs from its shards, and the backend whose shards are in this process.

The other backend, which calls shard servers, is in `muse_server.gateway.fan_out`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from muse_jobs.index.query import Query
from muse_jobs.index.routing import Coverage, Router
from muse_jobs.index.searcher import Searcher
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.rankers import Ranker
from muse_jobs.ranking.retrieval import Search


class Found(NamedTuple):
    """One query's candidates, in one part for each process that answered."""

    parts: Sequence[Candidates]
    unavailable: Sequence[str] = ()
    """The regions whose shards did not answer."""
    stale: Sequence[str] = ()
    """The regions whose shards lag behind the catalogue."""

    def __or__(self, other: "Found") -> "Found":
        return Found(
            [*self.parts, *other.parts],
            sorted({*self.unavailable, *other.unavailable}),
            sorted({*self.stale, *other.stale}),
        )


class Backend(Protocol):
    async def search(
        self, queries: Sequence[Query], ranker: Ranker, deadline: float
    ) -> list[Found]:
        """Routes each query to the shards in its reach, where `ranker` retrieves and reranks."""


class LocalShards:
    def __init__(
        self, shards: Sequence[tuple[Coverage, Searcher]], radius_km: float | None
    ) -> None:
        self.shards = shards
        self._searchers = {coverage.shard: searcher for coverage, searcher in shards}
        self._router = Router([coverage for coverage, _ in shards], radius_km)

    def route(self, query: Query) -> Search:
        searchers = [self._searchers[name] for name in self._router.route(query)]
        return Search(self._router.region_map.placed(query), searchers)

    async def search(
        self, queries: Sequence[Query], ranker: Ranker, deadline: float
    ) -> list[Found]:
        """It never waits, so it needs no event loop and ignores the deadline."""
        return [Found([each]) for each in ranker.candidates([*map(self.route, queries)])]
