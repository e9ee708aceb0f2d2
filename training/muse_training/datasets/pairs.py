"""Seekers paired with the ads that they clicked, applied to or were hired for."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from muse_jobs.features.history import MAX_PAST_ADS, Histories
from muse_jobs.numeric.arrays import Array, Doubles, Integers, Mask
from muse_jobs.schema.columns import PastKind

_DAYS_PER_PERSON = 2**23
"""More than the days between any two dates, so that a person and a day make one number."""


class Grade(IntEnum):
    """How far a pair went. Each grade counts as the lower ones too."""

    CLICK = 0
    APPLICATION = 1
    HIRE = 2


@dataclass(frozen=True)
class Pairs:
    """Parallel arrays. Seekers and ads are row numbers."""

    seekers: Integers
    ads: Integers
    days: Doubles
    """NaN throughout, if the data has no dates."""
    grades: Array

    def __len__(self) -> int:
        return len(self.seekers)

    def __getitem__(self, rows: Integers | Mask | slice) -> "Pairs":
        return Pairs(self.seekers[rows], self.ads[rows], self.days[rows], self.grades[rows])

    @property
    def hired(self) -> Mask:
        return self.grades == Grade.HIRE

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


def day_numbers(dates: pl.Series) -> Doubles:
    return dates.to_physical().cast(pl.Float64).to_numpy()


def histories_before(pairs: Pairs, people: Integers, applied_on: Doubles, ads: int) -> Histories:
    """What each pair's seeker had done on earlier days; with no dates, some of their other pairs.

    A pair is never in its own history, and it is only a click until the day it was `applied_on`.
    `people` numbers each pair's seeker, whatever the version of their profile.
    """
    applied = pairs.grades >= Grade.APPLICATION
    if pairs.dated:
        applications = _latest(people, pairs.days, np.where(applied, applied_on, np.nan))
        clicked_on = np.where(pairs.days == applied_on, np.nan, pairs.days)
        owners, events = _latest(people, pairs.days, clicked_on)
        only_clicked = ~(applied_on[events] < pairs.days[owners])
        clicks = owners[only_clicked], events[only_clicked]
    else:
        applications, clicks = _others(people, applied), _others(people, ~applied)
    owners, events = (np.concatenate(each) for each in zip(applications, clicks, strict=True))
    is_click = np.arange(len(events)) >= len(applications[0])
    days = np.where(is_click, pairs.days[events], applied_on[events])
    kinds = np.where(is_click, np.int8(PastKind.CLICK), np.int8(PastKind.APPLICATION))
    return Histories.of_events(owners, pairs.ads[events], days, kinds, (len(pairs), ads))


def _latest(people: Integers, days: Doubles, event_days: Doubles) -> tuple[Integers, Integers]:
    """Each pair, beside the same person's latest events before its day. NaN is no event."""
    starts = (people - 0.5) * _DAYS_PER_PERSON
    keys = people * _DAYS_PER_PERSON + event_days
    order = np.argsort(keys, kind="stable")
    first, end = keys[order].searchsorted([starts, people * _DAYS_PER_PERSON + days])
    owners, steps = _spread(np.minimum(end - first, MAX_PAST_ADS))
    return owners, order[end[owners] - steps]


def _others(people: Integers, chosen: Mask) -> tuple[Integers, Integers]:
    """Each pair, beside the `chosen` pairs of its person that precede it, counted in a circle."""
    rows = np.flatnonzero(chosen)
    first = people[rows].searchsorted(people)
    sizes = people[rows].searchsorted(people, side="right") - first
    owners, steps = _spread(np.minimum(sizes - chosen, MAX_PAST_ADS))
    return owners, rows[
        first[owners] + (rows.searchsorted(owners) - first[owners] - steps) % sizes[owners]
    ]


def _spread(lengths: Integers) -> tuple[Integers, Integers]:
    """Each row's number as often as its length, and beside it the numbers from 1 to that length."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
