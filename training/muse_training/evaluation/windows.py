"""Indexing ads for queries that span months, with only those of some days in memory at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import or_

import numpy as np
import polars as pl

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.filters import is_open
from muse_jobs.index.partitioning import DEFAULT_SHARD
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import Segment, merged
from muse_jobs.numeric.arrays import Doubles, Integers
from muse_jobs.ranking.backend import LocalShards
from muse_training.datasets.chunks import ROWS_PER_CHUNK, Chunk
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.pairs import day_numbers

_NEW_ADS_PER_WINDOW = 200_000


def in_windows(
    queries: pl.DataFrame, ads: pl.DataFrame, encoder: Encoder, radius_km: float | None
) -> Iterator[tuple[pl.DataFrame, LocalShards]]:
    """Slices of `queries`, which are in order of `date`, each with a shard that answers it exactly.

    Each ad is embedded once, and is kept until it closes. The shard cannot search by keywords.
    """
    encoder = replace(encoder, mean_lengths=None)
    days, opens, closes = _days(queries, "date"), _days(ads, "opens"), _days(ads, "closes")
    waiting = np.ones(len(ads), np.bool_)
    parts: list[tuple[Segment, Integers]] = []
    coverages: list[Coverage] = []
    for start, stop in pairwise(_edges(days, opens)):
        first, last = days[start:stop].min(), days[start:stop].max()
        parts = [(segment, _open_rows(segment, first, last)) for segment, _ in parts]
        new = np.flatnonzero(waiting & is_open(opens, closes, first, last))
        waiting[new] = False
        for row in range(0, len(new), ROWS_PER_CHUNK):
            table = encoder.located(Chunk(ads, pl.Series(new[row : row + ROWS_PER_CHUNK])).table())
            coverages = [reduce(or_, coverages, Coverage.of(DEFAULT_SHARD, table))]
            parts.append((encoder.index(table), np.arange(table.size)))
        if len(parts) > 1:
            trim_heap()
            parts = [(whole := merged(parts), np.arange(len(whole)))]
            trim_heap()
        searchers = [Searcher(segment, radius_km) for segment, _ in parts]
        yield queries[start:stop], LocalShards([*zip(coverages, searchers, strict=True)], radius_km)


def _days(frame: pl.DataFrame, column: str) -> Doubles:
    """NaN where unknown, which sets no bound on the ads."""
    if column not in frame.columns:
        return np.full(len(frame), np.nan)
    return day_numbers(frame[column])


def _edges(days: Doubles, opens: Doubles) -> list[int]:
    """The rows at which windows start, and the end of the last."""
    opened = np.sort(opens).searchsorted(days, side="right")
    windows = (opened - opened[:1]) // _NEW_ADS_PER_WINDOW
    return [*np.flatnonzero(np.diff(windows, prepend=-1)).tolist(), len(days)]


def _open_rows(segment: Segment, first: float, last: float) -> Integers:
    columns = segment.filter_columns
    return np.flatnonzero(is_open(columns.opens, columns.closes, first, last))
