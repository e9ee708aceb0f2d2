"""The releases that a gateway has loaded, and the one that takes the traffic."""

import asyncio
import logging
import math
import time

from muse_jobs.errors import InvalidInputError, UnavailableError
from muse_jobs.model.folder import Model
from muse_server.cluster.releases import IDLE_SECONDS, Release, Report, Rollout, failure_of
from muse_server.cluster.runtimes import Runtimes
from muse_server.gateway.followed_rollout import FollowedRollout
from muse_server.gateway.loaded_release import LoadedRelease, Shared
from muse_server.gateway.readiness import ITSELF, Readiness, failed, readiness_of
from muse_server.gateway.shards import Cluster

TICK_SECONDS = 0.1
_START_SECONDS = 60.0
_RETRY_SECONDS = 30.0
_log = logging.getLogger(__name__)


class ReleaseManager:
    """Loads the releases that the shard servers report, and switches once they can serve one."""

    current: LoadedRelease

    def __init__(self, model: Model, pool: Cluster, runtimes: Runtimes, shared: Shared) -> None:
        self._model, self.pool = model, pool
        self.runtimes, self._shared = runtimes, shared
        self.loaded: dict[str, LoadedRelease] = {}
        self.failures: dict[tuple[str, int], str] = {}
        """Why a release did not load, by its id and the rollout's generation."""
        self._followed = FollowedRollout(model.card.id)

    async def start(self) -> None:
        """A process with its own shards starts on the release that they have held from the first,
        since another may have been rolled out while they loaded.
        """
        release = self.pool.first_release or await self._active_release()
        self.current = await asyncio.to_thread(self._load, release, with_titles=False)
        self.loaded[release.id] = self.current
        self.refresh_routes()

    async def _active_release(self) -> Release:
        """Waits until every server has answered or failed, so that no early answer is partial."""
        deadline = time.monotonic() + _START_SECONDS
        while not (heard := self._reports_once_all_are_heard()):
            if self.pool.mismatched and not self.pool.replicas:
                raise InvalidInputError("no shard server has this gateway's --database")
            if time.monotonic() > deadline:
                problems = (f"{each.address}: {each.problem}" for each in self.pool.replicas)
                raise UnavailableError(f"no shard server answers: {next(problems, 'none found')}")
            await asyncio.sleep(TICK_SECONDS)
        if (ours := self.rollout()) is None or ours.active is None:
            theirs = heard[0].rollout.active and heard[0].rollout.active.model_id
            raise InvalidInputError(
                f"the shard servers hold model {theirs}, not {self._model.card.id}"
            )
        return ours.active

    def _reports_once_all_are_heard(self) -> list[Report]:
        if not all(each.report or each.problem for each in self.pool.replicas):
            return []
        return [each.report for each in self.pool.replicas if each.report and not each.problem]

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.gather(self._keep_routes_fresh(), self._load_and_switch())

    async def settle(self) -> None:
        """While it follows, and before it listens. A rollout that ended while this process loaded
        may not have waited for it, and has promised that no gateway serves the old release.
        """
        while (rollout := self.rollout()) and (active := rollout.active):
            if active.id == self.current.release.id:
                return
            readiness = self.readiness(rollout, active)
            self._switch_if_no_worse(self.loaded.get(active.id, self.current))
            if not readiness.loading:
                return
            await asyncio.sleep(TICK_SECONDS)

    def rollout(self) -> Rollout | None:
        return self._followed.among(self.pool.searched)

    def readiness(self, rollout: Rollout, release: Release) -> Readiness:
        if failure := self.failures.get((release.id, rollout.generation)):
            return failed(failure)
        if (loaded := self.loaded.get(release.id)) is None:
            return Readiness(loading=(ITSELF,))
        if loaded is not self.current:
            loaded.shards.refresh()
        return readiness_of(self.pool.searched, rollout, release, loaded.shards)

    def refresh_routes(self) -> None:
        for loaded in self.loaded.values():
            loaded.shards.refresh()

    async def _keep_routes_fresh(self) -> None:
        while True:
            self.refresh_routes()
            await asyncio.sleep(TICK_SECONDS)

    async def _load_and_switch(self) -> None:
        while True:
            if rollout := self.rollout():
                for release in rollout.wanted:
                    await self._ensure_loaded(release, rollout.generation)
                if rollout.active and (active := self.loaded.get(rollout.active.id)):
                    self._switch_if_no_worse(active)
            self.current.needed_at = now = time.monotonic()
            self.loaded = {
                id_: each
                for id_, each in self.loaded.items()
                if now - each.needed_at < IDLE_SECONDS
            }
            held = [each.release.model_id for each in self.loaded.values()]
            self.runtimes.keep_only(held, self.current.release.model_id, self)
            await asyncio.sleep(TICK_SECONDS)

    async def _ensure_loaded(self, release: Release, generation: int) -> None:
        if release.id in self.loaded:
            self.loaded[release.id].needed_at = time.monotonic()
        elif (key := (release.id, generation)) not in self.failures:
            try:
                loaded = await asyncio.to_thread(self._load, release, with_titles=True)
                self.loaded[release.id] = loaded
            except Exception as error:
                self.failures[key] = failure_of(release, error)
                _log.error("%s", self.failures[key])
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.failures.pop, key)

    def _switch_if_no_worse(self, wanted: LoadedRelease) -> None:
        if wanted is not self.current and _unserved(wanted) <= _unserved(self.current):
            self.current = wanted
            _log.info("serving release %s", wanted.release.id)

    def _load(self, release: Release, *, with_titles: bool) -> LoadedRelease:
        """The matchers take seconds to load. At a rollout, no caller should wait for that."""
        given = release.model_id == self._model.card.id
        model = self._model if given else Model.open(release.model)
        shards, runtime = (
            self.pool.shards_of(release, model.card.radius_km),
            self.runtimes.of(model, self),
        )
        loaded = LoadedRelease(release, model, runtime, shards, self._shared)
        loaded.warm_up(with_titles=with_titles)
        return loaded


def _unserved(loaded: LoadedRelease) -> float:
    """The share of its shards that no server answers for."""
    if (unserved := loaded.shards.unserved) is None:
        return math.inf
    return len(unserved) / len(loaded.shards.replicas) if unserved else 0
