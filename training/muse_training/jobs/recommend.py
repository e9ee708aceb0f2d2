"""`muse recommend`: seekers spread over Ray in pieces, and matches written as they come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from muse_jobs.files import scratch_beside
from muse_jobs.model.folder import Model
from muse_jobs.options import SearchMethod
from muse_jobs.progress import progress_bar
from muse_jobs.ranking.encoder import Encoder, PastAds
from muse_jobs.ranking.engine import Engine
from muse_jobs.ranking.rankers import Ranker, open_ranker
from muse_jobs.runtimes.embedded import EmbeddedRuntime
from muse_jobs.search.query import Rules
from muse_jobs.search.snapshot import Origin, open_shards
from muse_jobs.tables.columns import ADS, SEEKERS, day_from_number
from muse_jobs.tables.dataset import Dataset, distinct_pairs, read_dataset
from muse_jobs.tables.reading import check_table, read_pieces, read_table
from muse_jobs.tables.table import Table
from muse_training.jobs.cluster import map_tasks, ray_session
from muse_training.jobs.shard import build_shards
from muse_training.writing import require_writable, table_writer

_SEEKERS_A_TASK = 1_024


@dataclass(frozen=True)
class Request:
    model: Path
    ranker: str
    top: int
    at: int | None = None
    method: SearchMethod = SearchMethod.AUTO


Piece = tuple[pl.DataFrame, pl.DataFrame | None]
"""Some seekers, and their past events."""
Answers = Iterator[tuple[int, pl.DataFrame]]
"""For each piece, its size and its matches."""
Workers = Callable[[pl.DataFrame, Iterable[Piece]], AbstractContextManager[Answers]]
"""Indexes the ads, then answers the pieces in order."""


class Recommender(NamedTuple):
    encoder: Encoder
    engine: Engine
    ranker: Ranker


def recommend_to_file(
    workers: Workers, at: int | None, *, seekers: Path, ads: Path, history: Path | None, out: Path
) -> tuple[int, int]:
    """Returns how many seekers there were, and how many got at least one ad."""
    require_writable(out)
    total, ad_frame = check_table(seekers, SEEKERS), read_table(ads, ADS)
    events = past_events(read_dataset(history), at) if history else None
    pieces = (
        (piece, None if events is None else events.join(_numbered(piece), "seeker_id"))
        for piece in read_pieces(seekers, SEEKERS, _SEEKERS_A_TASK)
    )
    answered = 0
    with (
        workers(ad_frame, pieces) as answers,
        table_writer(out) as write,
        progress_bar("Recommending", total) as advance,
    ):
        for size, matches in answers:
            write(matches)
            advance(size)
            answered += matches["seeker_id"].n_unique()
    return total, answered


def on_ray(request: Request, address: str | None, out: Path) -> Workers:
    """The workers share shards that are written beside `out`."""

    @contextmanager
    def workers(ads: pl.DataFrame, pieces: Iterable[Piece]) -> Iterator[Answers]:
        model = Model.open(request.model)
        with scratch_beside(out) as shards, ray_session(address):
            build_shards(model, ads, Origin(stamp=""), shards, only_for=request.method)
            yield map_tasks(partial(recommend_piece, request, shards), pieces)

    return workers


def past_events(history: Dataset, at: int | None) -> pl.DataFrame:
    """Each pair with its ad's columns; given a day, only the pairs up to it."""
    pairs = distinct_pairs(history.interactions)
    if at is not None:
        pairs = pairs.filter(pl.col("date").is_null() | (pl.col("date") <= day_from_number(at)))
    return pairs.join(history.ads, "ad_id", maintain_order="left")


def recommend_piece(request: Request, shards: Path, piece: Piece) -> tuple[int, pl.DataFrame]:
    return answer(request, _opened(request, shards), piece)


def answer(request: Request, recommender: Recommender, piece: Piece) -> tuple[int, pl.DataFrame]:
    seekers, events = piece
    encoder, engine, ranker = recommender
    past = None if events is None else PastAds.of_events(events)
    size = len(seekers)
    queries = encoder.queries(
        Table.from_frame(seekers), [Rules()] * size, [request.at] * size, past
    )
    matches = engine.recommend(queries, ranker, request.top)
    lengths = [len(each.scores) for each in matches]
    ad_ids = np.concatenate([each.ad_ids for each in matches]).tolist()
    return size, pl.DataFrame(
        {
            "seeker_id": seekers["seeker_id"].gather(np.repeat(np.arange(size), lengths)),
            "ad_id": pl.Series(ad_ids, dtype=pl.Binary).cast(pl.String),
            "rank": np.concatenate([np.arange(1, length + 1) for length in lengths]),
            "score": np.concatenate([each.scores for each in matches]),
        }
    )


def _numbered(seekers: pl.DataFrame) -> pl.DataFrame:
    return seekers.select("seeker_id").with_row_index("owner")


@lru_cache(maxsize=1)
def _opened(request: Request, shards: Path) -> Recommender:
    """Once a worker process. The workers of a machine share the mapped shards."""
    model = Model.open(request.model)
    runtime = EmbeddedRuntime(model)
    engine = Engine(open_shards(shards, model, request.method), model.card.radius_km)
    ranker = open_ranker(request.ranker, model, runtime)
    return Recommender(Encoder.of(model, runtime), engine, ranker)
