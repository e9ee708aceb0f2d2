"""Moving the cluster to another release: stage it, wait until all is warm, then switch.

Each step is a new generation of the catalogue's `Rollout`, and ends when every live gateway has
reported on that generation, for itself and for its shard servers.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from muse_jobs.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    MuseError,
    UnavailableError,
)
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.snapshot import list_shards, verify_snapshots
from muse_jobs.model.folder import Model
from muse_server.cluster.releases import GatewayReport, Release, Rollout
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.paging import Paging
from muse_server.gateway.parsed_request import ParsedRequest
from muse_server.gateway.presence import Presence
from muse_server.gateway.readiness import ITSELF
from muse_server.gateway.release_manager import TICK_SECONDS, ReleaseManager
from muse_server.gateway.request_handler import RequestHandler

_STEP_SECONDS = 10.0
_SWITCHING_SHARE = 0.05
"""Of the time allowed for loading, and on top of it."""
_OVERTAKEN = "another rollout has begun since this one"
_MOVED = "the release is active, but"


class Rollouts:
    def __init__(
        self,
        releases: ReleaseManager,
        presence: Presence,
        catalogue: AsyncCatalogue,
        handler: RequestHandler,
    ) -> None:
        self._releases, self._presence = releases, presence
        self._catalogue, self._handler = catalogue, handler

    async def roll_back(self, seconds: float) -> None:
        now = await self._catalogue.read(lambda stores: stores.rollout.read(), _STEP_SECONDS)
        if now.previous is None:
            raise FailedPreconditionError("no release has served before this one")
        await self.roll_out(now.previous.model, now.previous.shards, seconds)

    async def roll_out(self, model: Path, shards: Path, seconds: float) -> None:
        deadline, read = time.monotonic() + seconds, self._catalogue.read
        head = await read(lambda stores: stores.ads.head(), _STEP_SECONDS)
        release, ads = await asyncio.to_thread(_verified, model, shards, head.catalogue_id)
        on_trial = await read(lambda stores: stores.rollout.needs_sync(ads), _STEP_SECONDS)
        ours = await self._change(lambda now: now.staging(release, on_trial=on_trial))
        try:
            await self._until_warm(release, ours.generation, deadline)
            if on_trial:
                ours = await self._lead_on(ours, ours.staging(release))
                await self._until_warm(release, ours.generation, deadline)
            ours = await self._lead_on(ours, ours.activating(release))
        except BaseException:
            with contextlib.suppress(MuseError):
                await self._lead_on(ours, ours.staging(None))
            raise
        await self._until_served(release, ours.generation, deadline + seconds * _SWITCHING_SHARE)

    async def _change(self, step: Callable[[Rollout], Rollout]) -> Rollout:
        return await self._catalogue.write(
            lambda stores: stores.rollout.change(step), _STEP_SECONDS
        )

    async def _lead_on(self, ours: Rollout, following: Rollout) -> Rollout:
        def step(now: Rollout) -> Rollout:
            if now.generation != ours.generation:
                raise FailedPreconditionError(_OVERTAKEN)
            return following.model_copy(update={"started_with": now.started_with})

        return await self._change(step)

    async def _until_warm(self, release: Release, generation: int, deadline: float) -> None:
        async for gateways in self._gateways(generation):
            if gateways[0].generation > generation:
                raise FailedPreconditionError(_OVERTAKEN)
            if not any(each.is_worth_trying for each in self._releases.pool.searched):
                raise FailedPreconditionError("no server holds any shard of the new release")
            for each in gateways:
                if each.generation == generation and each.failure:
                    raise FailedPreconditionError(f"{each.name}: {each.failure}")
            if not (late := [g for g in gateways if g.generation != generation or g.loading]):
                break
            if time.monotonic() > deadline:
                names = _names(late, generation)
                raise DeadlineExceededError(f"{names} did not load the release in time")
        if lacking := next((each for each in gateways if each.unserved), None):
            raise FailedPreconditionError(
                f"{lacking.name}: no server holds {lacking.unserved} of the new release"
            )
        loaded = self._releases.loaded[release.id]
        # Not `require_complete`: a server that is taking in a day's ads lags, and is not broken.
        answer = await self._handler.answer(ParsedRequest(Paging.of(1)), _STEP_SECONDS, loaded)
        if unavailable := answer.found.unavailable:
            raise UnavailableError(f"these regions did not answer: {', '.join(unavailable)}")

    async def _until_served(self, release: Release, generation: int, deadline: float) -> None:
        async for gateways in self._gateways(generation):
            late = [g for g in gateways if g.generation < generation or g.release_id != release.id]
            if not late:
                return
            if gateways[0].generation > generation:
                raise FailedPreconditionError(_OVERTAKEN)
            for each in late:
                if each.generation == generation and each.failure:
                    raise FailedPreconditionError(f"{_MOVED} not on {each.name}: {each.failure}")
            if time.monotonic() > deadline:
                names = _names(late, generation)
                raise DeadlineExceededError(f"{_MOVED} {names} did not switch to it in time")

    async def _gateways(self, generation: int) -> AsyncIterator[list[GatewayReport]]:
        """Those to wait for, this one first, again and again.

        One that begins to start after this `generation` is left out until it listens. It finds the
        active release by itself, and if it kept crashing it would hold up its own remedy.
        """
        early: set[str] | None = None
        while True:
            gateways = self._presence.gateways(self._releases.pool.replicas)
            if early is None and gateways[0].generation >= generation:
                early = {each.id for each in gateways}
            yield [g for g in gateways if early is None or g.release_id or g.id in early]
            await asyncio.sleep(TICK_SECONDS)


def _names(gateways: list[GatewayReport], generation: int) -> str:
    def name(gateway: GatewayReport) -> str:
        if gateway.generation != generation:
            return f"{gateway.name}, whose servers may have lost the catalogue,"
        servers = [each for each in gateway.loading if each != ITSELF]
        return f"{', '.join(servers)} of {gateway.name}" if servers else gateway.name

    return " and ".join(map(name, gateways))


def _verified(
    model_folder: Path, shards: Path, catalogue_id: str | None
) -> tuple[Release, LogOffset]:
    """With where its ads came from."""
    try:
        model = Model.open(model_folder)
        listing = list_shards(shards, model)
        verify_snapshots(shards, listing)
    except (MuseError, OSError) as error:
        raise FailedPreconditionError(str(error)) from error
    if listing.log_offset.catalogue_id not in (None, catalogue_id):
        raise FailedPreconditionError(f"{shards}: built from another catalogue than this cluster's")
    return Release.of(model, shards, listing), listing.log_offset
