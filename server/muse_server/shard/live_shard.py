"""A shard that takes writes: immutable segments with tombstones, swapped as one view."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import Segment, merged
from muse_jobs.index.snapshot import memory_mapped
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Integers
from muse_server.options import SearchOptions
from muse_server.shard.lapsing import renewable, renewed

_CHANGED_SHARE = 0.1


class LiveShard:
    """One thread may `apply` while another `compact`s, and any number read `view`."""

    def __init__(self, model: Model, options: SearchOptions, snapshot: Searcher) -> None:
        self._model, self._options = model, options
        self._lock = threading.Lock()
        self._sealed = [snapshot]
        self._recent: list[Searcher] = []
        """At most one: the ads written since the last compaction began, which are scanned."""
        self._dropped_meanwhile: list[str] | None = None
        """While a compaction runs, the ids that its result must not bring back."""
        self._resets = 0
        self._last_days: Mapping[str, int] = {}
        self.view: tuple[Searcher, ...] = (snapshot,)

    @property
    def ads(self) -> int:
        return sum(len(_live_rows(part)) for part in self.view)

    def apply(self, touched: Collection[str] | None, written: Sequence[Segment]) -> None:
        """Drops the `touched` ids, or with `None` every ad, and adds the `written` ads."""
        with self._lock:
            if touched is None:
                self._sealed, self._recent, self._resets = [], [], self._resets + 1
            else:
                self._sealed = _without(self._sealed, touched)
                self._recent = _without(self._recent, touched)
                if self._dropped_meanwhile is not None:
                    self._dropped_meanwhile += touched
            if written:
                kept = [(part.segment, _live_rows(part)) for part in self._recent]
                added = [(segment, np.arange(len(segment))) for segment in written]
                self._recent = [self._searcher(renewed(merged(kept + added), self._last_days))]
            self.view = (*self._sealed, *self._recent)

    def renew(self, last_days: Mapping[str, int]) -> None:
        """Keeps each source's undated ads open until that source's last day."""
        if last_days != self._last_days:
            self._last_days = last_days
            self.revise(lambda segment: renewed(segment, last_days))

    def revise(self, change: Callable[[Segment], Segment]) -> None:
        """Applies `change`, which must keep every ad in its row, to every segment."""
        with self._lock:
            self._sealed, self._recent = (
                [replace(part, segment=change(part.segment)) for part in parts]
                for parts in (self._sealed, self._recent)
            )
            self.view = (*self._sealed, *self._recent)

    def needs_compaction(self, today: int | None) -> bool:
        with self._lock:
            sealed, recent = self._sealed, self._recent
        changed = sum(len(part.segment) - len(_live_rows(part, today)) for part in sealed)
        changed += sum(len(part.segment) for part in recent)
        size = sum(len(part.segment) for part in sealed)
        return changed >= max(self._options.compact_after, _CHANGED_SHARE * size)

    def compact(self, today: int | None) -> None:
        """Swaps in one segment of the live ads, with an HNSW index if it needs one."""
        with self._lock:
            self._sealed, self._recent = list(self.view), []
            parts, resets, self._dropped_meanwhile = self._sealed, self._resets, []
        compacted = None
        try:
            kept = [(part.segment, rows) for part in parts if len(rows := _live_rows(part, today))]
            segments = [memory_mapped(merged(kept))] if kept else []
            compacted = [
                self._searcher(each).with_hnsw(self._model.calibration_queries) for each in segments
            ]
        finally:
            with self._lock:
                if compacted is not None and resets == self._resets:
                    self._sealed = [
                        replace(part, segment=renewed(part.segment, self._last_days))
                        for part in _without(compacted, self._dropped_meanwhile)
                    ]
                    self.view = (*self._sealed, *self._recent)
                self._dropped_meanwhile = None

    def _searcher(self, segment: Segment) -> Searcher:
        return Searcher(segment, self._model.card.radius_km, self._options.search)


def _live_rows(part: Searcher, today: int | None = None) -> Integers:
    """With `today`, leaves out expired ads. They get a day's grace, as gateways' clocks differ."""
    live = np.ones(len(part.segment), np.bool_) if part.alive is None else part.alive
    if today is not None:
        expired = part.segment.filter_columns.closes < today - 1
        live = live & (~expired | renewable(part.segment))
    return np.flatnonzero(live)


def _without(parts: Sequence[Searcher], ad_ids: Collection[str]) -> list[Searcher]:
    kept = []
    for part in parts:
        gone = part.segment.filter_columns.ids.among(ad_ids)
        if gone.any():
            part = replace(part, alive=~gone if part.alive is None else part.alive & ~gone)
        if part.alive is None or part.alive.any():
            kept.append(part)
    return kept
