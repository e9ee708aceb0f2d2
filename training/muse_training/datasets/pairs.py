"""Seekers paired with the ads that they applied to or were hired for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from muse_jobs.features.history import MAX_PAST_ADS, Histories
from muse_jobs.numeric.arrays import Doubles, Integers, Mask
from muse_jobs.schema.columns import PastKind


@dataclass(frozen=True)
class Pairs:
    """Parallel arrays. Seekers and ads are row numbers."""

    seekers: Integers
    ads: Integers
    days: Doubles
    """NaN throughout, if the data has no dates."""
    hired: Mask

    @classmethod
    def of(cls, pairs: pl.DataFrame, seekers: pl.DataFrame, ads: pl.DataFrame) -> Self:
        """From `distinct_pairs`, whose order (by seeker, then date) is kept."""
        return cls(
            seekers=row_numbers(pairs["seeker_id"], seekers["seeker_id"]),
            ads=row_numbers(pairs["ad_id"], ads["ad_id"]),
            days=pairs["date"].to_physical().cast(pl.Float64).to_numpy(),
            hired=pairs["hired"].to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.seekers)

    def __getitem__(self, rows: Integers | Mask | slice) -> "Pairs":
        return Pairs(self.seekers[rows], self.ads[rows], self.days[rows], self.hired[rows])

    @property
    def dated(self) -> bool:
        return not np.isnan(self.days).any()

    @property
    def query_days(self) -> list[int | None]:
        return [None if np.isnan(day) else int(day) for day in self.days]

    def matrix(self, seekers: int, ads: int) -> csr_array:
        return csr_array((np.ones(len(self), np.bool_), (self.seekers, self.ads)), (seekers, ads))


def row_numbers(ids: pl.Series, table_ids: pl.Series) -> Integers:
    rows = pl.int_range(len(table_ids), eager=True)
    return ids.replace_strict(table_ids, rows, return_dtype=pl.Int64).to_numpy().astype(np.int64)


def histories_before(pairs: Pairs, ads: int) -> Histories:
    """What each pair's seeker had done on earlier days; with no dates, some of their other pairs.

    A pair is never in its own history. `pairs` must be grouped by seeker and in order of date.
    """
    numbers = np.arange(len(pairs))
    new_seeker = np.diff(pairs.seekers, prepend=-1) != 0
    first = np.maximum.accumulate(np.where(new_seeker, numbers, 0))
    sizes = np.bincount(first)[first]
    new_day = new_seeker | (np.diff(pairs.days, prepend=np.nan) != 0)
    same_day = np.maximum.accumulate(np.where(new_day, numbers, 0))
    lengths = np.minimum(same_day - first if pairs.dated else sizes - 1, MAX_PAST_ADS)
    owners = np.repeat(numbers, lengths)
    steps_back = np.arange(len(owners)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    events = first[owners] + (same_day[owners] - first[owners] - steps_back) % sizes[owners]
    kinds = np.full(len(events), PastKind.APPLICATION)
    return Histories.of_events(
        owners, pairs.ads[events], pairs.days[events], kinds, (len(pairs), ads)
    )
