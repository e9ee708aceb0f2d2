"""The recommender alone, in this process and on one core: each stage, and each kind of search."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import cast

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from muse_jobs.features.pairs import pair_features
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import CANDIDATES, Query, QueryFilter
from muse_jobs.index.searcher import Hits, Searcher, best_of
from muse_jobs.index.snapshot import open_shards
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Floats
from muse_jobs.ranking.backend import LocalShards
from muse_jobs.ranking.merge import merge
from muse_jobs.ranking.retrieval import retrieve
from muse_jobs.recommender import Recommender
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table
from muse_loadtest.benchmarks.meters import cheapest_ms
from muse_loadtest.benchmarks.workload import TODAY, Workload
from muse_loadtest.load.options import NATIONAL_KM

_SEEKERS, _BATCH = 192, 16
_DAY = day_number(date.fromisoformat(TODAY))
_OVERFETCHES = 1.0, 1.25, 2.0
_FILTERS = {"local": QueryFilter(), "national": QueryFilter(max_distance_km=NATIONAL_KM)}


class _BruteForce(Searcher):
    def search(self, queries: Sequence[Query], known: Sequence[Floats] = ()) -> list[Hits]:
        return [best_of(self.all_scored(query), query) for query in queries]


class InProcess:
    def __init__(self, workload: Workload) -> None:
        self._folder, self._model = workload.shards, Model.open(workload.model)
        self._recommender = Recommender.of_shards(workload.shards, self._model, "muse2")
        self._shards = cast(LocalShards, self._recommender.backend)
        self._seekers_file = workload.seekers_file
        seekers = pl.read_parquet(workload.seekers_file, n_rows=_SEEKERS)
        self._batches = [Table.from_frame(chunk) for chunk in seekers.iter_slices(_BATCH)]

    def stage_costs(self) -> dict[str, float]:
        """CPU milliseconds a seeker, in batches of 16."""
        shards, ranker = self._shards, self._recommender.ranker
        searches = [shards.route(query) for query in self._queries(QueryFilter())]
        batches = [searches[start : start + _BATCH] for start in range(0, len(searches), _BATCH)]
        found, candidates = retrieve(searches), ranker.candidates(searches)
        names = self._model.signature.pair_features
        steps = {
            "encode": lambda: self._queries(QueryFilter()),
            "search": lambda: [len(retrieve(batch)) for batch in batches],
            "pair_features": lambda: [
                len(pair_features(search.query, [hits[:2] for hits in parts], names))
                for search, parts in zip(searches, found, strict=True)
                if parts
            ],
            "reranker": lambda: [len(ranker.candidates(batch)) for batch in batches],
            "merge": lambda: [merge([each], ranker.rank_term, 10) for each in candidates],
        }
        with threadpool_limits(1):
            costs = {name: cheapest_ms(step, len(searches)) for name, step in steps.items()}
        costs["reranker"] -= costs["search"] + costs["pair_features"]
        return {f"{name}_ms": cost for name, cost in costs.items()}

    def exact_top_ten(self, count: int) -> list[list[str]]:
        """For the first seekers, by scoring every eligible ad."""
        shards = [(coverage, _BruteForce(**vars(own))) for coverage, own in self._shards.shards]
        backend = LocalShards(shards, self._model.card.radius_km)
        seekers = pl.read_parquet(self._seekers_file, n_rows=count)
        found = replace(self._recommender, backend=backend).recommend(
            seekers, None, [_DAY] * len(seekers), 10, folds_copies=True
        )
        return [[ad_id.decode() for ad_id in each.ad_ids.tolist()] for each in found]

    def search_costs(self) -> list[dict[str, object]]:
        """In the largest shard: each method's CPU a query, and its recall of the top 1,000."""
        shard = open_shards(self._folder, self._model, SearchMethod.HNSW)[0][1]
        with threadpool_limits(1):
            return [
                {
                    "ads": len(shard.segment),
                    "filter": name,
                    **_compare(shard, self._queries(filters)),
                }
                for name, filters in _FILTERS.items()
            ]

    def _queries(self, filters: QueryFilter) -> list[Query]:
        return [
            query
            for batch in self._batches
            for query in self._recommender.encode(
                batch, [_DAY] * batch.size, None, [filters] * batch.size
            )
        ]


def _compare(shard: Searcher, queries: list[Query]) -> dict[str, object]:
    """The oracle multiplies every eligible vector, and sorts."""
    exact = [np.sort(shard.scored(query, shard.eligible(query)).scores) for query in queries]

    def trial(method: SearchMethod, overfetch: float) -> dict[str, float]:
        tried = replace(shard, method=method, overfetch=overfetch)
        recalls = [
            (found.scores >= best[0]).sum() / len(best)
            for found, scores in zip(tried.search(queries), exact, strict=True)
            if len(best := scores[-CANDIDATES:])
        ]
        return {
            "ms": cheapest_ms(lambda: tried.search(queries), len(queries)),
            "recall": float(np.mean(recalls)),
            # Even when forced, HNSW leaves to the scan a query that it cannot fill.
            "by_graph": sum(tried.search_hnsw(each) is not None for each in queries) / len(queries),
        }

    return {
        "eligible": float(np.mean([len(scores) for scores in exact])),
        "planned_scan_ms": shard.scan_cost / 1e6,
        "scan": trial(SearchMethod.EXACT, 1),
        "auto": trial(SearchMethod.AUTO, shard.overfetch),
        "hnsw_by_overfetch": {each: trial(SearchMethod.HNSW, each) for each in _OVERFETCHES},
    }
