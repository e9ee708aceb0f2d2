"""The one pipeline from seekers to matches: encode, retrieve, rerank, merge and cut.

Serving, batch jobs, evaluation, the audit and the benchmarks all run it, so the recall measured
offline is the recall served. They differ only in the `Backend`, which knows where the shards are.
"""

import math
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl

from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.index.encoder import Encoder, PastAds
from muse_jobs.index.keywords import Keywords
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.partitioning import DEFAULT_SHARD
from muse_jobs.index.query import CANDIDATES, Query, QueryFilter
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.snapshot import open_shards
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.queries.reader import QueryReader
from muse_jobs.ranking.backend import Backend, Found, LocalShards
from muse_jobs.ranking.copies import may_have_copies
from muse_jobs.ranking.cut import Cut
from muse_jobs.ranking.merge import Matches, continued, joined, merge
from muse_jobs.ranking.rankers import BY_DISTANCE, ORDERS, SIMILAR, Ranker, open_ranker, ranker_name
from muse_jobs.schema.columns import MAX_DISTANCE, QUERY
from muse_jobs.schema.table import Table

ResultT = TypeVar("ResultT")
_QUERIES_PER_SEARCH = 64
_CELL_KM = 20
_ROUNDING_KM = 0.005


@dataclass(frozen=True)
class Recommender:
    """One model's ranker over one set of shards. Use `dataclasses.replace` for another ranker."""

    encoder: Encoder
    backend: Backend
    ranker: Ranker
    stage: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Wraps each stage, given its name, so that a server can time it."""
    reader: QueryReader | None = None
    """For the `query` column of `recommend`."""

    @classmethod
    def of_ads(
        cls,
        ads: pl.DataFrame,
        model: Model,
        ranker: str | None = None,
        runtime: Runtime | None = None,
        searcher: Callable[..., Searcher] = Searcher,
    ) -> Self:
        """Indexes the ads in this process's memory. With no `ranker`, it is the model's default."""
        runtime = runtime or _embedded(model)
        encoder = Encoder.of(model, runtime)
        chosen = open_ranker(ranker_name(model, name=ranker), model, runtime)
        shards = index_in_memory(ads, encoder, model.card.radius_km, searcher)
        return cls(encoder, shards, chosen, reader=QueryReader(model, encoder.occupation_coder))

    @classmethod
    def of_shards(
        cls,
        folder: Path,
        model: Model,
        ranker: str | None = None,
        method: SearchMethod = SearchMethod.AUTO,
    ) -> Self:
        """Maps a folder of shards into this process, without its congestion penalties."""
        runtime = _embedded(model)
        chosen = open_ranker(ranker_name(model, name=ranker), model, runtime)
        shards = LocalShards(open_shards(folder, model, method), model.card.radius_km)
        encoder = Encoder.of(model, runtime)
        return cls(encoder, shards, chosen, reader=QueryReader(model, encoder.occupation_coder))

    def recommend(
        self,
        seekers: pl.DataFrame,
        events: pl.DataFrame | None,
        days: Sequence[int | None],
        top: int,
        folds_copies: bool = False,
    ) -> list[Matches]:
        """Each seeker's best `top` ads. `events` are the histories; see `PastAds.of_events`."""
        past = None if events is None else PastAds.of_events(events)
        rows, filters, keywords = Table.from_frame(seekers), None, None
        if self.reader and any(rows.texts(QUERY.name)):
            rows, filters, keywords = self.reader.read_table(self.encoder.located(rows))
        return self.rank(self.encode(rows, days, past, filters, keywords), top, folds_copies)

    def encode(
        self,
        rows: Table,
        days: Sequence[int | None],
        past: PastAds | None = None,
        filters: Sequence[QueryFilter] | None = None,
        keywords: Sequence[Keywords | None] | None = None,
    ) -> list[Query]:
        """One query for each row. The rows are seekers, or ads if the ranker is `SIMILAR`."""
        filters = filters or [QueryFilter()] * rows.size
        if self.ranker.name == SIMILAR:
            return self.encoder.ad_queries(rows, filters, days)
        queries = self.encoder.queries(rows, filters, days, past)
        return [
            replace(query, keywords=own) if own else query
            for query, own in zip(queries, keywords or [None] * rows.size, strict=True)
        ]

    def rank(self, queries: Sequence[Query], top: int, folds_copies: bool = False) -> list[Matches]:
        """Calls `search` for any number of queries. The shards must be in this process."""
        order = sorted(range(len(queries)), key=lambda number: _neighbourhood(queries[number]))
        matches, cut = dict[int, Matches](), Cut(top, folds_copies=folds_copies)
        for start in range(0, len(order), _QUERIES_PER_SEARCH):
            numbers = order[start : start + _QUERIES_PER_SEARCH]
            results = _run_now(self.search([queries[number] for number in numbers], cut))
            matches.update(zip(numbers, (each for each, _ in results), strict=True))
        return [matches[number] for number in range(len(queries))]

    async def search(
        self, queries: Sequence[Query], cut: Cut, deadline: float = math.inf
    ) -> list[tuple[Matches, Found]]:
        """Retrieves, reranks, merges and cuts. `deadline` is on the monotonic clock.

        Each query's matches come with what the backend found, which names any missing regions.
        """
        searched = await self.backend.search(queries, self.ranker, deadline)
        return [
            await self._merge_and_cut(query, found, cut, deadline)
            for query, found in zip(queries, searched, strict=True)
        ]

    async def nearest_km(self, query: Query, deadline: float = math.inf) -> float | None:
        """The least radius, in tenths of a kilometre, at which the query would find an ad."""
        anywhere = replace(query, filters=replace(query.filters, max_distance_km=MAX_DISTANCE.high))
        (found,) = await self.backend.search([anywhere], BY_DISTANCE, deadline)
        km = -float(joined(found.parts).final_scores.max(initial=-math.inf))
        return math.ceil(10 * (km + _ROUNDING_KM)) / 10 if km <= MAX_DISTANCE.high else None

    async def _merge_and_cut(
        self, query: Query, found: Found, cut: Cut, deadline: float
    ) -> tuple[Matches, Found]:
        rank_term = self.ranker.rank_term
        if query.clicked_ad_ids and self.ranker.name not in ORDERS:
            cut = cut._replace(clicked=query.clicked_ad_ids)
        with self.stage("merge"):
            ranking = merge(found.parts, rank_term, depth := cut.depth)
            if cut.folds_copies and depth < CANDIDATES:
                everyone = [part.fingerprints for part in found.parts]
                if may_have_copies(ranking.fingerprints, everyone):
                    ranking = merge(found.parts, rank_term, depth := CANDIDATES)
            matches = cut.apply(ranking)
            if len(matches.ad_ids) < cut.top and len(ranking.ad_ids) == depth < CANDIDATES:
                matches = cut.apply(ranking := merge(found.parts, rank_term, CANDIDATES))
        is_crowded = cut.cap or (cut.folds_copies and ranking.fingerprints["job"].any())
        if not (is_crowded and len(matches.ad_ids) < cut.top and len(ranking.ad_ids) == CANDIDATES):
            return matches, found
        # A few employers or jobs hold all the candidates, so the shards search again, under a cap.
        query = replace(query, cap=cut.cap or 1, caps_copies=not cut.cap)
        (more,) = await self.backend.search([query], self.ranker, deadline)
        with self.stage("merge"):
            if more.parts:
                matches = cut.apply(continued(ranking, more.parts, rank_term, query))
        return matches, found | more


def index_in_memory(
    ads: pl.DataFrame,
    encoder: Encoder,
    radius_km: float | None,
    searcher: Callable[..., Searcher] = Searcher,
) -> LocalShards:
    """One shard with exact search, which answers as any sharding would."""
    table = encoder.located(Table.from_frame(ads))
    shard = searcher(encoder.index(table), radius_km)
    return LocalShards([(Coverage.of(DEFAULT_SHARD, table), shard)], radius_km)


def _embedded(model: Model) -> Runtime:
    """Imported late, so that a server that uses Triton never loads ONNX Runtime."""
    from muse_jobs.model.runtimes.embedded import EmbeddedRuntime

    return EmbeddedRuntime(model)


def _run_now(steps: Coroutine[Any, Any, ResultT]) -> ResultT:
    """Runs a coroutine that never waits. Unlike `asyncio.run`, it works in a notebook's loop."""
    try:
        steps.send(None)
    except StopIteration as finished:
        return finished.value
    steps.close()
    raise TypeError("this backend waits for other processes; await `search` instead")


def _neighbourhood(query: Query) -> list[float]:
    """Seekers of one place and trade read the same ads, so in this order those stay in cache."""
    cell = query.dense["position"] * (EARTH_RADIUS_KM / _CELL_KM) // 1
    return [
        *(0 if math.isnan(each) else each for each in cell.tolist()),
        *query.dense[OCCUPATION_PATH].tolist(),
    ]
