"""Starting a gateway: its links to the shard servers, then its services."""

import asyncio
from collections.abc import Sequence
from datetime import date
from functools import partial

from muse_jobs.model.folder import Model
from muse_jobs.ranking.encoder import Encoder
from muse_jobs.ranking.rankers import open_ranker
from muse_jobs.runtimes import Runtime
from muse_jobs.v1.recommendation_pb2 import RecommendRequest
from muse_jobs.v1.recommendation_pb2_grpc import add_RecommendationServiceServicer_to_server
from muse_jobs.v1.titles_pb2_grpc import add_TitleServiceServicer_to_server
from muse_server.gateway.links import ShardLink
from muse_server.gateway.recommender import Recommender
from muse_server.gateway.requests import read_request
from muse_server.gateway.service import RecommendationServicer
from muse_server.gateway.titles import TitleServicer
from muse_server.hosting import serve_until_stopped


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
        encoder = Encoder.of(model, runtime)
        recommender = Recommender(encoder, shards, model.card.radius_km, rank_term, at)
        # The first request loads the networks; let it not be a caller's.
        await recommender.recommend(read_request(RecommendRequest(seeker={})), 60.0)
        services = {
            "muse_jobs.v1.RecommendationService": partial(
                add_RecommendationServiceServicer_to_server,
                RecommendationServicer(recommender, model.card.id),
            ),
            "muse_jobs.v1.TitleService": partial(
                add_TitleServiceServicer_to_server, TitleServicer(encoder.read_titles)
            ),
        }
        await serve_until_stopped(services, host, port)
    finally:
        await asyncio.gather(*(link.close() for link in links))
