"""One request's way through the cluster."""

import logging
import time
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from muse_jobs.errors import (
    DeadlineExceededError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from muse_jobs.features.history import MAX_PAST_ADS
from muse_jobs.ranking.rankers import SIMILAR
from muse_jobs.ranking.reasons import Reasons
from muse_jobs.v1.records_pb2 import Ad
from muse_server.gateway.admission import Admission
from muse_server.gateway.fan_out import FanOut
from muse_server.gateway.paging import Page
from muse_server.gateway.release_manager import LoadedRelease, ReleaseManager
from muse_server.gateway.requests import ParsedRequest
from muse_server.gateway.store import Store
from muse_server.telemetry import metrics, traces

ResultT = TypeVar("ResultT")
_WAITING_SHARE = 0.9
"""Of the time left, what a stage may wait. The rest is for answering without what is late."""
_log = logging.getLogger(__name__)


class Answer(NamedTuple):
    page: Page
    model_id: str
    unavailable: list[str]
    stale: list[str]
    ads: dict[str, Ad] | None
    """By id, if they or their reasons were asked for. `None` if the catalogue did not answer."""
    reasons: dict[str, Reasons] | None
    """By ad id, if they were asked for. `None` if they could not be had."""


class Recommender:
    def __init__(self, serving: ReleaseManager, store: Store, admission: Admission) -> None:
        self._serving, self._store, self.admission = serving, store, admission

    async def recommend(
        self, ask: ParsedRequest, seconds: float, using: LoadedRelease | None = None
    ) -> Answer:
        with self.admission.place():
            deadline = time.monotonic() + seconds
            return await self._answer(using or self._serving.current, ask, deadline)

    async def _answer(self, loaded: LoadedRelease, ask: ParsedRequest, deadline: float) -> Answer:
        def allowance() -> float:
            return (deadline - time.monotonic()) * _WAITING_SHARE

        if ask.stored_id:
            ask = await self._with_subject(ask, allowance())
        with traces.stage("encode"):
            query = await loaded.encode(ask)
        if loaded.routes is None:
            raise UnavailableError("no shard is available; try again")
        ranker = ask.ranker or loaded.default_ranker
        fan_out = partial(FanOut, loaded.routes, loaded.release.id, ranker)
        with traces.stage("fan_out"):
            gathering = fan_out(query, time.monotonic() + allowance())
            parts, unavailable, stale = await gathering.gather()
        with traces.stage("merge"):
            page = ask.paging.cut(parts, loaded.rank_terms[ranker])
        if page.is_crowded_out:
            with traces.stage("fan_out"):
                capped = replace(query, cap=ask.paging.cap)
                more = await fan_out(capped, time.monotonic() + allowance()).gather(required=False)
            unavailable = sorted({*unavailable, *more.unavailable})
            stale = sorted({*stale, *more.stale})
            with traces.stage("merge"):
                page = ask.paging.cut(parts, loaded.rank_terms[ranker], more.parts)
        if unavailable:
            if ask.require_complete:
                raise UnavailableError(f"these regions did not answer: {', '.join(unavailable)}")
            metrics.PARTIAL_ANSWERS.inc()
            _log.info("partial answer", extra={"fields": {"unavailable_regions": unavailable}})
        if stale and ask.require_complete:
            raise UnavailableError(f"these regions lag behind the catalogue: {', '.join(stale)}")
        ads: dict[str, Ad] | None = {}
        if (ask.ad_fields or ask.include_reasons) and (ids := list(page.matches)):
            reading = self._store.read(lambda stores: stores.ads.ever.get(ids), allowance())
            ads = await _unless_unavailable(reading, ask)
        reasons: dict[str, Reasons] | None = None if ask.include_reasons and ads is None else {}
        if ask.include_reasons and ads:
            with traces.stage("explain"):
                explaining = loaded.explain(ask, query, ads, allowance())
                reasons = await _unless_unavailable(explaining, ask)
        return Answer(page, loaded.release.model_id, unavailable, stale, ads, reasons)

    async def _with_subject(self, ask: ParsedRequest, seconds: float) -> ParsedRequest:
        id_, read = ask.stored_id, self._store.read
        if ask.ranker != SIMILAR:
            return ask.with_profile(
                await read(lambda stores: stores.seekers.profile(id_, MAX_PAST_ADS), seconds)
            )
        if not (found := await read(lambda stores: stores.ads.ever.get([id_]), seconds)):
            raise NotFoundError("ad_id is not in the catalogue")
        return ask.with_ad(found[id_])


async def _unless_unavailable(extra: Awaitable[ResultT], ask: ParsedRequest) -> ResultT | None:
    try:
        return await extra
    except (UnavailableError, DeadlineExceededError, OverloadedError):
        if ask.require_complete:
            raise
        return None
