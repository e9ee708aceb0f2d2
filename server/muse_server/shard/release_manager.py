"""Loading and unloading a shard server's releases, as the catalogue's rollout asks."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from muse_jobs.errors import FailedPreconditionError, InvalidInputError, UnavailableError
from muse_jobs.index.query import Query
from muse_jobs.index.snapshot import list_shards
from muse_jobs.model.folder import Model
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.retrieval import Search
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.location import open_for
from muse_server.cluster.releases import (
    IDLE_SECONDS,
    LAGGING_SECONDS,
    Release,
    Report,
    Rollout,
    failure_of,
)
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.runtimes import Runtimes
from muse_server.cluster.shard_files import sync_once
from muse_server.options import ServerSettings
from muse_server.shard.loaded_release import LoadedRelease, repeat
from muse_server.shard.selection import Selection
from muse_server.telemetry import metrics

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 30.0
_log = logging.getLogger(__name__)


class _Failure(NamedTuple):
    generation: int
    at: float
    reason: str


class ReleaseManager:
    """Starts with the catalogue's active release.

    With --activate, or if none is active, it loads the given release and then makes that active.
    """

    def __init__(self, settings: ServerSettings, runtimes: Runtimes) -> None:
        selection = Selection.parse(settings.held_shards, settings.share)
        model, shards, activate = Model.open(settings.model), settings.shards, settings.activate
        listing = list_shards(shards, model)
        selection.require_known(listing, shards)
        self._given, self._given_model = Release.of(model, shards, listing), model
        self._selection, self._search_options = selection, settings.search
        self._at = settings.gateway.at
        database = open_for(settings.database, shards, listing) if settings.database else None
        self._runtimes, self._database = runtimes, database
        self._failures: dict[str, _Failure] = {}
        self.rollout, self._catalogue_id, first = Rollout(active=self._given), None, self._given
        if database:
            store = RolloutStore(database)
            self._catalogue_id = AdStore(database).head().catalogue_id
            first = self._given if activate else store.read().active or self._given
        self.releases = {first.id: self._load_first(first)}
        """Other threads read this, so it is replaced and never changed in place."""
        metrics.SHARD_ADS.read = lambda: (
            (id_, name, shard.ads)
            for id_, loaded in self.releases.items()
            for name, shard in loaded.state.shards.items()
        )
        metrics.LAG_SECONDS.read = lambda: (
            (id_, loaded.lag_seconds) for id_, loaded in self.releases.items()
        )
        if database:
            self.rollout = store.change(
                lambda now: now if now.active and not activate else now.activating(first)
            )
            follow = lambda: self._follow(store.read()), _POLL_SECONDS, threading.Event()
            threading.Thread(target=repeat, args=follow, daemon=True).start()

    def close(self) -> None:
        if self._database:
            self._database.close()

    def search(
        self, queries: Sequence[tuple[str, str, Query, Sequence[str]]]
    ) -> list[tuple[Candidates, bool]]:
        """Takes each query after its release's id and its ranker, and before its shards' names.

        Gives each one's candidates, and whether the shards were lagging.
        """
        groups, found = defaultdict(list), dict[int, tuple[Candidates, bool]]()
        for number, (release_id, ranker, _, _) in enumerate(queries):
            groups[release_id, ranker].append(number)
        for (release_id, ranker), numbers in groups.items():
            own, loaded = [queries[number][2:] for number in numbers], self.releases.get(release_id)
            names = {name for _, shards in own for name in shards}
            if loaded is None or not names <= loaded.state.shards.keys():
                raise UnavailableError(f"this server lacks those shards of release {release_id}")
            stale = loaded.lag_seconds > LAGGING_SECONDS  # Read first, as the state may be newer.
            shards = loaded.state.shards
            searches = [
                Search(query, [part for name in routed for part in shards[name].view])
                for query, routed in own
            ]
            loaded.note_use(searches[-1].query.at)
            for number, each in zip(
                numbers, loaded.rankers[ranker].candidates(searches), strict=True
            ):
                found[number] = each, stale
        return [found[number] for number in range(len(queries))]

    def report(self, *, draining: bool) -> Report:
        rollout = self.rollout
        return Report(
            catalogue_id=self._catalogue_id,
            rollout=rollout,
            releases={id_: loaded.report() for id_, loaded in self.releases.items()},
            failures={
                id_: failure.reason
                for id_, failure in self._failures.items()
                if failure.generation == rollout.generation
            },
            draining=draining,
            triton_unavailable=not self._runtimes.are_available,
        )

    def _follow(self, rollout: Rollout) -> None:
        self.rollout, now = rollout, time.monotonic()
        self._failures = {
            id_: failure
            for id_, failure in self._failures.items()
            if failure.generation == rollout.generation and now - failure.at < _RETRY_SECONDS
        }
        for release in rollout.wanted:
            if release.id in self.releases:
                self.releases[release.id].needed_at = now
            elif release.id not in self._failures:
                self._try_loading(release, rollout.generation)
        # A gateway that has not moved on keeps its release alive by using it.
        idle = [each for each in self.releases.values() if now - each.needed_at > IDLE_SECONDS]
        if len(idle) < len(self.releases):
            self.releases = {id_: each for id_, each in self.releases.items() if each not in idle}
            for loaded in idle:
                loaded.close()
        self._runtimes.keep_only([each.release.model_id for each in self.releases.values()], self)

    def _try_loading(self, release: Release, generation: int) -> None:
        try:
            self.releases = self.releases | {release.id: self._load(release)}
            _log.info("loaded release %s", release.id)
        except Exception as error:
            failure = _Failure(generation, time.monotonic(), failure_of(release, error))
            self._failures = self._failures | {release.id: failure}
            _log.error("%s", failure.reason)

    def _load_first(self, release: Release) -> LoadedRelease:
        try:
            return self._load(release)
        except (InvalidInputError, FailedPreconditionError) as error:
            if release.id == self._given.id:
                raise
            raise InvalidInputError(
                f"{error}; that is the catalogue's active release, which --activate would replace"
            ) from error

    def _load(self, release: Release) -> LoadedRelease:
        # Our own folders come first: the same release may have been moved since it was recorded.
        given = release.id == self._given.id
        release = self._given if given else release
        model = self._given_model if given else Model.open(release.model)
        runtime = self._runtimes.of(model, self)
        loaded = LoadedRelease(release, model, runtime, self._selection, self._search_options)
        loaded.warm_up()
        if self._database:
            sync_once(self._database, release.shards, loaded.listing)
        loaded.follow(AdStore(self._database) if self._database else None, self._at)
        return loaded
