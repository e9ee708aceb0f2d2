"""One request's way through the cluster."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from typing import NamedTuple

from muse_jobs.arrays import Floats
from muse_jobs.errors import (
    DeadlineExceededError,
    InvalidInputError,
    MuseError,
    OverloadedError,
    UnavailableError,
)
from muse_jobs.ranking.encoder import Encoder
from muse_jobs.ranking.merge import Candidates, Matches, merge
from muse_jobs.search.query import Query
from muse_jobs.search.routing import Coverage, Router
from muse_jobs.tables.columns import day_number
from muse_jobs.tables.table import Table
from muse_server import wire
from muse_server.batcher import Batcher
from muse_server.gateway.links import ShardLink
from muse_server.gateway.requests import Ask, past_ads_of
from muse_server.hosting import run_model_work

_WAITING_SHARE = 0.9
"""Of the time left, what the shards get. The rest is for answering without those that are late."""


class Answer(NamedTuple):
    matches: Matches
    unavailable: list[str]


class Recommender:
    def __init__(
        self,
        encoder: Encoder,
        shards: Sequence[tuple[Coverage, ShardLink]],
        radius_km: float | None,
        rank_term: Floats,
        at: date | None,
    ) -> None:
        self._links: dict[str, ShardLink] = {}
        for coverage, link in shards:
            if coverage.shard in self._links:
                raise InvalidInputError(f"two shard servers hold {coverage.shard!r}")
            self._links[coverage.shard] = link
        self._router = Router([coverage for coverage, _ in shards], radius_km)
        self._encoder, self._rank_term, self._at = encoder, rank_term, at
        self._encoding = Batcher[Ask, Query](
            partial(run_model_work, ThreadPoolExecutor(1), self._encode)
        )

    async def recommend(self, ask: Ask, seconds: float) -> Answer:
        deadline = time.monotonic() + seconds * _WAITING_SHARE
        query = await self._encoding.submit(ask)
        routes: defaultdict[ShardLink, list[str]] = defaultdict(list)
        for shard in self._router.route(query):
            routes[self._links[shard]].append(shard)
        calls = {
            link.search(wire.pack_query(query, shards), deadline): shards
            for link, shards in routes.items()
        }
        try:
            if calls:
                await asyncio.wait(calls, timeout=deadline - time.monotonic())
        finally:
            for call in calls:
                call.cancel()
        failed = {call: error for call in calls if (error := _failure(call))}
        if calls and len(failed) == len(calls):
            raise _for_the_caller(list(failed.values()))
        found = [call.result() for call in calls if call not in failed]
        unavailable = sorted(shard for call in failed for shard in calls[call])
        return Answer(merge(found, self._rank_term, ask.page_size), unavailable)

    def _encode(self, asks: list[Ask]) -> list[Query]:
        seekers = Table.from_rows([ask.seeker for ask in asks])
        days = [day_number(self._at or date.today())] * len(asks)
        return self._encoder.queries(seekers, [ask.rules for ask in asks], days, past_ads_of(asks))


def _failure(call: asyncio.Future[Candidates]) -> BaseException | None:
    return DeadlineExceededError() if call.cancelled() else call.exception()


def _for_the_caller(errors: Sequence[BaseException]) -> MuseError:
    """Says what to do about it, and nothing of the cluster's addresses."""
    if all(isinstance(error, DeadlineExceededError) for error in errors):
        return DeadlineExceededError("no shard answered in time")
    overloaded = (error for error in errors if isinstance(error, OverloadedError))
    return next(overloaded, UnavailableError("no shard in reach is available; try again"))
