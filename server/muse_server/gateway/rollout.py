"""Moving the cluster to another release: stage it, wait until all is warm, then switch."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from muse_jobs.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    MuseError,
    UnavailableError,
)
from muse_jobs.index.snapshot import list_shards, verify_snapshots
from muse_jobs.model.folder import Model
from muse_server.cluster.releases import Release, Rollout
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.paging import Paging
from muse_server.gateway.parsed_request import ParsedRequest
from muse_server.gateway.release_manager import TICK_SECONDS, ReleaseManager
from muse_server.gateway.request_handler import RequestHandler

_STEP_SECONDS = 10.0
_OVERTAKEN = "another rollout has begun since this one"


class Rollouts:
    def __init__(
        self, releases: ReleaseManager, catalogue: AsyncCatalogue, handler: RequestHandler
    ) -> None:
        self._releases, self._catalogue, self._handler = releases, catalogue, handler

    async def roll_back(self, seconds: float) -> None:
        now = await self._catalogue.read(lambda stores: stores.rollout.read(), _STEP_SECONDS)
        if now.previous is None:
            raise FailedPreconditionError("no release has served before this one")
        await self.roll_out(now.previous.model, now.previous.shards, seconds)

    async def roll_out(self, model: Path, shards: Path, seconds: float) -> None:
        head = await self._catalogue.read(lambda stores: stores.ads.head(), _STEP_SECONDS)
        release = await asyncio.to_thread(_verified, model, shards, head.catalogue_id)
        generation = (await self._change(lambda now: now.staging(release))).generation

        def activate(now: Rollout) -> Rollout:
            if now.generation != generation:
                raise FailedPreconditionError(_OVERTAKEN)
            return now.activating(release)

        try:
            await self._until_warm(release, generation, seconds)
            await self._change(activate)
        except BaseException:
            with contextlib.suppress(MuseError):
                await self._change(
                    lambda now: now.staging(None) if now.generation == generation else now
                )
            raise
        while self._still_served() - {release.id}:
            if any(each.generation > generation + 1 for each in self._releases.pool.rollouts):
                raise FailedPreconditionError(_OVERTAKEN)
            await asyncio.sleep(TICK_SECONDS)

    def _still_served(self) -> set[str]:
        """The releases of this gateway, and of the others on its port that hold shards."""
        reports = (each.report for each in self._releases.pool.replicas if each.is_worth_trying)
        others = {each.serving for each in reports if each and each.serving and not each.draining}
        return {self._releases.current.release.id, *others}

    async def _change(self, step: Callable[[Rollout], Rollout]) -> Rollout:
        return await self._catalogue.write(
            lambda stores: stores.rollout.change(step), _STEP_SECONDS
        )

    async def _until_warm(self, release: Release, generation: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while waiting := self._not_yet_warm(release, generation):
            if time.monotonic() > deadline:
                raise DeadlineExceededError(
                    f"{', '.join(waiting)} did not load the release in time"
                )
            await asyncio.sleep(TICK_SECONDS)
        loaded = self._releases.loaded[release.id]
        self._releases.refresh_routes()
        if (unserved := loaded.shards.unserved) != []:
            shards = ", ".join(unserved) if unserved else "any shard"
            raise FailedPreconditionError(f"no server holds {shards} of the new release")
        # Not `require_complete`: a server that is taking in a day's ads lags, and is not broken.
        answer = await self._handler.answer(ParsedRequest(Paging.of(1)), _STEP_SECONDS, loaded)
        if unavailable := answer.found.unavailable:
            raise UnavailableError(f"these regions did not answer: {', '.join(unavailable)}")

    def _not_yet_warm(self, release: Release, generation: int) -> list[str]:
        """Raises if any has failed to load it. A server that is down loads it on its return."""
        if failure := self._releases.failures.get((release.id, generation)):
            raise FailedPreconditionError(failure)
        waiting = [] if release.id in self._releases.loaded else ["the gateway"]
        for replica in self._releases.pool.replicas:
            if (report := replica.report) is None or not replica.is_worth_trying or report.draining:
                continue
            if report.rollout.generation > generation:
                raise FailedPreconditionError(_OVERTAKEN)
            if report.rollout.generation == generation and release.id in report.failures:
                raise FailedPreconditionError(f"{replica.address}: {report.failures[release.id]}")
            if release.id not in report.releases:
                waiting.append(replica.address)
        return waiting


def _verified(model_folder: Path, shards: Path, catalogue_id: str | None) -> Release:
    try:
        model = Model.open(model_folder)
        listing = list_shards(shards, model)
        verify_snapshots(shards, listing)
    except (MuseError, OSError) as error:
        raise FailedPreconditionError(str(error)) from error
    if listing.log_offset.catalogue_id not in (None, catalogue_id):
        raise FailedPreconditionError(f"{shards}: built from another catalogue than this cluster's")
    return Release.of(model, shards, listing)
