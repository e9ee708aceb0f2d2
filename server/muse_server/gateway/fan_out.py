"""The recommender's backend in a gateway: it sends a query to every shard in reach.

A replica that fails is replaced by another at once. One that stays silent for the hedge delay gets
a hedged request: the same query goes to another replica, and the first answer wins.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from opentelemetry.trace import Span

from muse_jobs.errors import DeadlineExceededError, MuseError, OverloadedError, UnavailableError
from muse_jobs.features.inferred_skills import Skills
from muse_jobs.index.embedded_ads import EmbeddedAd
from muse_jobs.index.partitioning import ANYWHERE_SHARD
from muse_jobs.index.query import CANDIDATES, Query
from muse_jobs.ranking.backend import Found
from muse_jobs.ranking.merge import Candidates, distinct
from muse_jobs.ranking.rankers import Ranker
from muse_server.cluster import wire
from muse_server.cluster.batcher import REFUSAL
from muse_server.cluster.lanes import lane_of
from muse_server.cluster.releases import Release
from muse_server.cluster.remote_replica import RemoteReplica, ShardAnswer
from muse_server.cluster.replica_pool import ReplicaPool, Routes, preference, regions_of
from muse_server.gateway.shares import share_of
from muse_server.telemetry import metrics, traces

_LONGEST_HEDGE_DELAY_SECONDS = 1.0
_HEDGE_DELAY_SHARE = 0.4
"""Of the time that the search may take."""
_LINGER_SHARE, _LONGEST_LINGER_SECONDS = 0.4, 0.015
_WAITING_SHARE = 0.9


def time_to_wait(deadline: float) -> float:
    """How long a stage may wait. The rest of the time is for answering without what is late."""
    return (deadline - time.monotonic()) * _WAITING_SHARE


class RemoteCluster(ReplicaPool):
    def shards_of(self, release: Release, radius_km: float | None) -> "ShardServers":
        return ShardServers(release.id, radius_km, self)


class ShardServers:
    """The shards of one release."""

    def __init__(self, release_id: str, radius_km: float | None, pool: ReplicaPool) -> None:
        self.release_id, self._radius_km, self._pool = release_id, radius_km, pool
        self.routes: Routes | None = None

    def refresh(self) -> None:
        self.routes = self._pool.routes(self.release_id, self._radius_km, self.routes)

    @property
    def replicas(self) -> dict[str, list[RemoteReplica]]:
        return self.routes.replicas if self.routes else {}

    @property
    def unserved(self) -> list[str] | None:
        return self.routes.unserved if self.routes else None

    async def linger(self) -> None:
        holders = {replica for own in self.replicas.values() for replica in own}
        if queued := min((each.queue_seconds for each in holders), default=0):
            await asyncio.sleep(min(_LINGER_SHARE * queued, _LONGEST_LINGER_SECONDS))

    async def inferred_skills(self, digests: Collection[int], seconds: float) -> dict[int, Skills]:
        """Asks the healthiest replica of each shard that has one."""
        usable = ([each for each in own if each.is_worth_trying] for own in self.replicas.values())
        chosen = {
            min(own, key=lambda replica: (preference(replica, self.release_id), replica.load))
            for own in usable
            if own
        }
        calls = (each.inferred_skills(self.release_id, digests, seconds) for each in chosen)
        return {key: each for part in await asyncio.gather(*calls) for key, each in part.items()}

    def embedded_ads(self, positions: Mapping[str, int]) -> dict[str, EmbeddedAd]:
        """Asking every server for them would cost about as much as embedding them."""
        return {}

    async def search(
        self, queries: Sequence[Query], ranker: Ranker, deadline: float
    ) -> list[Found]:
        """A request has one query. Each replica batches the queries of concurrent requests."""
        if self.routes is None:
            raise UnavailableError("no shard is available; try again")
        until = time.monotonic() + time_to_wait(deadline)
        with traces.stage("fan_out"):
            return [
                await _FanOut(self.routes, self.release_id, ranker, query, until).gather()
                for query in queries
            ]


class _Call(NamedTuple):
    replica: RemoteReplica
    shards: list[str]
    sent_at: float
    span: Span
    depth: int


class _FanOut:
    def __init__(
        self, routes: Routes, release_id: str, ranker: Ranker, query: Query, deadline: float
    ) -> None:
        self._routes, self._release_id, self._ranker = routes, release_id, ranker
        self._query, self._deadline = routes.router.region_map.placed(query), deadline
        nearness = routes.router.route(query)
        self._order = sorted(nearness, key=lambda shard: shard == ANYWHERE_SHARD)
        self._missing, self._nearness = set(nearness), nearness
        self._is_shared = not query.cap
        self._cut_short: list[tuple[list[str], float]] = []
        """For each server that filled its share: its shards, and that share's lowest score."""
        self._stale, self._answered = set[str](), set[str]()
        self._tried: set[tuple[str, RemoteReplica]] = set()
        self._calls: dict[asyncio.Future[ShardAnswer], _Call] = {}
        self._parts: list[Candidates] = []
        self._errors: list[BaseException] = []

    async def gather(self) -> Found:
        """Raises if no shard answers, unless the query is a second search, under a cap."""
        seconds = self._deadline - time.monotonic()
        hedge_delay = min(_LONGEST_HEDGE_DELAY_SECONDS, _HEDGE_DELAY_SHARE * seconds)
        try:
            while (left := self._deadline - time.monotonic()) > 0:
                if seconds - left > hedge_delay:  # A silent server's share may never come.
                    self._reopen()
                self._send(self._shards_to_call(hedge_delay))
                if not any(
                    self._missing.intersection(call.shards) for call in self._calls.values()
                ):
                    if self._reopen():
                        continue
                    break
                done, _ = await asyncio.wait(
                    self._calls, timeout=min(left, hedge_delay / 4), return_when="FIRST_COMPLETED"
                )
                for future in done:
                    self._finish(future)
        finally:
            for future in list(self._calls):
                future.cancel()
                self._finish(future)
        if self._missing and not self._parts and not self._query.cap:
            raise self._error_for_caller()
        self._reopen()  # With no time to ask again, the answer says what it may lack.
        regions = self._routes.regions
        return Found(
            self._parts, regions_of(regions, self._missing), regions_of(regions, self._stale)
        )

    def _reopen(self) -> bool:
        """Whether any server may have left out a candidate. Its shards are then missing again."""
        if not self._cut_short:
            return False
        scores = np.concatenate([part.first_scores for part in self._parts])
        last = np.partition(scores, -CANDIDATES)[-CANDIDATES] if len(scores) >= CANDIDATES else None
        shards = {
            shard
            for own, least in self._cut_short
            if last is None or least >= last
            for shard in own
        }
        self._cut_short, self._is_shared = [], False
        self._missing |= shards
        self._tried = {each for each in self._tried if each[0] not in shards}
        return bool(shards)

    def _shards_to_call(self, hedge_delay: float) -> set[str]:
        """A slow replica that still answers other queries is not hedged: that would add load."""
        silent_since = time.monotonic() - hedge_delay
        return self._missing.difference(
            *(
                call.shards
                for call in self._calls.values()
                if max(call.sent_at, call.replica.answered_at) > silent_since
            )
        )

    def _send(self, shards: Collection[str]) -> None:
        chosen: defaultdict[RemoteReplica, list[str]] = defaultdict(list)
        for shard in filter(shards.__contains__, self._order):
            untried = [
                replica
                for replica in self._routes.replicas[shard]
                if replica.is_worth_trying and (shard, replica) not in self._tried
            ]
            if untried:
                best = untried[0]
                if len(untried) > 1:
                    best = min(untried, key=lambda replica: self._cost(replica, [*chosen]))
                chosen[best].append(shard)
                self._tried.add((shard, best))
        for replica, own in chosen.items():
            span, carrier = traces.sending_span("shard")
            depth = (
                share_of(own, self._nearness, self._routes.ads) if self._is_shared else CANDIDATES
            )
            ads = sum(map(self._routes.ads.__getitem__, own))
            packed = wire.pack_query(
                self._query,
                depth=depth,
                release_id=self._release_id,
                shards=own,
                ranker=self._ranker.name,
                trace=carrier,
            )
            call = _Call(replica, own, time.monotonic(), span, depth)
            lane = lane_of(self._query, self._ranker, ads)
            self._calls[replica.search(packed, lane, self._deadline)] = call

    def _cost(
        self, replica: RemoteReplica, called: list[RemoteReplica]
    ) -> tuple[int, int, int, float]:
        """Prefers a server that is called anyway, since each call has a fixed cost.

        It is always the first such, so that a write which one answer shows is in the next too.
        """
        order = called.index(replica) if replica in called else len(called)
        return preference(replica, self._release_id), order, replica.load, random.random()

    def _finish(self, future: asyncio.Future[ShardAnswer]) -> None:
        call = self._calls.pop(future)
        error = DeadlineExceededError() if future.cancelled() else future.exception()
        if error:
            self._errors.append(error)
        else:
            candidates, stale = future.result()
            self._parts.append(candidates)
            self._stale.update(call.shards if stale else ())
            if call.depth < CANDIDATES and len(candidates.first_scores) >= call.depth:
                last = np.partition(candidates.first_scores, -call.depth)[-call.depth]
                self._cut_short.append((call.shards, float(last)))
            if not self._answered.isdisjoint(call.shards):  # It was hedged, or asked again.
                self._parts = [distinct(self._parts)]
            self._answered.update(call.shards)
            self._missing.difference_update(call.shards)
        code = "OK" if error is None else getattr(error, "status", MuseError.status).name
        if future.cancelled() and time.monotonic() < self._deadline:
            code = "CANCELLED"  # A hedged request won, or the caller left.
        for shard in call.shards:
            metrics.series(metrics.SHARD_CALLS, shard, code).inc()
            metrics.series(metrics.SHARD_SECONDS, shard).observe(time.monotonic() - call.sent_at)
        call.span.set_attributes(
            {"muse.shards": call.shards, "server.address": call.replica.address, "muse.code": code}
        )
        call.span.end()

    def _error_for_caller(self) -> MuseError:
        """It tells the caller what to do, and reveals none of the cluster's addresses."""
        kinds = {type(error) for error in self._errors}
        if OverloadedError in kinds:
            return OverloadedError(REFUSAL)
        if kinds == {DeadlineExceededError} or time.monotonic() >= self._deadline:
            return DeadlineExceededError("no shard answered in time")
        return UnavailableError("no shard in reach is available; try again")
