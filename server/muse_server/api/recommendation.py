"""`muse_jobs.v1.RecommendationService`."""

import asyncio
from collections.abc import Container
from dataclasses import asdict

from muse_jobs.errors import InvalidInputError, MuseError
from muse_jobs.places.gazetteer import Place
from muse_jobs.queries import reader
from muse_jobs.v1.reasons_pb2 import Reasons
from muse_jobs.v1.recommendation_pb2 import (
    BatchRecommendRequest,
    BatchRecommendResponse,
    Filter,
    RecommendRequest,
    RecommendResponse,
    RecommendSimilarRequest,
    Understood,
)
from muse_jobs.v1.records_pb2 import Ad
from muse_server.api.requests import read_page_size, read_request, read_similar_request
from muse_server.api.rpc import Context, rpc, seconds_left
from muse_server.api.titles import occupation_message
from muse_server.gateway.parsed_request import ParsedRequest
from muse_server.gateway.request_handler import RequestHandler
from muse_server.telemetry import logs

MAX_BATCH_REQUESTS = 100
MAX_BATCH_MATCHES = 10_000


class RecommendationServicer:
    def __init__(self, handler: RequestHandler) -> None:
        self._handler, self.has_room = handler, handler.admission.has_room

    @rpc("read")
    async def Recommend(self, request: RecommendRequest, context: Context) -> RecommendResponse:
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
        seconds, batch_id = seconds_left(context), self._handler.stamp_request_id()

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

    async def _respond(self, request: ParsedRequest, seconds: float) -> RecommendResponse:
        answer = await self._handler.answer(request, seconds)
        page, model_id, found, assignment, ads, places, reasons, understood, nearest_km, seeker = (
            answer
        )
        response = RecommendResponse(
            request_id=logs.request_id.get(),
            model_id=model_id,
            unavailable_regions=found.unavailable,
            stale_regions=found.stale,
            next_page_token=page.next_token,
            ad_fields_unavailable=ads is None and bool(request.ad_fields),
            reasons_unavailable=reasons is None,
            understood=understood and _understood_message(understood),
            nearest_km=nearest_km,
        )
        is_moved = understood and understood.place
        if "place" in request.row and "latitude" in seeker and not (request.stored_id or is_moved):
            where = response.seeker_place
            where.name = seeker["place"]
            where.latitude, where.longitude = seeker["latitude"], seeker["longitude"]
        if assignment:
            response.experiment, response.arm = assignment.experiment, assignment.arm
        for (ad_id, score), copies in zip(page.scores.items(), page.copies, strict=True):
            match = response.matches.add(ad_id=ad_id, score=score, copies=copies)
            if request.ad_fields and ads and ad_id in ads:
                _copy_fields(ads[ad_id], match.ad, request.ad_fields)
            if places and (place := places.get(ad_id)):
                match.place.CopyFrom(_place_message(place))
            if reasons and ad_id in reasons:
                match.reasons.CopyFrom(Reasons(**asdict(reasons[ad_id])))
        return response


def _understood_message(understood: reader.Understood) -> Understood:
    occupation, place, radius_km, filters, words, parts = understood
    return Understood(
        occupation=occupation and occupation_message(occupation),
        place=place and _place_message(place),
        radius_km=radius_km,
        filter=Filter(**vars(filters)),
        words=words,
        parts=[Understood.Part(field=part.field, text=part.text) for part in parts],
    )


def _place_message(place: Place) -> Understood.Place:
    return Understood.Place(name=place.name, latitude=place.latitude, longitude=place.longitude)


def _copy_fields(source: Ad, target: Ad, names: Container[str]) -> None:
    """`FieldMask.MergeMessage` would turn an unknown wage into a wage of 0."""
    target.CopyFrom(source)
    for descriptor, _ in source.ListFields():
        if descriptor.name not in names:
            target.ClearField(descriptor.name)
