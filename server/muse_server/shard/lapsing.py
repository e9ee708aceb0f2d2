"""Giving a closing day to the ads that have none, so that the usual filter expires them too."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from muse_jobs.index.labels import Labels
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Mask
from muse_server.catalogue.database import MICROSECONDS_PER_DAY


@dataclass(frozen=True)
class LastWrites:
    """For some ads in order of id: the day of the last write, and the source that lists each."""

    ad_ids: Array
    sources: Array
    days: Floats

    @classmethod
    def of(cls, chunks: Iterable[Sequence[tuple[str, str | None, int]]]) -> Self:
        """From rows of an id, a source and a time."""
        parts = [(np.empty(0, "S1"), np.empty(0, "S1"), np.empty(0, np.int64))] + [
            (
                np.array([ad_id.encode() for ad_id, _, _ in rows], np.bytes_),
                np.array([(source or "").encode() for _, source, _ in rows], np.bytes_),
                np.array([time for _, _, time in rows], np.int64),
            )
            for rows in chunks
        ]
        ad_ids, sources, times = map(np.concatenate, zip(*parts, strict=True))
        order = ad_ids.argsort()
        return cls(ad_ids[order], sources[order], day_number_of(times[order]).astype(np.float32))


def day_number_of(microseconds: Array | int) -> Array:
    return np.floor_divide(microseconds, MICROSECONDS_PER_DAY)


def undated(segment: Segment) -> Mask:
    return np.isnan(segment.filter_columns.closes)


def with_last_days(segment: Segment, writes: LastWrites, built: int, open_days: int) -> Segment:
    """Closes undated ads `open_days` after their last write, or else after the time `built`."""
    rows = np.flatnonzero(undated(segment))
    days = np.full(len(rows), day_number_of(built), np.float32)
    sources = np.zeros(len(segment), writes.sources.dtype)
    if len(writes.ad_ids):
        ad_ids = segment.ad_ids(rows)
        places = writes.ad_ids.searchsorted(ad_ids).clip(max=len(writes.ad_ids) - 1)
        found = writes.ad_ids[places] == ad_ids
        days[found] = writes.days[places[found]]
        sources[rows[found]] = writes.sources[places[found]]
    closes = segment.filter_columns.closes.copy()
    closes[rows] = np.fmax(days, segment.filter_columns.opens[rows]) + open_days
    return replace(_closing(segment, closes), sources=Labels.of_texts(sources))


def renewed(segment: Segment, last_days: Mapping[str, int]) -> Segment:
    """Keeps each source's undated ads open until at least that source's last day."""
    if segment.sources is None:
        return segment
    names, closes = segment.sources.values.tolist(), segment.filter_columns.closes
    days = np.array([last_days.get(name.decode(), np.nan) for name in names], np.float32)
    least = days[segment.sources.codes]
    return _closing(segment, np.fmax(closes, least)) if (least > closes).any() else segment


def renewable(segment: Segment) -> Mask:
    """The ads that a sync can reopen without writing them, which compaction must keep."""
    if segment.sources is None:
        return np.zeros(len(segment), np.bool_)
    return (segment.sources.values != b"")[segment.sources.codes]


def _closing(segment: Segment, closes: Floats) -> Segment:
    return replace(segment, filter_columns=replace(segment.filter_columns, closes=closes))
