"""The recommender's backend in a gateway: it sends a query to every shard in reach.

A replica that fails is replaced by another at once. One that stays silent for the hedge delay gets
a hedged request: the same query goes to another replica, and the first answer wins.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opentelemetry.trace import Span

from muse_jobs.errors import DeadlineExceededError, MuseError, OverloadedError, UnavailableError
from muse_jobs.index.query import Query
from muse_jobs.ranking.backend import Found
from muse_jobs.ranking.merge import Candidates, distinct
from muse_jobs.ranking.rankers import Ranker
from muse_server.cluster import wire
from muse_server.cluster.replica import Replica, ShardAnswer
from muse_server.cluster.replica_pool import Routes, preference
from muse_server.telemetry import metrics, traces

_LONGEST_HEDGE_DELAY_SECONDS = 1.0
_HEDGE_DELAY_SHARE = 0.4
"""Of the time that the search may take."""
_WAITING_SHARE = 0.9


def time_to_wait(deadline: float) -> float:
    """How long a stage may wait. The rest of the time is for answering without what is late."""
    return (deadline - time.monotonic()) * _WAITING_SHARE


class ShardServers:
    """The shards of one release."""

    def __init__(self, release_id: str) -> None:
        self.release_id = release_id
        self.routes: Routes | None = None
        """The release manager keeps them up to date."""

    @property
    def replicas(self) -> dict[str, list[Replica]]:
        return self.routes.replicas if self.routes else {}

    def one_of_each(self) -> set[Replica]:
        """The healthiest replica of each shard that has one."""
        usable = ([each for each in own if each.is_worth_trying] for own in self.replicas.values())
        return {
            min(own, key=lambda replica: (preference(replica, self.release_id), replica.load))
            for own in usable
            if own
        }

    async def search(
        self, queries: Sequence[Query], ranker: Ranker, deadline: float
    ) -> list[Found]:
        """A request has one query. Each `Replica` batches the queries of concurrent requests."""
        if self.routes is None:
            raise UnavailableError("no shard is available; try again")
        until = time.monotonic() + time_to_wait(deadline)
        with traces.stage("fan_out"):
            return [
                await _FanOut(self.routes, self.release_id, ranker.name, query, until).gather()
                for query in queries
            ]


class _Call(NamedTuple):
    replica: Replica
    shards: list[str]
    sent_at: float
    span: Span


class _FanOut:
    def __init__(
        self, routes: Routes, release_id: str, ranker: str, query: Query, deadline: float
    ) -> None:
        self._routes, self._release_id, self._ranker = routes, release_id, ranker
        self._query, self._deadline = routes.router.region_map.placed(query), deadline
        self._missing = set(routes.router.route(query))
        self._stale: set[str] = set()
        self._tried: set[tuple[str, Replica]] = set()
        self._calls: dict[asyncio.Future[ShardAnswer], _Call] = {}
        self._parts: list[Candidates] = []
        self._errors: list[BaseException] = []

    async def gather(self) -> Found:
        """Raises if no shard answers, unless the query is a second search, under a cap."""
        seconds = self._deadline - time.monotonic()
        hedge_delay = min(_LONGEST_HEDGE_DELAY_SECONDS, _HEDGE_DELAY_SHARE * seconds)
        try:
            while self._missing and (left := self._deadline - time.monotonic()) > 0:
                self._send(self._shards_to_call(hedge_delay))
                if not any(
                    self._missing.intersection(call.shards) for call in self._calls.values()
                ):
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
        regions_of = self._routes.regions_of
        return Found(self._parts, regions_of(self._missing), regions_of(self._stale))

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

    def _send(self, shards: Iterable[str]) -> None:
        chosen: defaultdict[Replica, list[str]] = defaultdict(list)
        for shard in shards:
            untried = [
                replica
                for replica in self._routes.replicas[shard]
                if replica.is_worth_trying and (shard, replica) not in self._tried
            ]
            if untried:
                best = untried[0]
                if len(untried) > 1:
                    best = min(untried, key=lambda replica: self._cost(replica, replica in chosen))
                chosen[best].append(shard)
                self._tried.add((shard, best))
        for replica, own in chosen.items():
            span, carrier = traces.sending_span("shard")
            packed = wire.pack_query(
                self._query,
                release_id=self._release_id,
                shards=own,
                ranker=self._ranker,
                trace=carrier,
            )
            call = _Call(replica, own, time.monotonic(), span)
            self._calls[replica.search(packed, self._deadline)] = call

    def _cost(self, replica: Replica, is_called: bool) -> tuple[int, bool, int, float]:
        """Prefers a server that is called anyway: it reranks 1,000 ads in all, not per shard."""
        return preference(replica, self._release_id), not is_called, replica.load, random.random()

    def _finish(self, future: asyncio.Future[ShardAnswer]) -> None:
        call = self._calls.pop(future)
        error = DeadlineExceededError() if future.cancelled() else future.exception()
        if error:
            self._errors.append(error)
        else:
            candidates, stale = future.result()
            self._parts.append(candidates)
            self._stale.update(call.shards if stale else ())
            if not self._missing.issuperset(call.shards):  # A hedged request also answered.
                self._parts = [distinct(self._parts)]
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
            return OverloadedError("too many requests are waiting; try again later")
        if kinds == {DeadlineExceededError} or time.monotonic() >= self._deadline:
            return DeadlineExceededError("no shard answered in time")
        return UnavailableError("no shard in reach is available; try again")
