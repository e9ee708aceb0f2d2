"""Bringing a server's shards up to date with the catalogue's log."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from muse_jobs.features.inferred_skills import text_digest, texts_to_read
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.partitioning import Partitioning
from muse_jobs.index.routing import Coverage
from muse_jobs.index.segment import Segment
from muse_jobs.places.gazetteer import named_places
from muse_jobs.schema.messages import read_stored_ad
from muse_jobs.schema.table import Table
from muse_server.catalogue.ads import AdStore, Change
from muse_server.shard.lapsing import LastWrites, day_number_of, renewed, undated, with_last_days
from muse_server.shard.skill_budget import SkillBudget
from muse_server.shard.state import State
from muse_server.telemetry.metrics import STAGE_SECONDS

_UNREAD_PER_STEP = 32
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Follower:
    name: str
    """Of the shards, for the log."""
    encoder: Encoder
    partitioning: Partitioning
    built: int
    """When the snapshots' ads were read, in microseconds."""
    open_days: int

    def with_last_days(self, state: State, store: AdStore | None) -> State:
        """Gives a closing day to the undated ads of snapshots that have just been opened."""
        needed = self.open_days and any(undated(part.segment).any() for part in state.parts)
        writes = LastWrites.of(store.last_writes() if store and needed else ())
        shards = {
            name: shard.revised(lambda segment: self._lapsing(segment, writes))
            for name, shard in state.shards.items()
        }
        return replace(state, shards=shards)

    def caught_up(self, state: State, store: AdStore) -> State:
        with store.changes(state.log_offset) as changes:
            if changes.whole:
                _log.warning(
                    "%s does not match the catalogue's log; embedding all of the catalogue's ads",
                    self.name,
                )
            state = self._applying(state, changes.chunks, whole=changes.whole)
        last_days = {
            source: int(day_number_of(synced)) + self.open_days
            for source, synced in changes.synced.items()
        }
        if last_days != state.last_days:
            shards = {name: shard.renewed(last_days) for name, shard in state.shards.items()}
            state = replace(state, shards=shards, last_days=last_days)
        return replace(state, log_offset=changes.to)

    def with_more_read(self, state: State, store: AdStore) -> State:
        """Indexes again some of the ads whose texts have not been read."""
        if not (unread := state.unread[:_UNREAD_PER_STEP]):
            return state
        state = replace(state, unread=state.unread[len(unread) :])
        return self._applying(state, [store.last_changes(unread)], whole=False)

    def _applying(self, state: State, chunks: Iterable[list[Change]], *, whole: bool) -> State:
        started, budget, coverages = time.monotonic(), SkillBudget(), state.coverages
        touched, written = list[str](), defaultdict(list)
        for chunk in chunks:
            touched += [change.ad_id for change in chunk]  # An ad may have moved away.
            writes = LastWrites.of([[(each.ad_id, each.source, each.written) for each in chunk]])
            for name, ads in self._by_shard(chunk).items():
                if (grown := coverages[name] | Coverage.of(name, ads)) != coverages[name]:
                    coverages = {**coverages, name: grown}
                if name in state.shards:
                    segment = self._lapsing(self._index(ads, state, budget), writes)
                    written[name].append(renewed(segment, state.last_days))
        if not (touched or whole):
            return state
        shards = {
            name: shard.applying(None if whole else touched, written[name])
            for name, shard in state.shards.items()
        }
        STAGE_SECONDS.labels("apply").observe(time.monotonic() - started)
        unread = *state.unread, *budget.unread
        return replace(state, shards=shards, coverages=coverages, unread=unread)

    def _by_shard(self, changes: list[Change]) -> dict[str, Table]:
        stored = [each.ad for each in changes if each.ad is not None]
        ads, rows = self._placed(Table.from_rows([*map(read_stored_ad, stored)])), defaultdict(list)
        for row, name in enumerate(self.partitioning.shards_of(ads)):
            rows[name].append(row)
        return {name: ads.take(own) for name, own in rows.items()}

    def _placed(self, ads: Table) -> Table:
        """An ad whose place only another model knew is left out, and not offered everywhere."""
        ads = self.encoder.located(ads)
        if not (unknown := {row for row, _, _ in named_places(ads)}):
            return ads
        _log.error(
            "%d ads are left out, such as %r: the model does not know their places",
            *(len(unknown), ads.texts("ad_id")[min(unknown)]),
        )
        return ads.take([row for row in range(ads.size) if row not in unknown])

    def _index(self, ads: Table, state: State, budget: SkillBudget) -> Segment:
        """An ad that is written again with the same text keeps its inferred skills."""
        if (inference := self.encoder.occupation_coder.skills) and (texts := texts_to_read(ads)):
            inference.remember(state.inferred_skills({*map(text_digest, texts.values())}))
            ads = budget.fill(ads, inference)
        return self.encoder.index(ads)

    def _lapsing(self, segment: Segment, writes: LastWrites) -> Segment:
        if not self.open_days:
            return segment
        return with_last_days(segment, writes, self.built, self.open_days)
