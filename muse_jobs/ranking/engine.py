"""A whole cluster's work in one process, for batch recommendation and evaluation."""

from collections.abc import Sequence

from muse_jobs.ranking.merge import Matches, merge
from muse_jobs.ranking.rankers import Ranker, Search
from muse_jobs.search.query import Query
from muse_jobs.search.routing import Coverage, Router
from muse_jobs.search.shard import Shard

_BATCH = 64


class Engine:
    def __init__(self, shards: Sequence[tuple[Coverage, Shard]], radius_km: float | None) -> None:
        self._shards = {coverage.shard: shard for coverage, shard in shards}
        self._router = Router([coverage for coverage, _ in shards], radius_km)

    def recommend(self, queries: Sequence[Query], ranker: Ranker, top: int) -> list[Matches]:
        matches = []
        for start in range(0, len(queries), _BATCH):
            searches = [
                Search(query, [self._shards[name] for name in self._router.route(query)])
                for query in queries[start : start + _BATCH]
            ]
            matches += [
                merge([found], ranker.rank_term, top) for found in ranker.candidates(searches)
            ]
        return matches
