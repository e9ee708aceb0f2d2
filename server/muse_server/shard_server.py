"""The shard service: a batch of queries in, each one's scored candidates out."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from muse_jobs.errors import UnavailableError
from muse_jobs.internal import shard_pb2, shard_pb2_grpc
from muse_jobs.model.folder import Model
from muse_jobs.ranking.rankers import RANKERS, Search, open_ranker
from muse_jobs.runtimes import Runtime
from muse_jobs.search.routing import Coverage
from muse_jobs.search.shard import Shard
from muse_server import wire
from muse_server.hosting import serve_until_stopped, with_status_codes

_SERVICE_NAME = shard_pb2.DESCRIPTOR.services_by_name["ShardService"].full_name


class ShardServicer:
    def __init__(
        self, model: Model, runtime: Runtime, shards: Sequence[tuple[Coverage, Shard]]
    ) -> None:
        self._model_id = model.card.id
        self._coverages = [coverage for coverage, _ in shards]
        self._shards = {coverage.shard: shard for coverage, shard in shards}
        self._rankers = {name: open_ranker(name, model, runtime) for name in RANKERS}
        # Off the event loop, so that health checks are answered while a batch runs.
        self._worker = ThreadPoolExecutor(1)

    async def Describe(
        self, request: shard_pb2.DescribeRequest, context: grpc.aio.ServicerContext
    ) -> shard_pb2.DescribeResponse:
        coverages = [coverage.model_dump_json() for coverage in self._coverages]
        return shard_pb2.DescribeResponse(model_id=self._model_id, coverages=coverages)

    @with_status_codes
    async def Search(
        self, request: shard_pb2.SearchRequest, context: grpc.aio.ServicerContext
    ) -> shard_pb2.SearchResponse:
        if request.model_id != self._model_id:
            raise UnavailableError(f"this server holds model {self._model_id}")
        return await asyncio.get_running_loop().run_in_executor(self._worker, self._search, request)

    def _search(self, request: shard_pb2.SearchRequest) -> shard_pb2.SearchResponse:
        searches = [
            Search(wire.unpack_query(packed), [self._shards[name] for name in packed.shards])
            for packed in request.queries
        ]
        found = self._rankers[request.ranker].candidates(searches)
        return shard_pb2.SearchResponse(candidates=map(wire.pack_candidates, found))


async def serve_shards(servicer: ShardServicer, host: str, port: int) -> None:
    add_service = partial(shard_pb2_grpc.add_ShardServiceServicer_to_server, servicer)
    await serve_until_stopped({_SERVICE_NAME: add_service}, host, port, wire.MESSAGE_LIMITS)
