"""`muse_jobs.v1.RecommendationService`."""

import asyncio
import uuid
from collections.abc import Sequence
from datetime import date
from functools import partial

import grpc

from muse_jobs.model.folder import Model
from muse_jobs.ranking.encoder import Encoder
from muse_jobs.ranking.rankers import open_ranker
from muse_jobs.runtimes import Runtime
from muse_jobs.v1 import recommendation_pb2, recommendation_pb2_grpc
from muse_jobs.v1.recommendation_pb2 import Match, RecommendRequest, RecommendResponse
from muse_server.gateway.links import ShardLink
from muse_server.gateway.recommender import Recommender
from muse_server.gateway.requests import read_request
from muse_server.hosting import serve_until_stopped, with_status_codes

_DEFAULT_DEADLINE_SECONDS = 10.0
_SERVICE_NAME = recommendation_pb2.DESCRIPTOR.services_by_name["RecommendationService"].full_name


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


async def serve_gateway(
    model: Model,
    runtime: Runtime,
    shard_servers: Sequence[str],
    *,
    ranker: str,
    at: date | None,
    host: str,
    port: int,
) -> None:
    links = [ShardLink(address, model.card.id, ranker) for address in shard_servers]
    try:
        described = await asyncio.gather(*(link.describe() for link in links))
        shards = [
            (each, link) for link, held in zip(links, described, strict=True) for each in held
        ]
        rank_term = open_ranker(ranker, model, runtime).rank_term
        recommender = Recommender(
            Encoder.of(model, runtime), shards, model.card.radius_km, rank_term, at
        )
        # The first request loads the networks; let it not be a caller's.
        await recommender.recommend(read_request(RecommendRequest(seeker={})), 60.0)
        add_service = partial(
            recommendation_pb2_grpc.add_RecommendationServiceServicer_to_server,
            RecommendationServicer(recommender, model.card.id),
        )
        await serve_until_stopped(add_service, _SERVICE_NAME, host, port)
    finally:
        await asyncio.gather(*(link.close() for link in links))
