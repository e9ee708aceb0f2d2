"""`muse_jobs.v1.RecommendationService`."""

import asyncio
from collections.abc import Container
from dataclasses import asdict, replace

from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.ab_tests.definition import Experiment
from muse_jobs.errors import InvalidInputError, MuseError
from muse_jobs.v1.reasons_pb2 import Reasons
from muse_jobs.v1.recommendation_pb2 import (
    BatchRecommendRequest,
    BatchRecommendResponse,
    RecommendRequest,
    RecommendResponse,
    RecommendSimilarRequest,
)
from muse_jobs.v1.records_pb2 import Ad
from muse_server.api.rpc import Context, rpc, seconds_left
from muse_server.gateway.recommender import Recommender
from muse_server.gateway.requests import (
    ParsedRequest,
    read_page_size,
    read_request,
    read_similar_request,
)
from muse_server.telemetry import logs

MAX_BATCH_REQUESTS = 100
MAX_BATCH_MATCHES = 10_000


class RecommendationServicer:
    def __init__(self, recommender: Recommender, experiment: Experiment | None = None) -> None:
        self._recommender, self._experiment = recommender, experiment

    @rpc("read")
    async def Recommend(self, request: RecommendRequest, context: Context) -> RecommendResponse:
        self._recommender.admission.require_room()
        return await self._respond(read_request(request), seconds_left(context))

    @rpc("read")
    async def RecommendSimilar(
        self, request: RecommendSimilarRequest, context: Context
    ) -> RecommendResponse:
        return await self._respond(read_similar_request(request), seconds_left(context))

    @rpc("read")
    async def BatchRecommend(
        self, request: BatchRecommendRequest, context: Context
    ) -> BatchRecommendResponse:
        if len(request.requests) > MAX_BATCH_REQUESTS:
            raise InvalidInputError(f"requests must have at most {MAX_BATCH_REQUESTS} items")
        sizes = (read_page_size(max(each.page_size, 0)) for each in request.requests)
        if sum(sizes) > MAX_BATCH_MATCHES:
            raise InvalidInputError(f"requests must ask for at most {MAX_BATCH_MATCHES:,} matches")
        seconds, batch_id = seconds_left(context), logs.request_id.get()

        async def result_of(number: int, one: RecommendRequest) -> BatchRecommendResponse.Result:
            logs.request_id.set(f"{batch_id}-{number}")
            try:
                response = await self._respond(read_request(one), seconds)
            except MuseError as error:
                failure = {"code": error.status.value[0], "message": str(error)}
                return BatchRecommendResponse.Result(failure=failure)
            return BatchRecommendResponse.Result(response=response)

        results = await asyncio.gather(*(result_of(*each) for each in enumerate(request.requests)))
        return BatchRecommendResponse(results=results)

    async def _respond(self, ask: ParsedRequest, seconds: float) -> RecommendResponse:
        experiment, seeker_id = self._experiment, ask.stored_id or ask.subject.get("seeker_id")
        if experiment is None or ask.ranker or not seeker_id:
            return await self._rank(ask, seconds)
        arm = experiment.arm_of(seeker_id)
        logs.request_id.set(Assignment(experiment.name, arm).stamp(logs.request_id.get()))
        response = await self._rank(replace(ask, ranker=experiment.arms[arm].ranker), seconds)
        response.experiment, response.arm = experiment.name, arm
        return response

    async def _rank(self, ask: ParsedRequest, seconds: float) -> RecommendResponse:
        answer = await self._recommender.recommend(ask, seconds)
        page, model_id, unavailable, stale, ads, reasons = answer
        response = RecommendResponse(
            request_id=logs.request_id.get(),
            model_id=model_id,
            unavailable_regions=unavailable,
            stale_regions=stale,
            next_page_token=page.next_token,
            ad_fields_unavailable=ads is None and bool(ask.ad_fields),
            reasons_unavailable=reasons is None,
        )
        for ad_id, score in page.matches.items():
            match = response.matches.add(ad_id=ad_id, score=score)
            if ask.ad_fields and ads and ad_id in ads:
                _copy_fields(ads[ad_id], match.ad, ask.ad_fields)
            if reasons and ad_id in reasons:
                match.reasons.CopyFrom(Reasons(**asdict(reasons[ad_id])))
        return response


def _copy_fields(source: Ad, target: Ad, names: Container[str]) -> None:
    """`FieldMask.MergeMessage` would turn an unknown wage into a wage of 0."""
    target.CopyFrom(source)
    for descriptor, _ in source.ListFields():
        if descriptor.name not in names:
            target.ClearField(descriptor.name)
