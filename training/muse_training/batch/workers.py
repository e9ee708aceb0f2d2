"""Ranking chunks of seekers against ads that are indexed once: on other cores, or here."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Array, Floats
from muse_jobs.ranking.exposure import NO_PENALTIES, Penalties, penalised
from muse_jobs.ranking.merge import Matches
from muse_jobs.recommender import Recommender
from muse_training.batch.cores import workers_worth_starting
from muse_training.batch.indexing import build_shards
from muse_training.batch.seekers import Chunk, Seekers
from muse_training.cluster.mapping import mapping
from muse_training.cluster.processes import MapOver
from muse_training.train.skill_cache import infer_ahead


@dataclass(frozen=True)
class Request:
    model: Path
    ranker: str
    top: int
    at: int | None = None
    method: SearchMethod = SearchMethod.AUTO


class Ranking(NamedTuple):
    """As much of `Matches` as a batch job writes."""

    ad_ids: Array
    scores: Floats


Rankings = Sequence[Ranking | Matches]
Tabulate = Callable[[pl.Series, Rankings], pl.DataFrame]
"""What a worker sends back, given some seekers' ids and their matches."""


def match_table(seeker_ids: pl.Series, matches: Rankings) -> pl.DataFrame:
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
class Task:
    """One pass over the seekers."""

    at: int | None
    top: int
    penalties: Penalties
    tabulate: Tabulate
    folds_copies: bool

    def matches(self, plain: Recommender, chunk: Chunk) -> list[Matches]:
        (seekers, events), days = chunk, [self.at] * len(chunk[0])
        recommender = replace(plain, ranker=penalised(plain.ranker, self.penalties))
        infer_past_skills(plain.encoder, events)
        return recommender.recommend(seekers, events, days, self.top, self.folds_copies)


def infer_past_skills(encoder: Encoder, events: pl.DataFrame | None) -> None:
    if encoder.uses_history:
        infer_ahead(encoder.occupation_coder, [events], show_progress=False)


Tables = Iterator[tuple[int, pl.DataFrame]]
"""For each chunk, its number of seekers and what `Task.tabulate` made of their matches."""


@dataclass(frozen=True)
class Pool:
    """Workers that hold the ads, and can rank any number of times."""

    request: Request
    run: Callable[[Task, Iterable[Chunk]], Tables]

    @classmethod
    def here(cls, request: Request, recommender: Recommender) -> Self:
        return cls(request, partial(_rank_chunks, map, lambda: recommender))

    @classmethod
    def of_shards(cls, request: Request, shards: Path, map_over: MapOver) -> Self:
        return cls(
            request, partial(_rank_chunks, map_over, partial(opened_shards, request, shards))
        )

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
        task = Task(self.request.at, top, penalties, tabulate, folds_copies)
        with progress_bar(description, seekers.count) as advance:
            for size, table in self.run(task, seekers.chunks()):
                yield table
                advance(size)


Workers = Callable[[pl.DataFrame, int], AbstractContextManager[Pool]]
"""Indexes the given ads, and starts a pool that holds them, for the given number of seekers."""


@contextmanager
def on_cpu(
    request: Request,
    address: str | None,
    scratch: Path | None,
    cores: int,
    ads: pl.DataFrame,
    seekers: int,
) -> Iterator[Pool]:
    """On the Ray at `address`, or with none on up to `cores`. The shards lie under `scratch`."""
    model = Model.open(request.model)
    workers = workers_worth_starting(model, len(ads), seekers, cores)
    with shards_folder(scratch) as shards, mapping(address, workers) as map_over:
        offset = LogOffset(epoch="")
        build_shards(model, ads, offset, shards, method=request.method, map_over=map_over)
        if map_over is map:  # A caller's process must not keep the shards, as a worker does.
            opened = Recommender.of_shards(shards, model, request.ranker, request.method)
            yield Pool.here(request, opened)
        else:
            yield Pool.of_shards(request, shards, map_over)


@contextmanager
def shards_folder(scratch: Path | None) -> Iterator[Path]:
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".muse-shards-", dir=scratch) as folder:
        yield Path(folder).resolve()


def _rank_chunks(
    map_over: MapOver, recommender: Callable[[], Recommender], task: Task, chunks: Iterable[Chunk]
) -> Tables:
    return map_over(partial(_rank_chunk, recommender, task), chunks)


def _rank_chunk(
    recommender: Callable[[], Recommender], task: Task, chunk: Chunk
) -> tuple[int, pl.DataFrame]:
    seeker_ids = chunk[0]["seeker_id"]
    return len(seeker_ids), task.tabulate(seeker_ids, task.matches(recommender(), chunk))


@lru_cache(maxsize=1)
def opened_shards(request: Request, shards: Path) -> Recommender:
    """Each worker process opens the shards once. Those of one machine share the mapped files."""
    return Recommender.of_shards(shards, Model.open(request.model), request.ranker, request.method)
