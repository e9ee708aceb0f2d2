"""Getting one query's candidates from every shard in reach, whichever replicas fail."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from opentelemetry.trace import Span

from muse_jobs.errors import DeadlineExceededError, MuseError, OverloadedError, UnavailableError
from muse_jobs.index.query import Query
from muse_jobs.ranking.merge import Candidates, distinct
from muse_server.cluster import wire
from muse_server.cluster.replica import Found, Replica
from muse_server.cluster.replica_pool import Routes, preference
from muse_server.telemetry import metrics, traces

_PATIENCE_SECONDS = 1.0
_PATIENCE_SHARE = 0.4
"""A replica that is silent for this share of the time allowed is doubled by another."""


class Gathered(NamedTuple):
    parts: list[Candidates]
    unavailable: list[str]
    """Regions that did not answer."""
    stale: list[str]
    """Regions that a lagging replica answered for."""


class _Call(NamedTuple):
    replica: Replica
    shards: list[str]
    sent_at: float
    span: Span


class FanOut:
    def __init__(
        self, routes: Routes, release_id: str, ranker: str, query: Query, deadline: float
    ) -> None:
        self._routes, self._release_id, self._ranker = routes, release_id, ranker
        self._query, self._deadline = routes.router.region_map.placed(query), deadline
        self._missing = set(routes.router.route(query))
        self._stale: set[str] = set()
        self._tried: set[tuple[str, Replica]] = set()
        self._calls: dict[asyncio.Future[Found], _Call] = {}
        self._parts: list[Candidates] = []
        self._errors: list[BaseException] = []

    async def gather(self, *, required: bool = True) -> Gathered:
        """Raises only if an answer is `required` and no shard gave one."""
        patience = min(_PATIENCE_SECONDS, _PATIENCE_SHARE * (self._deadline - time.monotonic()))
        try:
            while self._missing and (left := self._deadline - time.monotonic()) > 0:
                self._send(self._unattended(patience))
                if not any(
                    self._missing.intersection(call.shards) for call in self._calls.values()
                ):
                    break
                done, _ = await asyncio.wait(
                    self._calls, timeout=min(left, patience / 4), return_when="FIRST_COMPLETED"
                )
                for future in done:
                    self._finish(future)
        finally:
            for future in list(self._calls):
                future.cancel()
                self._finish(future)
        if required and self._missing and not self._parts:
            raise self._for_the_caller()
        regions_of = self._routes.regions_of
        return Gathered(self._parts, regions_of(self._missing), regions_of(self._stale))

    def _unattended(self, patience: float) -> set[str]:
        """A replica that is slow but answers others is left alone, lest retries add to a rush."""
        silent_since = time.monotonic() - patience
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
                for replica in self._routes.holders[shard]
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
        """One server asked for several shards reranks 1,000 ads in all, not 1,000 of each."""
        return preference(replica, self._release_id), not is_called, replica.load, random.random()

    def _finish(self, future: asyncio.Future[Found]) -> None:
        call = self._calls.pop(future)
        error = DeadlineExceededError() if future.cancelled() else future.exception()
        if error:
            self._errors.append(error)
        else:
            candidates, stale = future.result()
            self._parts.append(candidates)
            self._stale.update(call.shards if stale else ())
            if not self._missing.issuperset(call.shards):  # Its double answered too.
                self._parts = [distinct(self._parts)]
            self._missing.difference_update(call.shards)
        code = "OK" if error is None else getattr(error, "status", MuseError.status).name
        if future.cancelled() and time.monotonic() < self._deadline:
            code = "CANCELLED"  # Its double answered, or the caller left.
        for shard in call.shards:
            metrics.series(metrics.SHARD_CALLS, shard, code).inc()
            metrics.series(metrics.SHARD_SECONDS, shard).observe(time.monotonic() - call.sent_at)
        call.span.set_attributes(
            {"muse.shards": call.shards, "server.address": call.replica.address, "muse.code": code}
        )
        call.span.end()

    def _for_the_caller(self) -> MuseError:
        """Says what to do about it, and nothing of the cluster's addresses."""
        kinds = {type(error) for error in self._errors}
        if OverloadedError in kinds:
            return OverloadedError("too many requests are waiting; try again later")
        if kinds == {DeadlineExceededError} or time.monotonic() >= self._deadline:
            return DeadlineExceededError("no shard answered in time")
        return UnavailableError("no shard in reach is available; try again")
