"""Loading and unloading a shard server's releases, as the catalogue's rollout asks."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from muse_jobs.errors import FailedPreconditionError, InvalidInputError, UnavailableError
from muse_jobs.index.query import Query
from muse_jobs.index.snapshot import list_shards
from muse_jobs.model.folder import Model
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.retrieval import Search
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import DatabaseError
from muse_server.cluster.releases import (
    IDLE_SECONDS,
    LAGGING_SECONDS,
    GatewayReport,
    Release,
    Report,
    Rollout,
    failure_of,
)
from muse_server.cluster.roster import Roster
from muse_server.cluster.runtimes import Runtimes
from muse_server.cluster.shard_files import sync_once
from muse_server.options import ServerSettings
from muse_server.shard.catalogue_link import CatalogueLink
from muse_server.shard.loaded_release import LoadedRelease
from muse_server.shard.repeating import repeat
from muse_server.shard.selection import Selection
from muse_server.telemetry import metrics

_FOLLOW_SECONDS = 0.25
_RETRY_SECONDS = 30.0
_log = logging.getLogger(__name__)


class _Failure(NamedTuple):
    generation: int
    at: float
    reason: str


class ReleaseManager:
    """Starts with the catalogue's active release.

    With --activate, or if none is active, it loads the given release and then makes that active.
    While the database is down, it starts with the release that was active at the last contact.
    """

    def __init__(self, settings: ServerSettings, runtimes: Runtimes) -> None:
        selection = Selection.parse(settings.held_shards, settings.share)
        model, shards, activate = Model.open(settings.model), settings.shards, settings.activate
        listing = list_shards(shards, model)
        selection.require_known(listing, shards)
        self._given, self._given_model = Release.of(model, shards, listing), model
        self._selection, self._search_options = selection, settings.search
        self._at = settings.gateway.at
        self._runtimes, self._roster, self._closed = runtimes, Roster(), threading.Event()
        self._failures: dict[str, _Failure] = {}
        self._link, first = None, self._given
        if settings.database:
            link = CatalogueLink(settings.database, shards, listing, may_be_stale=not activate)
            self._link, first = link, (not activate and link.rollout.active) or self._given
        self.catalogue_id = self._link.catalogue_id if self._link else None
        self.first_release = first
        self.releases = {first.id: self._load_first(first)}
        """Other threads read this, so it is replaced and never changed in place."""
        metrics.SHARD_ADS.read = lambda: (
            (id_, name, shard.ads)
            for id_, loaded in self.releases.items()
            for name, shard in loaded.state.shards.items()
        )
        metrics.LAG_SECONDS.read = lambda: self.report(draining=False).lags.items()
        if self._link:
            self._link.start(first, self._roster, activate=activate)
            follow = partial(self._follow, self._link), _FOLLOW_SECONDS, self._closed
            threading.Thread(target=repeat, args=follow, daemon=True).start()

    @property
    def rollout(self) -> Rollout:
        return self._link.rollout if self._link else Rollout(active=self._given)

    def close(self) -> None:
        self._closed.set()
        if self._link:
            self._link.close()

    def hear(self, gateway: GatewayReport) -> None:
        """A gateway of another catalogue would never follow this one's rollouts."""
        if gateway.catalogue_id in (None, self.catalogue_id):
            self._roster.hear(gateway)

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
        is_cut_off, rollout = bool(self._link and self._link.is_unavailable), self.rollout
        return Report(
            catalogue_id=self.catalogue_id,
            rollout=rollout,
            releases={id_: loaded.report() for id_, loaded in self.releases.items()},
            failures={
                id_: failure.reason
                for id_, failure in self._failures.items()
                if failure.generation == rollout.generation
            },
            draining=draining,
            triton_unavailable=not self._runtimes.are_available,
            catalogue_unavailable=is_cut_off,
            gateways=tuple(self._roster.live()),
        )

    def _follow(self, link: CatalogueLink) -> None:
        if link.is_unavailable:
            return
        rollout, now = link.rollout, time.monotonic()
        self._failures = {
            id_: failure
            for id_, failure in self._failures.items()
            if failure.generation == rollout.generation and now - failure.at < _RETRY_SECONDS
        }
        for release in rollout.wanted:
            on_trial = rollout.is_on_trial and release != rollout.active
            self._try_preparing(release, rollout.generation, on_trial=on_trial)
            if loaded := self.releases.get(release.id):
                loaded.needed_at = time.monotonic()
        if self.first_release.id in self.releases:  # It may have started stale, and be in use.
            self._try_preparing(self.first_release, rollout.generation, on_trial=False)
        # A gateway that has not moved on keeps its release alive by using it.
        idle = [each for each in self.releases.values() if now - each.needed_at > IDLE_SECONDS]
        if len(idle) < len(self.releases):
            self.releases = {id_: each for id_, each in self.releases.items() if each not in idle}
            for loaded in idle:
                loaded.close()
        held = [each.release.model_id for each in self.releases.values()]
        self._runtimes.keep_only(held, rollout.active.model_id if rollout.active else None, self)

    def _try_preparing(self, release: Release, generation: int, *, on_trial: bool) -> None:
        """Loads it if need be and, unless it is on trial, makes it follow the catalogue."""
        if release.id in self._failures:
            return
        is_new = release.id not in self.releases
        try:
            loaded = self._load(release) if is_new else self.releases[release.id]
            if on_trial and is_new:
                loaded.stand_in(self.catalogue_id, self._at)
            elif not (on_trial or loaded.is_following):
                self._catch_up(loaded)
            if is_new:
                self.releases = self.releases | {release.id: loaded}
                _log.info("loaded release %s", release.id)
        except Exception as error:
            if isinstance(error, DatabaseError) and release.id == self.first_release.id:
                raise  # It is serving stale ads, so try again at once.
            failure = _Failure(generation, time.monotonic(), failure_of(release, error))
            self._failures = self._failures | {release.id: failure}
            _log.error("%s", failure.reason)

    def _load_first(self, release: Release) -> LoadedRelease:
        try:
            loaded = self._load(release)
            if self._link and not self._link.is_confirmed:
                loaded.stand_in(self.catalogue_id, self._at)
            else:
                self._catch_up(loaded)
            return loaded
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
        return loaded

    def _catch_up(self, loaded: LoadedRelease) -> None:
        if self._link:
            sync_once(self._link.database, loaded.release.shards, loaded.listing)
        loaded.follow(AdStore(self._link.database) if self._link else None, self._at)
