"""One release in one shard server: loaded, warmed up, and following the catalogue's log."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from muse_jobs.errors import FailedPreconditionError, MuseError
from muse_jobs.features.bags import Terms
from muse_jobs.features.inferred_skills import SERVER_CACHE_SIZE, Skills, text_digest, texts_to_read
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.routing import Coverage
from muse_jobs.index.segment import Segment
from muse_jobs.index.snapshot import list_shards, open_snapshot
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import Runtime
from muse_jobs.places.gazetteer import named_places
from muse_jobs.ranking.exposure import open_penalties, penalised
from muse_jobs.ranking.rankers import ORDERS, RANKERS, SIMILAR, open_ranker
from muse_jobs.ranking.retrieval import Search
from muse_jobs.schema.messages import read_stored_ad
from muse_jobs.schema.table import Table
from muse_server.catalogue.ads import AdStore, Change
from muse_server.cluster.releases import Release, ReleaseReport, ShardReport
from muse_server.options import SearchOptions
from muse_server.shard.lapsing import LastWrites, day_number_of, undated, with_last_days
from muse_server.shard.live_shard import LiveShard
from muse_server.shard.selection import Selection
from muse_server.shard.skill_budget import SkillBudget
from muse_server.telemetry.metrics import STAGE_SECONDS

_FOLLOW_SECONDS = 0.2
_COMPACT_SECONDS = 2.0
_UNREAD_PER_STEP = 32
_ONE_SKILL = Terms(np.zeros(1, np.int32), np.ones(1, np.float32))
_log = logging.getLogger(__name__)


class LoadedRelease:
    def __init__(
        self,
        release: Release,
        model: Model,
        runtime: Runtime,
        selection: Selection,
        search_options: SearchOptions,
    ) -> None:
        self.release = release
        self.listing = listing = list_shards(release.shards, model)
        if listing.release_id != release.id:
            raise FailedPreconditionError(f"{release.shards}: no longer holds release {release.id}")
        self._encoder = Encoder.of(model, runtime)
        if inference := self._encoder.occupation_coder.skills:
            inference.cache_size = SERVER_CACHE_SIZE
        self.rankers = {
            name: penalised(
                open_ranker(name, model, runtime), open_penalties(release.shards, listing, name)
            )
            for name in (*RANKERS, SIMILAR, *ORDERS)
        }
        self.shards: dict[str, LiveShard] = {}
        for name in selection.of(listing):
            folder = release.shards / listing.shards[name].folder
            searcher = open_snapshot(folder, model, search_options.search)
            self.shards[name] = LiveShard(model, search_options, searcher)
        self.coverages = {name: entry.coverage for name, entry in listing.shards.items()}
        """Writes only ever extend these. The next release starts afresh."""
        self._log_offset = listing.log_offset
        self._built = listing.log_offset.file.read or release.shards.stat().st_mtime_ns // 1_000
        self._open_days: int = model.card.settings["data"]["open_days"]
        if search_options.open_days is not None:
            self._open_days = search_options.open_days
        self._caught_up_at: float | None = None
        self._unread = deque[str]()
        """The ids of ads that are served without the skills of their texts, so far."""
        self._closed = threading.Event()
        self._today: int | None = None
        """The day of the latest query, from which compaction knows the ads that have expired."""
        self.needed_at = time.monotonic()

    def warm_up(self) -> None:
        """Runs every network, and refuses a release whose scores are not numbers."""
        anyone = Table.from_rows([{}])
        (query,) = self._encoder.queries(anyone, [QueryFilter()], [None])
        outputs = [self._encoder.index(anyone).vectors, query.vector]
        query = replace(query, skills=_ONE_SKILL)  # So that every kernel is compiled now.
        search = Search(query, [part for shard in self.shards.values() for part in shard.view])
        for ranker in self.rankers.values():
            outputs += [ranker.candidates([search])[0].final_scores, ranker.rank_term]
        if not all(np.isfinite(each).all() for each in outputs):
            raise FailedPreconditionError(
                f"{self.release.model}: failed its warm-up: some scores are not finite"
            )

    def follow(self, store: AdStore | None) -> None:
        """Catches up with the catalogue, if there is one, then follows it in the background."""
        needed = any(undated(shard.view[0].segment).any() for shard in self.shards.values())
        writes = LastWrites.of(store.last_writes() if store and needed and self._open_days else ())
        for shard in self.shards.values():
            shard.revise(lambda segment: self._lapsing(segment, writes))
        if store is None:
            return
        self._catch_up(store)
        for step, seconds in (
            (lambda: self._catch_up(store), _FOLLOW_SECONDS),
            (self._compact, _COMPACT_SECONDS),
        ):
            threading.Thread(target=repeat, args=(step, seconds, self._closed), daemon=True).start()

    def inferred_skills(self, digests: Collection[int]) -> dict[int, Skills]:
        """Of the texts that its segments hold, even for an ad that has closed or changed since."""
        found: dict[int, Skills] = {}
        for part in (part for shard in self.shards.values() for part in shard.view):
            if part.segment.inferred_skills:
                found |= part.segment.inferred_skills.get(digests)
        return found

    def note_use(self, today: int | None) -> None:
        self.needed_at, self._today = time.monotonic(), today

    def close(self) -> None:
        self._closed.set()

    @property
    def lag_seconds(self) -> float:
        return 0 if self._caught_up_at is None else time.monotonic() - self._caught_up_at

    def report(self) -> ReleaseReport:
        # Read first: a position must not be ahead of the ads reported with it.
        position, regions = self._log_offset.position, self.listing.partitioning.regions
        return ReleaseReport(
            position=position,
            lag_seconds=self.lag_seconds,
            shards={
                name: ShardReport(
                    region=regions[name],
                    held=name in self.shards,
                    ads=self.shards[name].ads if name in self.shards else 0,
                    coverage=coverage.digest,
                )
                for name, coverage in self.coverages.items()
            },
        )

    def _catch_up(self, store: AdStore) -> None:
        asked_at = time.monotonic()
        with store.changes(self._log_offset) as changes:
            if changes.whole:
                _log.warning(
                    "%s does not match the catalogue's log; embedding all of the catalogue's ads",
                    self.release.shards,
                )
            self._apply(changes.chunks, whole=changes.whole)
        last_days = {
            source: int(day_number_of(synced)) + self._open_days
            for source, synced in changes.synced.items()
        }
        for shard in self.shards.values():
            shard.renew(last_days)
        self._log_offset, self._caught_up_at = changes.to, asked_at
        if unread := list(islice(self._unread, _UNREAD_PER_STEP)):
            self._apply([store.last_changes(unread)], whole=False)
            for _ in unread:
                self._unread.popleft()

    def _apply(self, chunks: Iterable[list[Change]], *, whole: bool) -> None:
        started, budget = time.monotonic(), SkillBudget()
        touched, written = self._embed(chunks, budget)
        if touched or whole:
            for name, shard in self.shards.items():
                shard.apply(None if whole else touched, written[name])
            STAGE_SECONDS.labels("apply").observe(time.monotonic() - started)
        self._unread += budget.unread

    def _embed(
        self, chunks: Iterable[list[Change]], budget: SkillBudget
    ) -> tuple[list[str], dict[str, list[Segment]]]:
        """Returns every changed id, since an ad may have moved away, and new segments by shard."""
        touched, written = [], defaultdict(list)
        for chunk in chunks:
            touched += [change.ad_id for change in chunk]
            stored = [each.ad for each in chunk if each.ad is not None]
            ads = self._placed(Table.from_rows([*map(read_stored_ad, stored)]))
            writes = LastWrites.of([[(each.ad_id, each.source, each.written) for each in chunk]])
            rows = defaultdict(list)
            for row, name in enumerate(self.listing.partitioning.shards_of(ads)):
                rows[name].append(row)
            for name, own_rows in rows.items():
                own = ads.take(own_rows)
                self.coverages[name] |= Coverage.of(name, own)
                if name in self.shards:
                    written[name].append(self._lapsing(self._index(own, budget), writes))
        return touched, written

    def _placed(self, ads: Table) -> Table:
        """An ad whose place only another model knew is left out, and not offered everywhere."""
        ads = self._encoder.located(ads)
        if not (unknown := {row for row, _, _ in named_places(ads)}):
            return ads
        _log.error(
            "%d ads are left out, such as %r: the model does not know their places",
            *(len(unknown), ads.texts("ad_id")[min(unknown)]),
        )
        return ads.take([row for row in range(ads.size) if row not in unknown])

    def _index(self, ads: Table, budget: SkillBudget) -> Segment:
        """An ad that is written again with the same text keeps its inferred skills."""
        if (inference := self._encoder.occupation_coder.skills) and (texts := texts_to_read(ads)):
            inference.remember(self.inferred_skills({*map(text_digest, texts.values())}))
            ads = budget.fill(ads, inference)
        return self._encoder.index(ads)

    def _lapsing(self, segment: Segment, writes: LastWrites) -> Segment:
        if not self._open_days:
            return segment
        return with_last_days(segment, writes, self._built, self._open_days)

    def _compact(self) -> None:
        for name, shard in self.shards.items():
            if shard.needs_compaction(self._today):
                with STAGE_SECONDS.labels("compact").time():
                    shard.compact(self._today)
                _log.info("compacted", extra={"fields": {"shard": name, "ads": shard.ads}})


def repeat(step: Callable[[], None], seconds: float, until: threading.Event) -> None:
    """Keeps calling `step` even if it fails, and logs only the first failure in a row."""
    failing = False
    while not until.wait(max(seconds, failing)):
        try:
            step()
            failing = False
        except Exception as error:
            if not failing:
                known = isinstance(error, MuseError)
                _log.error("%s; trying again", error if known else "failed", exc_info=not known)
            failing = True
