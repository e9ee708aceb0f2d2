"""A shard that takes writes: immutable segments and their tombstones, behind one swapped view."""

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

    def __init__(self, model: Model, search_options: SearchOptions, snapshot: Searcher) -> None:
        self._model, self._search_options = model, search_options
        self._lock = threading.Lock()
        self._sealed = [snapshot]
        self._recent: list[Searcher] = []
        """At most one: the ads written since the last compaction began, which are scanned."""
        self._gone_meanwhile: list[str] | None = None
        """While a compaction runs, the ids that its result must not bring back."""
        self._resets = 0
        self._last_days: Mapping[str, int] = {}
        self.view: tuple[Searcher, ...] = (snapshot,)

    @property
    def ads(self) -> int:
        return sum(len(_living(part)) for part in self.view)

    def apply(self, touched: Collection[str] | None, written: Sequence[Segment]) -> None:
        """Drops the `touched` ids, or with `None` every ad, and adds the `written` ads."""
        with self._lock:
            if touched is None:
                self._sealed, self._recent, self._resets = [], [], self._resets + 1
            else:
                self._sealed = _without(self._sealed, touched)
                self._recent = _without(self._recent, touched)
                if self._gone_meanwhile is not None:
                    self._gone_meanwhile += touched
            if written:
                kept = [(part.segment, _living(part)) for part in self._recent]
                added = [(segment, np.arange(len(segment))) for segment in written]
                self._recent = [self._searcher(renewed(merged(kept + added), self._last_days))]
            self.view = (*self._sealed, *self._recent)

    def renew(self, last_days: Mapping[str, int]) -> None:
        """The ads with no closing day that each source lists stay open until its day."""
        if last_days != self._last_days:
            self._last_days = last_days
            self.revise(lambda segment: renewed(segment, last_days))

    def revise(self, change: Callable[[Segment], Segment]) -> None:
        """`change` keeps every ad in its row."""
        with self._lock:
            self._sealed, self._recent = (
                [replace(part, segment=change(part.segment)) for part in parts]
                for parts in (self._sealed, self._recent)
            )
            self.view = (*self._sealed, *self._recent)

    def needs_compaction(self, today: int | None) -> bool:
        with self._lock:
            sealed, recent = self._sealed, self._recent
        changed = sum(len(part.segment) - len(_living(part, today)) for part in sealed)
        changed += sum(len(part.segment) for part in recent)
        size = sum(len(part.segment) for part in sealed)
        return changed >= max(self._search_options.compact_after, _CHANGED_SHARE * size)

    def compact(self, today: int | None) -> None:
        """Swaps in one segment of the live ads, with an HNSW index if it needs one."""
        with self._lock:
            self._sealed, self._recent = list(self.view), []
            parts, resets, self._gone_meanwhile = self._sealed, self._resets, []
        compacted = None
        try:
            kept = [(part.segment, rows) for part in parts if len(rows := _living(part, today))]
            segments = [memory_mapped(merged(kept))] if kept else []
            compacted = [self._searcher(each).with_hnsw(self._model.probes) for each in segments]
        finally:
            with self._lock:
                if compacted is not None and resets == self._resets:
                    self._sealed = [
                        replace(part, segment=renewed(part.segment, self._last_days))
                        for part in _without(compacted, self._gone_meanwhile)
                    ]
                    self.view = (*self._sealed, *self._recent)
                self._gone_meanwhile = None

    def _searcher(self, segment: Segment) -> Searcher:
        return Searcher(segment, self._model.card.radius_km, self._search_options.search)


def _living(part: Searcher, today: int | None = None) -> Integers:
    """Given a day, less the ads that closed before the day before: gateways' clocks may differ."""
    living = np.ones(len(part.segment), np.bool_) if part.alive is None else part.alive
    if today is not None:
        living = living & (
            ~(part.segment.filter_columns.closes < today - 1) | renewable(part.segment)
        )
    return np.flatnonzero(living)


def _without(parts: Sequence[Searcher], ad_ids: Collection[str]) -> list[Searcher]:
    kept = []
    for part in parts:
        gone = part.segment.filter_columns.ids.among(ad_ids)
        if gone.any():
            part = replace(part, alive=~gone if part.alive is None else part.alive & ~gone)
        if part.alive is None or part.alive.any():
            kept.append(part)
    return kept
