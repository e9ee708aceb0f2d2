"""The lists to audit, as `seeker_id`, `ad_id` and `rank`: a model's, or any system's in a file."""

from dataclasses import replace

import polars as pl
from threadpoolctl import threadpool_limits

from muse_jobs.cli.progress import progress_bar
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.io.tables.events import interests, past_events
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.io.tables.reading import read_with_source
from muse_jobs.model.folder import Model
from muse_jobs.ranking.rankers import ranker_name
from muse_jobs.recommender import Recommender
from muse_jobs.schema.columns import INTERACTIONS, Column, Kind, Schema
from muse_training.batch.workers import match_table
from muse_training.datasets.splits import PAIR, stable_hashes
from muse_training.datasets.training_set import on_open_days, with_assumed_closing
from muse_training.evaluation.systems import ranker_family
from muse_training.evaluation.windows import in_windows

_RANK = Column("rank", Kind.NUMBER, needs_header=True, low=1, high=1_000_000)
_RECOMMENDATIONS = Schema("recommendations", (*INTERACTIONS.columns[:2], _RANK))
_SEEKERS_PER_CHUNK = 2_048


def recommendations_of(
    model: Model, dataset: Dataset, *, top: int = 1, ranker: str | None = None
) -> pl.DataFrame:
    """What the server would have answered each seeker on their day; see `days_asked`."""
    ads = with_assumed_closing(dataset.ads, model.card.settings["data"]["open_days"])
    seekers = days_asked(replace(dataset, ads=ads)).sort("date", "seeker_id")
    # Without dates to order them, every event counts as history but those that led to a hire.
    earlier = (pl.col("date") < pl.col("asked")).fill_null(pl.col("hired").is_null())
    hires = dataset.interactions.filter(kind="hire").select(*PAIR, hired=True).unique()
    pairs, lists = past_events(dataset.interactions).join(hires, PAIR, how="left"), []
    past_ads = dataset.ads.join(pairs, "ad_id", how="semi")
    family = ranker_family(model, [name := ranker_name(model, name=ranker)])
    with progress_bar("Recommending", len(seekers)) as advance, threadpool_limits(1, "blas"):
        for window, shards in in_windows(seekers, ads, family.encoder, family.radius_km):
            recommender = Recommender(family.encoder, shards, family.rankers[name])
            for chunk in window.iter_slices(_SEEKERS_PER_CHUNK):
                owners = chunk.select("seeker_id", asked="date").with_row_index("owner")
                events = pairs.join(owners, "seeker_id").filter(earlier).join(past_ads, "ad_id")
                days = chunk["date"].to_physical().to_list()
                matches = recommender.recommend(chunk, events, days, top)
                lists.append(match_table(chunk["seeker_id"], matches).drop("score"))
                advance(len(chunk))
    return pl.concat(lists)


def days_asked(dataset: Dataset) -> pl.DataFrame:
    """The seekers with a `date`: of the search that led to their first hire, or else of their last.

    That is the day when they first clicked or applied, so the ad is still open and is not yet in
    their history. A seeker with no pair gets the day of one picked by their id.
    """
    date, events = pl.col("date"), on_open_days(interests(dataset.interactions), dataset.ads)
    day = pl.coalesce(date.filter("hired").min(), date.filter("applied").max(), date.max())
    own = events.group_by("seeker_id").agg(date=day)
    seekers = dataset.seekers.join(own, "seeker_id", how="left", maintain_order="left")
    if events.is_empty():
        return seekers
    picks = stable_hashes(seekers["seeker_id"], "day") % len(events)
    return seekers.with_columns(date.fill_null(events["date"].sort().gather(picks)))


def read_recommendations(table: TableSource, dataset: Dataset) -> pl.DataFrame:
    lists, source = read_with_source(table, _RECOMMENDATIONS)
    ranks = lists["rank"]
    source.refuse(ranks.is_null() | (ranks % 1 != 0), ranks, "must be a whole number")
    for key, side in zip(PAIR, (dataset.seekers, dataset.ads), strict=True):
        source.refuse(~lists[key].is_in(side[key].implode()), lists[key], "is not in the dataset")
    for column in ("rank", "ad_id"):
        repeated = ~lists.select(pl.struct("seeker_id", column).is_first_distinct()).to_series()
        source.refuse(repeated, lists[column], "is there twice for this seeker")
    return lists.with_columns(pl.col("rank").cast(pl.Int64))
