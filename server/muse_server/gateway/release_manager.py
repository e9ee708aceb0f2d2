"""The releases that a gateway has loaded, and the one that takes the traffic."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial

import numpy as np

from muse_jobs.errors import FailedPreconditionError, InvalidInputError, UnavailableError
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.query import Query, QueryFilter
from muse_jobs.model.folder import Model
from muse_jobs.ranking.rankers import RANKERS, SIMILAR, open_ranker, ranker_name
from muse_jobs.ranking.reasons import Explainer, Reasons
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.messages import read_stored_ad
from muse_jobs.schema.table import Table
from muse_jobs.v1.records_pb2 import Ad
from muse_server.cluster.batcher import Batcher
from muse_server.cluster.releases import IDLE_SECONDS, Release, Rollout, failure_of
from muse_server.cluster.replica_pool import ReplicaPool, Routes
from muse_server.cluster.runtimes import Runtimes
from muse_server.cluster.workers import Workers
from muse_server.gateway.requests import ParsedRequest, past_ads_of
from muse_server.options import GatewayOptions

TICK_SECONDS = 0.1
_START_SECONDS = 60.0
_RETRY_SECONDS = 30.0
_LINGER_SHARE, _LONGEST_LINGER_SECONDS = 0.4, 0.015
_log = logging.getLogger(__name__)


class LoadedRelease:
    """One release. A request uses one from start to end, so vectors of two models never meet."""

    def __init__(
        self, release: Release, model: Model, runtimes: Runtimes, gateway_options: GatewayOptions
    ) -> None:
        runtime = runtimes.of(model)
        self.release, self.radius_km = release, model.card.radius_km
        self.encoder, self._at = Encoder.of(model, runtime), gateway_options.at
        self.default_ranker = ranker_name(model, gateway_options.tier, gateway_options.ranker)
        self.rank_terms = {
            name: open_ranker(name, model, runtime).rank_term for name in (*RANKERS, SIMILAR)
        }
        self.routes: Routes | None = None
        self.needed_at = time.monotonic()
        self._worker, most = Workers("the model"), gateway_options.max_requests
        self._is_light = runtimes.are_embedded and not (
            model.card.has_taxonomy or model.card.has_encoder
        )
        self._seekers = Batcher(self._encode_seekers, max_waiting=most, linger=self._spare_seconds)
        self._ads = Batcher[ParsedRequest, Query](
            partial(self._worker.run, self._encode_ads), max_waiting=most
        )
        self._explainer = Explainer(self.encoder, model.card.facets)
        # A thread of its own, so that no request queues behind another's reasons.
        self._explaining = Workers("the model", max_waiting=most)

    def encode(self, ask: ParsedRequest) -> asyncio.Future[Query]:
        return (self._ads if ask.ranker == SIMILAR else self._seekers).submit(ask)

    async def explain(
        self, ask: ParsedRequest, query: Query, ads: Mapping[str, Ad], seconds: float
    ) -> dict[str, Reasons]:
        def explain() -> dict[str, Reasons]:
            seekers = Table.from_rows([ask.subject] * len(ads))
            table = Table.from_rows([read_stored_ad(ad) for ad in ads.values()])
            reasons = self._explainer.explain(seekers, np.tile(query.vector, (len(ads), 1)), table)
            return dict(zip(ads, reasons, strict=True))

        return await self._explaining.run(explain, seconds=seconds)

    def warm_up(self, *, with_titles: bool) -> None:
        anyone = Table.from_rows([{"title": "warm-up"} if with_titles else {}])
        for encode in (self.encoder.queries, self.encoder.ad_queries):
            if not np.isfinite(encode(anyone, [QueryFilter()], [None])[0].vector).all():
                raise FailedPreconditionError(
                    f"{self.release.model}: failed its warm-up: a vector is not finite"
                )

    def _spare_seconds(self) -> float:
        """A batch costs as much to encode as a dozen seekers, and a query that would only queue at
        the shards can as well wait here for others. With a server idle, none waits.
        """
        holders = self.routes.holders.values() if self.routes else ()
        queues = (each.queue_seconds for replicas in holders for each in replicas)
        return min(_LINGER_SHARE * min(queues, default=0), _LONGEST_LINGER_SECONDS)

    async def _encode_seekers(self, asks: list[ParsedRequest]) -> list[Query]:
        def encode() -> list[Query]:
            return self.encoder.queries(*self._columns(asks), past_ads_of(asks))

        # A millisecond or two of Python costs less here than in a thread that vies with this one.
        if self._is_light and not any(ask.past for ask in asks):
            return encode()
        return await self._worker.run(encode)

    def _encode_ads(self, asks: list[ParsedRequest]) -> list[Query]:
        return self.encoder.ad_queries(*self._columns(asks))

    def _columns(
        self, asks: list[ParsedRequest]
    ) -> tuple[Table, list[QueryFilter], list[int | None]]:
        days: list[int | None] = [day_number(self._at or date.today())] * len(asks)
        return Table.from_rows([ask.subject for ask in asks]), [ask.filters for ask in asks], days


class ReleaseManager:
    """Loads what the shard servers say is wanted, and moves on once they can serve it."""

    current: LoadedRelease

    def __init__(
        self,
        model: Model,
        replica_pool: ReplicaPool,
        runtimes: Runtimes,
        gateway_options: GatewayOptions,
    ) -> None:
        self._model, self._replica_pool = model, replica_pool
        self._runtimes, self._options = runtimes, gateway_options
        self.loaded: dict[str, LoadedRelease] = {}
        self.failures: dict[tuple[str, int], str] = {}
        """By release and generation."""

    @property
    def can_encode(self) -> bool:
        return self._runtimes.are_available

    async def start(self) -> None:
        """Waits for a first word from every server, so that no early answer is partial."""
        deadline = time.monotonic() + _START_SECONDS
        while not (
            self._replica_pool.rollouts
            and all(each.report or each.problem for each in self._replica_pool.replicas)
        ):
            if self._replica_pool.strays and not self._replica_pool.replicas:
                raise InvalidInputError("no shard server has this gateway's --database")
            if time.monotonic() > deadline:
                problems = (
                    f"{each.address}: {each.problem}" for each in self._replica_pool.replicas
                )
                raise UnavailableError(f"no shard server answers: {next(problems, 'none found')}")
            await asyncio.sleep(TICK_SECONDS)
        rollouts = self._replica_pool.rollouts
        ours = next(filter(self._fits, rollouts), None)
        if ours is None or ours.active is None:
            theirs = rollouts[0].active and rollouts[0].active.model_id
            raise InvalidInputError(
                f"the shard servers hold model {theirs}, not {self._model.card.id}"
            )
        self.current = await asyncio.to_thread(self._load, ours.active, with_titles=False)
        self.loaded[ours.active.id] = self.current
        self.refresh_routes()

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.gather(_every_tick(self.refresh_routes), self._load_and_switch())

    def _fits(self, rollout: Rollout) -> bool:
        """With no catalogue to say otherwise, the model is the one that we were given."""
        return rollout.generation > 0 or any(
            release.model_id == self._model.card.id for release in rollout.wanted
        )

    def refresh_routes(self) -> None:
        for id_, loaded in self.loaded.items():
            loaded.routes = self._replica_pool.routes(id_, loaded.radius_km, loaded.routes)

    async def _load_and_switch(self) -> None:
        while True:
            if rollout := next(filter(self._fits, self._replica_pool.rollouts), None):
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
            self._runtimes.keep_only([each.release.model_id for each in self.loaded.values()])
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
        """The title matcher takes seconds to load. At a rollout, no caller should wait for that."""
        given = release.model_id == self._model.card.id
        model = self._model if given else Model.open(release.model)
        loaded = LoadedRelease(release, model, self._runtimes, self._options)
        loaded.warm_up(with_titles=with_titles)
        return loaded


def _unserved(loaded: LoadedRelease) -> float:
    """The share of its shards that no server answers for."""
    return len(loaded.routes.unserved) / len(loaded.routes.holders) if loaded.routes else 2


async def _every_tick(step: Callable[[], None]) -> None:
    while True:
        step()
        await asyncio.sleep(TICK_SECONDS)
