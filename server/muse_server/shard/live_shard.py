"""A shard that takes writes: immutable segments with tombstones. A write gives a new shard."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import Segment, merged
from muse_jobs.numeric.arrays import Integers
from muse_server.shard.lapsing import renewable, renewed

_CHANGED_SHARE = 0.1


@dataclass(frozen=True)
class LiveShard:
    radius_km: float | None
    sealed: Searcher | None
    """The snapshot, or the result of the last compaction."""
    recent: Searcher | None = None
    """The ads written since, which are scanned."""

    @cached_property
    def view(self) -> tuple[Searcher, ...]:
        return tuple(part for part in (self.sealed, self.recent) if part)

    @cached_property
    def ads(self) -> int:
        return sum(
            len(each.segment) if each.alive is None else int(each.alive.sum()) for each in self.view
        )

    def applying(self, touched: Collection[str] | None, written: Sequence[Segment]) -> "LiveShard":
        """Drops the `touched` ids, or with `None` every ad, and adds the `written` ads."""
        sealed, recent = (_without(part, touched) for part in (self.sealed, self.recent))
        if written:
            kept = [(recent.segment, _live_rows(recent))] if recent else []
            added = [(segment, np.arange(len(segment))) for segment in written]
            recent = Searcher(merged(kept + added), self.radius_km)
        return self._with(sealed, recent)

    def renewed(self, last_days: Mapping[str, int]) -> "LiveShard":
        """Keeps each source's undated ads open until that source's last day."""
        return self.revised(lambda segment: renewed(segment, last_days))

    def revised(self, change: Callable[[Segment], Segment]) -> "LiveShard":
        """`change` must keep every ad in its row."""

        def revise(part: Searcher | None) -> Searcher | None:
            if part is None or (segment := change(part.segment)) is part.segment:
                return part
            return replace(part, segment=segment)

        return self._with(revise(self.sealed), revise(self.recent))

    def needs_compaction(self, least_changes: int, today: int | None) -> bool:
        size = len(self.sealed.segment) if self.sealed else 0
        changed = size - len(_live_rows(self.sealed, today)) if self.sealed else 0
        changed += len(self.recent.segment) if self.recent else 0
        return changed >= max(least_changes, _CHANGED_SHARE * size)

    def compacted(self, today: int | None) -> Segment | None:
        """One segment of the live ads, if there are any."""
        kept = [(part.segment, rows) for part in self.view if len(rows := _live_rows(part, today))]
        return merged(kept) if kept else None

    def _with(self, sealed: Searcher | None, recent: Searcher | None) -> "LiveShard":
        if sealed is self.sealed and recent is self.recent:
            return self
        return LiveShard(self.radius_km, sealed, recent)


def _live_rows(part: Searcher, today: int | None = None) -> Integers:
    """With `today`, leaves out expired ads. They get a day's grace, as gateways' clocks differ."""
    live = np.ones(len(part.segment), np.bool_) if part.alive is None else part.alive
    if today is not None:
        expired = part.segment.filter_columns.closes < today - 1
        live = live & (~expired | renewable(part.segment))
    return np.flatnonzero(live)


def _without(part: Searcher | None, ad_ids: Collection[str] | None) -> Searcher | None:
    if part is None or ad_ids is None:
        return None
    if not len(gone := part.segment.filter_columns.ids.rows_of(ad_ids)):
        return part
    alive = np.ones(len(part.segment), np.bool_) if part.alive is None else part.alive.copy()
    alive[gone] = False
    return replace(part, alive=alive) if alive.any() else None
