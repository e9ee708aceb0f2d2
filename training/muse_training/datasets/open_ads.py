"""The ads that are open on the day of a batch job."""

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.filters import is_open
from muse_jobs.schema.columns import day_from_number
from muse_jobs.schema.table import Table


def open_on(at: int | None, ads: pl.DataFrame) -> pl.DataFrame:
    if at is None:
        return ads
    dates = Table.from_frame(ads.select(pl.col("^(ad_id|opens|closes)$")))
    return ads.filter(is_open(dates.numbers("opens"), dates.numbers("closes"), at, at))


def unexpired(at: int | None, ads: pl.DataFrame) -> pl.DataFrame:
    """The ads that are open on that day or will be. Refuses a day on which none is open."""
    if at is None:
        return ads
    day = day_from_number(at)
    if open_on(at, ads).is_empty():
        raise InvalidInputError(
            f"no ad is open on {day}; give another day with --at, or --at any to ignore dates"
        )
    return ads.filter((ads["closes"] >= day).fill_null(True)) if "closes" in ads else ads
