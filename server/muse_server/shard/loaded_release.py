"""One release's shards in one process: loaded, warmed up, followed and compacted."""

import logging
import sys
import threading
import time
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np

from muse_jobs.errors import FailedPreconditionError, InvalidInputError
from muse_jobs.features.bags import Terms
from muse_jobs.features.inferred_skills import SERVER_CACHE_SIZE
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.snapshot import list_shards, open_snapshot
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.ranking.exposure import open_penalties, penalised
from muse_jobs.ranking.rankers import ORDERS, RANKERS, SIMILAR, open_ranker
from muse_jobs.ranking.retrieval import Search
from muse_jobs.schema.table import Table
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import now
from muse_server.cluster.releases import LAGGING_SECONDS, Release, ReleaseReport, ShardReport
from muse_server.options import SearchOptions
from muse_server.shard.checkpoints import Checkpoints
from muse_server.shard.follower import Follower
from muse_server.shard.live_shard import LiveShard
from muse_server.shard.repeating import repeat
from muse_server.shard.selection import Selection
from muse_server.shard.state import State
from muse_server.telemetry.metrics import STAGE_SECONDS

_FOLLOW_SECONDS = 0.2
_COMPACT_SECONDS = 2.0
_ONE_SKILL = Terms(np.zeros(1, np.int32), np.ones(1, np.float32))
_log = logging.getLogger(__name__)


class LoadedRelease:
    def __init__(
        self,
        release: Release,
        model: Model,
        runtime: Runtime,
        selection: Selection,
        options: SearchOptions,
    ) -> None:
        self.release, self._model, self._options = release, model, options
        self.listing = listing = list_shards(release.shards, model)
        if listing.release_id != release.id:
            raise FailedPreconditionError(f"{release.shards}: no longer holds release {release.id}")
        encoder = Encoder.of(model, runtime)
        if inference := encoder.occupation_coder.skills:
            inference.cache_size = SERVER_CACHE_SIZE
        self.rankers = {
            name: penalised(
                open_ranker(name, model, runtime), open_penalties(release.shards, listing, name)
            )
            for name in (*RANKERS, SIMILAR, *ORDERS)
        }
        shards = {
            name: LiveShard(
                model.card.radius_km,
                open_snapshot(release.shards / listing.shards[name].folder, model, options.search),
            )
            for name in selection.of(listing)
        }
        coverages = {name: entry.coverage for name, entry in listing.shards.items()}
        self.state = State(shards, coverages, listing.log_offset)
        """Only the thread that follows the log replaces it."""
        self._snapshots: State | None = self.state
        """As they were opened, until the catalogue has dated their ads."""
        built = listing.log_offset.file.read or release.shards.stat().st_mtime_ns // 1_000
        open_days = options.open_days
        if open_days is None:
            open_days = model.card.settings["data"]["open_days"]
        self._follower = Follower(
            str(release.shards), encoder, listing.partitioning, built, open_days
        )
        self._checkpoints: Checkpoints | None = None
        self._checkpoint: str | None = None
        """The last that was looked at."""
        self._restored: State | None = None
        """Set by the thread that compacts, and cleared once `state` leads on from it."""
        self._caught_up_at: float | None = None
        self._closed = threading.Event()
        self._today: int | None = None
        """The day of the latest query, from which compaction knows the ads that have expired."""
        self._last_day_to_expire = sys.maxsize
        self.needed_at = time.monotonic()

    def warm_up(self) -> None:
        """Runs every network, and refuses a release whose scores are not numbers."""
        anyone, encoder = Table.from_rows([{}]), self._follower.encoder
        (query,) = encoder.queries(anyone, [QueryFilter()], [None])
        made = Searcher(encoder.index(anyone), None)
        outputs = [made.segment.vectors, query.vector]
        # So that every kernel is compiled now, and every table is built.
        query = replace(query, skills=_ONE_SKILL, filters=query.filters.excluding(["warm-up"]))
        made.eligible(query, np.arange(1))
        for ranker in self.rankers.values():
            # A ranker that scores every ad would take seconds over a country's, to no purpose.
            search = Search(query, [made] if ranker.scores_every_ad else [made, *self.state.parts])
            outputs += [ranker.candidates([search])[0].final_scores, ranker.rank_term]
        if not all(np.isfinite(each).all() for each in outputs):
            raise FailedPreconditionError(
                f"{self.release.model}: failed its warm-up: some scores are not finite"
            )

    @property
    def is_following(self) -> bool:
        return self._snapshots is None

    def stand_in(self, catalogue_id: str | None, at: date | None) -> None:
        """Until `follow`, serves this machine's last compaction or the snapshots, as stale."""
        state, as_of = self._follower.with_last_days(self.state, None), self._follower.built
        checkpoints = self._checkpoints_of(catalogue_id, at, state)
        if name := checkpoints.latest():
            try:
                state, as_of = checkpoints.read(name), checkpoints.written(name)
            except (InvalidInputError, OSError) as error:
                _log.warning("%s; going on without this compaction", error)
        self.state = state.warm()
        self._caught_up_at = time.monotonic() - max((now() - as_of) / 1e6, LAGGING_SECONDS)

    def follow(self, store: AdStore | None, at: date | None = None) -> None:
        """Catches up with the catalogue, if there is one, then follows it in the background.

        `at` is the day that the gateways were given, if that is known. If this fails, the release
        still serves what it did, and it can be called again.
        """
        assert self._snapshots
        snapshots = self._follower.with_last_days(self._snapshots, store)
        if store is None:
            self.state, self._snapshots = snapshots, None
            return
        self._checkpoints = self._checkpoints_of(store.head().catalogue_id, at, snapshots)
        self._restored, self._checkpoint = snapshots, None
        self._open_latest(store)
        self.catch_up(store)
        self._snapshots = None
        for step, seconds in ((self.catch_up, _FOLLOW_SECONDS), (self.compact, _COMPACT_SECONDS)):
            arguments = partial(step, store), seconds, self._closed
            threading.Thread(target=repeat, args=arguments, daemon=True).start()

    def catch_up(self, store: AdStore) -> None:
        assert self._checkpoints
        restored, asked_at = self._restored, time.monotonic()
        state = restored or self.state
        if self._today is not None and self._today < state.expired_before:
            # A gateway asks about a day so early that compaction has dropped some of its ads.
            self._checkpoints.discard()
            state, self._last_day_to_expire = self._checkpoints.snapshots, self._today
        self.state = self._follower.caught_up(state, store).warm()
        self._caught_up_at = asked_at
        if restored:
            self._restored = None
        self.state = self._follower.with_more_read(self.state, store).warm()

    def compact(self, store: AdStore) -> None:
        """Writes a checkpoint if a shard is due, and opens any new one for `catch_up`.

        Both can take seconds, so they have their own thread, and no write waits for them.
        """
        if self._restored is None:
            self._write_if_due()
            self._open_latest(store)

    def _write_if_due(self) -> None:
        assert self._checkpoints
        state, today = self.state, self._today
        if today is not None:
            today = min(today, self._last_day_to_expire)
            state = replace(state, expired_before=max(state.expired_before, today - 1))
        least = self._options.compact_after
        due = [name for name, each in state.shards.items() if each.needs_compaction(least, today)]
        if not due:
            return
        with self._checkpoints.lock() as is_ours:
            if not is_ours or self._checkpoints.latest() != self._checkpoint:
                return
            with STAGE_SECONDS.labels("compact").time():
                self._checkpoints.write(state, due, lambda shard: self._compacted(shard, today))
        for name in due:
            _log.info("compacted", extra={"fields": {"shard": name, "ads": state.shards[name].ads}})

    def note_use(self, today: int | None) -> None:
        self.needed_at, self._today = time.monotonic(), today

    def close(self) -> None:
        self._closed.set()
        if self._checkpoints:
            self._checkpoints.remove()

    @property
    def lag_seconds(self) -> float:
        return 0 if self._caught_up_at is None else time.monotonic() - self._caught_up_at

    def report(self) -> ReleaseReport:
        lag_seconds, state, regions = (
            self.lag_seconds,
            self.state,
            self.listing.partitioning.regions,
        )
        return ReleaseReport(
            position=state.log_offset.position,
            lag_seconds=lag_seconds,
            is_following=self.is_following,
            shards={
                name: ShardReport(
                    region=regions[name],
                    held=name in state.shards,
                    ads=state.shards[name].ads if name in state.shards else 0,
                    coverage=coverage.digest,
                )
                for name, coverage in state.coverages.items()
            },
        )

    def _checkpoints_of(
        self, catalogue_id: str | None, at: date | None, snapshots: State
    ) -> Checkpoints:
        key = catalogue_id, self.release.id, sorted(snapshots.shards), self._follower.open_days, at
        return Checkpoints(key, self._model, self._options.search, snapshots)

    def _open_latest(self, store: AdStore) -> None:
        assert self._checkpoints
        if (name := self._checkpoints.latest()) and name != self._checkpoint:
            try:
                state = self._checkpoints.read(name)
                if store.leads_on_from(state.log_offset):
                    self._restored, self._checkpoint = state.warm(), name
                    return
            except (InvalidInputError, OSError) as error:
                if self._checkpoints.latest() != name:  # Another process has replaced it meanwhile.
                    return
                _log.warning("%s; going on without this compaction", error)
            self._checkpoints.discard()
        self._checkpoint = self._checkpoints.latest() and name

    def _compacted(self, shard: LiveShard, today: int | None) -> LiveShard:
        if (segment := shard.compacted(today)) is None:
            return LiveShard(shard.radius_km, None)
        searcher = Searcher(segment, shard.radius_km, self._options.search)
        return LiveShard(shard.radius_km, searcher.with_hnsw(self._model.calibration_queries))
