"""Seekers and ads as they stood on the day of an event, so that no later edit leaks into it.

An event uses the earlier row with the first `until` on or after its date, or else the current row.
"""

from datetime import date

import polars as pl

from muse_jobs.index.filters import SINCE
from muse_jobs.numeric.arrays import Integers
from muse_training.datasets.pairs import row_numbers

_UNTIL = pl.col("until")


def every_version(current: pl.DataFrame, earlier: pl.DataFrame | None, key: str) -> pl.DataFrame:
    """The current rows, whose `until` is null, and then the earlier ones."""
    if earlier is None:
        return current
    return pl.concat([current, earlier.join(current, key, how="semi")], how="diagonal")


def rows_at(events: pl.DataFrame, versions: pl.DataFrame, key: str) -> Integers:
    """For each event, the row of `versions` that held on its `date`."""
    if "until" not in versions.columns:
        return row_numbers(events[key], versions[key])
    ends = versions.select(key, _UNTIL.fill_null(date.max)).with_row_index("row").sort("until")
    days = events.select(key, until=pl.col("date").fill_null(date.max)).with_row_index("event")
    found = days.sort("until").join_asof(
        ends, on="until", by=key, strategy="forward", check_sortedness=False
    )
    return found.sort("event")["row"].cast(pl.Int64).to_numpy()


def as_they_stood(
    events: pl.DataFrame, current: pl.DataFrame, earlier: pl.DataFrame | None, key: str
) -> pl.DataFrame:
    """The events, each with the columns of its seeker or ad."""
    versions = every_version(current, earlier, key)
    own = versions[rows_at(events, versions, key)].drop(key, "until", strict=False)
    return events.hstack(own)


def ads_over_time(
    ads: pl.DataFrame, earlier: pl.DataFrame | None, pairs: pl.DataFrame
) -> pl.DataFrame:
    """Each ad's oldest version and those that `pairs` use, of which one is open on any day.

    A version that no pair uses may have been written after them all, so it is left out. Only
    eligibility reads `closes`, so every version takes the current one.
    """
    if earlier is None:
        return ads
    if "closes" not in ads.columns:
        ads = ads.with_columns(closes=pl.lit(None, pl.Date))
    earlier = earlier.drop("closes", strict=False).join(ads.select("ad_id", "closes"), "ad_id")
    versions = every_version(ads, earlier, "ad_id")
    end = _UNTIL.fill_null(date.max)
    is_used = pl.int_range(pl.len()).is_in(pl.Series(rows_at(pairs, versions, "ad_id")).implode())
    return (
        versions.filter(is_used | (end == end.min().over("ad_id")))
        .with_columns(until=pl.when(end < end.max().over("ad_id")).then(_UNTIL))
        .with_columns(
            (_UNTIL.shift().over("ad_id", order_by=end) + pl.duration(days=1)).alias(SINCE),
            closes=pl.min_horizontal("closes", "until"),
        )
    )
