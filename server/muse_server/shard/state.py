"""A server's shards of one release, as they stood at one offset of the catalogue's log."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from muse_jobs.features.inferred_skills import Skills
from muse_jobs.index.embedded_ads import EmbeddedAd
from muse_jobs.index.labels import encoded
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.routing import Coverage
from muse_jobs.index.searcher import Searcher
from muse_server.shard.live_shard import LiveShard


@dataclass(frozen=True)
class State:
    shards: Mapping[str, LiveShard]
    coverages: Mapping[str, Coverage]
    """Of every shard, held or not. Writes only extend these, and the next release starts afresh."""
    log_offset: LogOffset
    unread: tuple[str, ...] = ()
    """The ids of ads that are served without the skills of their texts, so far."""
    expired_before: int = -sys.maxsize
    """Compaction may have dropped the ads that closed before this day."""
    last_days: Mapping[str, int] = field(default_factory=dict)
    """By source, the day until which its undated ads have been renewed."""

    @property
    def parts(self) -> list[Searcher]:
        """The segments of every shard."""
        return [part for shard in self.shards.values() for part in shard.view]

    def warm(self) -> Self:
        """Builds the tables that a search reads, so that no request has to."""
        for part in self.parts:
            columns = part.segment.filter_columns
            _ = part.segment.quantised.for_kernels, columns.for_kernels, columns.ids.rows_of([""])
        return self

    def inferred_skills(self, digests: Collection[int]) -> dict[int, Skills]:
        """Of the texts that its segments hold, even for an ad that has closed or changed since."""
        found: dict[int, Skills] = {}
        for part in self.parts:
            if part.segment.inferred_skills:
                found |= part.segment.inferred_skills.get(digests)
        return found

    def embedded_ads(self, positions: Mapping[str, int]) -> dict[str, EmbeddedAd]:
        """Those ads that it holds as they were written, at the given position of the log."""
        reached, found = self.log_offset.position, dict[str, EmbeddedAd]()
        wanted = {ad_id for ad_id, position in positions.items() if position <= reached}
        texts = encoded(wanted.difference(self.unread))
        for part in self.parts:
            if not len(rows := part.segment.filter_columns.ids.rows_of(texts)):
                continue
            rows = rows if part.alive is None else rows[part.alive[rows]]
            ad_ids = map(bytes.decode, part.segment.ad_ids(rows).tolist())
            found.update(zip(ad_ids, EmbeddedAd.each_of(part.segment, rows), strict=True))
        return found
