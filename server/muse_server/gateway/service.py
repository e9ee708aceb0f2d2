"""`muse_jobs.v1.RecommendationService`."""

import uuid

import grpc

from muse_jobs.v1.recommendation_pb2 import Match, RecommendRequest, RecommendResponse
from muse_server.gateway.recommender import Recommender
from muse_server.gateway.requests import read_request
from muse_server.hosting import with_status_codes

_DEFAULT_DEADLINE_SECONDS = 10.0


class RecommendationServicer:
    def __init__(self, recommender: Recommender, model_id: str) -> None:
        self._recommender, self._model_id = recommender, model_id

    @with_status_codes
    async def Recommend(
        self, request: RecommendRequest, context: grpc.aio.ServicerContext
    ) -> RecommendResponse:
        seconds = context.time_remaining()
        (ad_ids, scores), unavailable = await self._recommender.recommend(
            read_request(request), _DEFAULT_DEADLINE_SECONDS if seconds is None else seconds
        )
        return RecommendResponse(
            matches=[
                Match(ad_id=ad_id.decode(), score=score)
                for ad_id, score in zip(ad_ids.tolist(), scores.tolist(), strict=True)
            ],
            request_id=uuid.uuid4().hex,
            model_id=self._model_id,
            unavailable_regions=unavailable,
        )
