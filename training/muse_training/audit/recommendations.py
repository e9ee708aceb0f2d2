"""The lists to audit, as `seeker_id`, `ad_id` and `rank`: a model's, or any system's in a file."""

from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from muse_jobs.model.folder import Model
from muse_jobs.progress import progress_bar
from muse_jobs.ranking.encoder import Encoder, PastAds
from muse_jobs.ranking.engine import Engine
from muse_jobs.ranking.rankers import open_ranker
from muse_jobs.runtimes.embedded import EmbeddedRuntime
from muse_jobs.search.layout import DEFAULT_SHARD
from muse_jobs.search.query import Rules
from muse_jobs.search.routing import Coverage
from muse_jobs.search.shard import Shard
from muse_jobs.tables.columns import INTERACTIONS, Column, Kind, Schema
from muse_jobs.tables.dataset import Dataset, distinct_pairs
from muse_jobs.tables.reading import read_with_source
from muse_jobs.tables.table import Table
from muse_training.data.market import with_assumed_closing
from muse_training.data.splits import PAIR, stable_hashes

_RANK = Column("rank", Kind.NUMBER, needs_header=True, low=1, high=1_000_000)
_RECOMMENDATIONS = Schema("recommendations", (*INTERACTIONS.columns[:2], _RANK))
_SEEKERS_A_PIECE = 2_048


def recommendations_of(
    model: Model, dataset: Dataset, *, top: int = 1, ranker: str | None = None
) -> pl.DataFrame:
    """What the server would have answered each seeker on their day; see `days_asked`."""
    runtime = EmbeddedRuntime(model)
    encoder, radius_km = Encoder.of(model, runtime), model.card.radius_km
    opened = open_ranker(ranker or model.card.default_ranker, model, runtime)
    open_days = model.card.settings["data"]["open_days"]
    ads = Table.from_frame(with_assumed_closing(dataset.ads, open_days))
    seekers = days_asked(dataset).sort("date", "seeker_id")
    # Without dates to order them, applications count as history and hires do not.
    earlier = (pl.col("date") < pl.col("asked")).fill_null(~pl.col("hired"))
    pairs, lists = distinct_pairs(dataset.interactions), []
    with progress_bar("Recommending", len(seekers)) as advance, threadpool_limits(1, "blas"):
        shard = Shard(encoder.index(ads), radius_km)
        engine = Engine([(Coverage.of(DEFAULT_SHARD, ads), shard)], radius_km)
        for piece in seekers.iter_slices(_SEEKERS_A_PIECE):
            owners = piece.select("seeker_id", asked="date").with_row_index("owner")
            events = pairs.join(owners, "seeker_id").filter(earlier).join(dataset.ads, "ad_id")
            queries = encoder.queries(
                Table.from_frame(piece),
                [Rules()] * len(piece),
                piece["date"].to_physical().to_list(),
                PastAds.of_events(events),
            )
            lists += [matches.ad_ids for matches in engine.recommend(queries, opened, top)]
            advance(len(piece))
    owner_rows = np.repeat(np.arange(len(lists)), [len(ad_ids) for ad_ids in lists])
    return pl.DataFrame(
        {
            "seeker_id": seekers["seeker_id"].gather(owner_rows),
            "ad_id": pl.Series(np.concatenate(lists).tolist(), dtype=pl.Binary).cast(pl.String),
        }
    ).with_columns(rank=pl.int_range(1, pl.len() + 1).over("seeker_id"))


def days_asked(dataset: Dataset) -> pl.DataFrame:
    """The seekers with a `date`: of their first hire, or else of their last application.

    So a recommendation and a hire are drawn from the same open ads. A seeker with neither gets the
    day of an interaction picked by their id.
    """
    date, events = pl.col("date"), dataset.interactions
    own = events.group_by("seeker_id").agg(
        date=pl.coalesce(date.filter(pl.col("kind") == "hire").min(), date.max())
    )
    seekers = dataset.seekers.join(own, "seeker_id", how="left", maintain_order="left")
    if events.is_empty():
        return seekers
    picks = stable_hashes(seekers["seeker_id"], "day") % len(events)
    return seekers.with_columns(date.fill_null(events["date"].sort().gather(picks)))


def read_recommendations(path: Path, dataset: Dataset) -> pl.DataFrame:
    lists, source = read_with_source(path, _RECOMMENDATIONS)
    ranks = lists["rank"]
    source.refuse(ranks.is_null() | (ranks % 1 != 0), ranks, "must be a whole number")
    for key, table in zip(PAIR, (dataset.seekers, dataset.ads), strict=True):
        source.refuse(~lists[key].is_in(table[key].implode()), lists[key], "is not in the dataset")
    for column in ("rank", "ad_id"):
        repeated = ~lists.select(pl.struct("seeker_id", column).is_first_distinct()).to_series()
        source.refuse(repeated, lists[column], "is there twice for this seeker")
    return lists.with_columns(pl.col("rank").cast(pl.Int64))
