"""Ranking chunks of seekers against ads that are indexed once: on Ray, or in this process."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from muse_jobs.cli.progress import progress_bar
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.model.folder import Model
from muse_jobs.ranking.exposure import NO_PENALTIES, Penalties, penalised
from muse_jobs.ranking.merge import Matches
from muse_jobs.recommender import Recommender
from muse_training.batch.indexing import build_shards
from muse_training.batch.seekers import Chunk, Seekers
from muse_training.cluster.session import map_tasks, ray_session
from muse_training.train.skill_cache import infer_ahead


@dataclass(frozen=True)
class Request:
    model: Path
    ranker: str
    top: int
    at: int | None = None
    method: SearchMethod = SearchMethod.AUTO


Tabulate = Callable[[pl.Series, list[Matches]], pl.DataFrame]
"""What a worker sends back, given some seekers' ids and their matches."""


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
    """Workers that hold the ads, and can rank any number of times."""

    request: Request
    recommender: Callable[[], Recommender]
    """Called in the worker."""
    map_over: Callable[..., Iterator[tuple[int, pl.DataFrame]]]

    @classmethod
    def here(cls, request: Request, recommender: Recommender) -> Self:
        return cls(request, lambda: recommender, map)

    @classmethod
    def of_shards(cls, request: Request, shards: Path, map_over: Any = map_tasks) -> Self:
        return cls(request, partial(_opened, request, shards), map_over)

    def rank(
        self,
        seekers: Seekers,
        description: str,
        top: int,
        penalties: Penalties = NO_PENALTIES,
        tabulate: Tabulate = match_table,
        folds_copies: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """A table for each chunk, in order."""
        task = partial(
            _rank_chunk, self.recommender, self.request.at, top, penalties, tabulate, folds_copies
        )
        with progress_bar(description, seekers.count) as advance:
            for size, table in self.map_over(task, seekers.chunks()):
                yield table
                advance(size)


Workers = Callable[[pl.DataFrame], AbstractContextManager[Pool]]
"""Indexes the given ads, and starts a pool that holds them."""


@contextmanager
def on_cpu(
    request: Request, address: str | None, scratch: Path | None, ads: pl.DataFrame
) -> Iterator[Pool]:
    """On the Ray at `address`, or with none in this process. The shards lie under `scratch`."""
    model = Model.open(request.model)
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".muse-shards-", dir=scratch) as folder:
        shards = Path(folder).resolve()
        build = partial(build_shards, model, ads, LogOffset(epoch=""), shards)
        if address is None:
            with threadpool_limits(1, "blas"):
                build(method=request.method, map_over=map)
                opened = Recommender.of_shards(shards, model, request.ranker, request.method)
                yield Pool.here(request, opened)
        else:
            with ray_session(address):
                build(method=request.method)
                yield Pool.of_shards(request, shards)


def _rank_chunk(
    opened: Callable[[], Recommender],
    at: int | None,
    top: int,
    penalties: Penalties,
    tabulate: Tabulate,
    folds_copies: bool,
    chunk: Chunk,
) -> tuple[int, pl.DataFrame]:
    (seekers, events), plain = chunk, opened()
    recommender = replace(plain, ranker=penalised(plain.ranker, penalties))
    if plain.encoder.uses_history:
        infer_ahead(plain.encoder.occupation_coder, [events], show_progress=False)
    matches = recommender.recommend(seekers, events, [at] * len(seekers), top, folds_copies)
    return len(seekers), tabulate(seekers["seeker_id"], matches)


@lru_cache(maxsize=1)
def _opened(request: Request, shards: Path) -> Recommender:
    """Each worker process opens the shards once. Those of one machine share the mapped files."""
    return Recommender.of_shards(shards, Model.open(request.model), request.ranker, request.method)
