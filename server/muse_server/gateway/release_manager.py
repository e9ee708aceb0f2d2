"""The releases that a gateway has loaded, and the one that takes the traffic."""

import asyncio
import logging
import math
import time

from muse_jobs.errors import InvalidInputError, UnavailableError
from muse_jobs.model.folder import Model
from muse_server.cluster.releases import IDLE_SECONDS, Release, Report, Rollout, failure_of
from muse_server.cluster.runtimes import Runtimes
from muse_server.gateway.loaded_release import LoadedRelease, Shared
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

    async def start(self, held: Release | None = None) -> None:
        """A process with its own shards starts on the release that they have `held` from the first,
        since another may have been rolled out while they loaded.
        """
        release = held or await self._active_release()
        self.current = await asyncio.to_thread(self._load, release, with_titles=False)
        self.loaded[release.id] = self.current
        self.refresh_routes()

    async def _active_release(self) -> Release:
        """Waits until every server has answered or failed, so that no early answer is partial."""
        deadline = time.monotonic() + _START_SECONDS
        while not (
            self.pool.rollouts and all(each.report or each.problem for each in self.pool.replicas)
        ):
            if self.pool.mismatched and not self.pool.replicas:
                raise InvalidInputError("no shard server has this gateway's --database")
            if time.monotonic() > deadline:
                problems = (f"{each.address}: {each.problem}" for each in self.pool.replicas)
                raise UnavailableError(f"no shard server answers: {next(problems, 'none found')}")
            await asyncio.sleep(TICK_SECONDS)
        rollouts = self.pool.rollouts
        ours = next(filter(self._fits, rollouts), None)
        if ours is None or ours.active is None:
            theirs = rollouts[0].active and rollouts[0].active.model_id
            raise InvalidInputError(
                f"the shard servers hold model {theirs}, not {self._model.card.id}"
            )
        return ours.active

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.gather(self._keep_routes_fresh(), self._load_and_switch())

    def _fits(self, rollout: Rollout) -> bool:
        """Until the catalogue records a rollout, only the model that we started with counts."""
        return rollout.generation > 0 or any(
            release.model_id == self._model.card.id for release in rollout.wanted
        )

    def refresh_routes(self) -> None:
        for loaded in self.loaded.values():
            loaded.shards.refresh()

    def amended(self, report: Report) -> Report:
        """For a process that holds shards too. A release is ready once both sides have it."""
        failures = {
            id_: reason
            for (id_, generation), reason in self.failures.items()
            if generation == report.rollout.generation
        }
        changes = {
            "releases": {id_: own for id_, own in report.releases.items() if id_ in self.loaded},
            "failures": failures | report.failures,
            "serving": self.current.release.id if self.loaded else None,
        }
        return report.model_copy(update=changes)

    async def _keep_routes_fresh(self) -> None:
        while True:
            self.refresh_routes()
            await asyncio.sleep(TICK_SECONDS)

    async def _load_and_switch(self) -> None:
        while True:
            if rollout := next(filter(self._fits, self.pool.rollouts), None):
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
            self.runtimes.keep_only([each.release.model_id for each in self.loaded.values()], self)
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
