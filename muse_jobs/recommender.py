"""A whole cluster's work in one process, for batch recommendation and evaluation."""

import math
from collections.abc import Callable, Sequence
from typing import Self

from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.partitioning import DEFAULT_SHARD
from muse_jobs.index.query import Query
from muse_jobs.index.routing import Coverage, Router
from muse_jobs.index.searcher import Searcher
from muse_jobs.ranking.merge import Matches, merge
from muse_jobs.ranking.rankers import Ranker, Search
from muse_jobs.schema.table import Table

_BATCH = 64
_CELL_KM = 20


class Engine:
    def __init__(
        self, shards: Sequence[tuple[Coverage, Searcher]], radius_km: float | None
    ) -> None:
        self._shards = {coverage.shard: shard for coverage, shard in shards}
        self._router = Router([coverage for coverage, _ in shards], radius_km)

    @classmethod
    def of_ads(
        cls,
        ads: Table,
        encoder: Encoder,
        radius_km: float | None,
        kind: Callable[..., Searcher] = Searcher,
    ) -> Self:
        """With exact search in one shard, which answers as any sharding would."""
        shard = kind(encoder.index(ads), radius_km)
        return cls([(Coverage.of(DEFAULT_SHARD, ads), shard)], radius_km)

    def routed(self, query: Query) -> Search:
        shards = [self._shards[name] for name in self._router.route(query)]
        return Search(self._router.region_map.placed(query), shards)

    def recommend(self, queries: Sequence[Query], ranker: Ranker, top: int) -> list[Matches]:
        order = sorted(range(len(queries)), key=lambda number: _neighbourhood(queries[number]))
        matches = {}
        for start in range(0, len(order), _BATCH):
            numbers = order[start : start + _BATCH]
            searches = [self.routed(queries[number]) for number in numbers]
            for number, found in zip(numbers, ranker.candidates(searches), strict=True):
                matches[number] = merge([found], ranker.rank_term, top)
        return [matches[number] for number in range(len(queries))]


def _neighbourhood(query: Query) -> list[float]:
    """Seekers of one place and trade read the same ads, so in this order those stay in cache."""
    cell = query.dense["position"] * (EARTH_RADIUS_KM / _CELL_KM) // 1
    return [
        *(0 if math.isnan(each) else each for each in cell.tolist()),
        *query.dense[OCCUPATION_PATH].tolist(),
    ]
