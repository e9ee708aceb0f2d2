"""Ranking chunks of seekers against ads that are indexed once: on Ray, or in this process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.index.encoder import Encoder, PastAds
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.snapshot import open_shards
from muse_jobs.io.files import scratch_beside
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.ranking.exposure import NO_PENALTIES, Penalties, penalised
from muse_jobs.ranking.merge import Matches
from muse_jobs.ranking.rankers import Ranker, open_ranker
from muse_jobs.recommender import Engine
from muse_jobs.schema.table import Table
from muse_training.batch.indexing import build_shards
from muse_training.batch.seekers import Chunk, Seekers
from muse_training.cluster.session import map_tasks, ray_session


@dataclass(frozen=True)
class Request:
    model: Path
    ranker: str
    top: int
    at: int | None = None
    method: SearchMethod = SearchMethod.AUTO


class Recommender(NamedTuple):
    encoder: Encoder
    engine: Engine
    ranker: Ranker

    @classmethod
    def of_ads(
        cls,
        ads: pl.DataFrame,
        model: Model,
        ranker: str,
        runtime: Runtime | None = None,
        kind: Callable[..., Searcher] = Searcher,
    ) -> Self:
        """Holds the ads in this process's memory."""
        runtime = runtime or EmbeddedRuntime(model)
        encoder = Encoder.of(model, runtime)
        engine = Engine.of_ads(Table.from_frame(ads), encoder, model.card.radius_km, kind)
        return cls(encoder, engine, open_ranker(ranker, model, runtime))

    def matches(
        self,
        seekers: pl.DataFrame,
        events: pl.DataFrame | None,
        days: Sequence[int | None],
        top: int,
        penalties: Penalties = NO_PENALTIES,
    ) -> list[Matches]:
        past = None if events is None else PastAds.of_events(events)
        queries = self.encoder.queries(
            Table.from_frame(seekers), [QueryFilter()] * len(days), days, past
        )
        return self.engine.recommend(queries, penalised(self.ranker, penalties), top)


Tabulate = Callable[[pl.Series, list[Matches]], pl.DataFrame]
"""What a worker sends back, given some seekers' ids and their matches."""
Answer = tuple[int, pl.DataFrame]
"""The size of a chunk, and its table."""
Task = Callable[[Recommender, Chunk], Answer]


def match_table(seeker_ids: pl.Series, matches: list[Matches]) -> pl.DataFrame:
    lengths = [len(each.scores) for each in matches]
    ad_ids = np.concatenate([each.ad_ids for each in matches]).tolist()
    return pl.DataFrame(
        {
            "seeker_id": seeker_ids.gather(np.repeat(np.arange(len(matches)), lengths)),
            "ad_id": pl.Series(ad_ids, dtype=pl.Binary).cast(pl.String),
            "rank": np.concatenate([np.arange(1, length + 1) for length in lengths]),
            "score": np.concatenate([each.scores for each in matches]),
        }
    )


@dataclass(frozen=True)
class Pool:
    """Workers that hold the ads, and can be asked any number of times."""

    request: Request
    run: Callable[[Task, Iterable[Chunk]], Iterator[Answer]]

    @classmethod
    def here(cls, request: Request, recommender: Recommender) -> Self:
        return cls(request, lambda task, chunks: map(partial(task, recommender), chunks))

    @classmethod
    def of_shards(
        cls, request: Request, shards: Path, map_over: Callable[..., Iterator[Answer]] = map_tasks
    ) -> Self:
        return cls(
            request,
            lambda task, chunks: map_over(partial(_in_worker, request, shards, task), chunks),
        )

    def rank(
        self,
        seekers: Seekers,
        description: str,
        top: int,
        penalties: Penalties = NO_PENALTIES,
        tabulate: Tabulate = match_table,
    ) -> Iterator[pl.DataFrame]:
        """A table for each chunk, in order."""
        task = partial(_answer, self.request.at, top, penalties, tabulate)
        with progress_bar(description, seekers.count) as advance:
            for size, table in self.run(task, seekers.chunks()):
                yield table
                advance(size)


Workers = Callable[[pl.DataFrame], AbstractContextManager[Pool]]
"""Indexes the ads."""


def on_ray(request: Request, address: str | None, out: Path) -> Workers:
    """The workers share shards that are written beside `out`."""

    @contextmanager
    def workers(ads: pl.DataFrame) -> Iterator[Pool]:
        model = Model.open(request.model)
        with scratch_beside(out) as shards, ray_session(address):
            build_shards(model, ads, LogOffset(epoch=""), shards, method=request.method)
            yield Pool.of_shards(request, shards)

    return workers


def _answer(
    at: int | None,
    top: int,
    penalties: Penalties,
    tabulate: Tabulate,
    recommender: Recommender,
    chunk: Chunk,
) -> Answer:
    seekers, events = chunk
    matches = recommender.matches(seekers, events, [at] * len(seekers), top, penalties)
    return len(seekers), tabulate(seekers["seeker_id"], matches)


def _in_worker(request: Request, shards: Path, task: Task, chunk: Chunk) -> Answer:
    return task(_opened(request, shards), chunk)


@lru_cache(maxsize=1)
def _opened(request: Request, shards: Path) -> Recommender:
    """Once a worker process. The workers of a machine share the mapped shards."""
    model = Model.open(request.model)
    runtime = EmbeddedRuntime(model)
    engine = Engine(open_shards(shards, model, request.method), model.card.radius_km)
    ranker = open_ranker(request.ranker, model, runtime)
    return Recommender(Encoder.of(model, runtime), engine, ranker)
