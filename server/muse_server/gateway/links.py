"""The gateway's connection to one shard server."""

import asyncio
import logging
import time
from typing import NamedTuple

import grpc

from muse_jobs.errors import InvalidInputError, UnavailableError, from_rpc_error
from muse_jobs.internal import shard_pb2, shard_pb2_grpc
from muse_jobs.ranking.merge import Candidates
from muse_jobs.search.routing import Coverage
from muse_server import wire
from muse_server.batcher import Batcher

_START_SECONDS = 60.0
_LONGEST_CALL_SECONDS = 30.0
_OPTIONS = [
    *wire.MESSAGE_LIMITS,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
]
_log = logging.getLogger(__name__)


class _Pending(NamedTuple):
    query: shard_pb2.Query
    deadline: float


class ShardLink:
    """Each link batches by itself, so a slow server holds up only the requests that need it."""

    def __init__(self, address: str, model_id: str, ranker: str) -> None:
        self._address, self._model_id, self._ranker = address, model_id, ranker
        self._channel = grpc.aio.insecure_channel(address, options=_OPTIONS)
        self._stub = shard_pb2_grpc.ShardServiceStub(self._channel)
        self._batcher = Batcher(self._call)
        self._failing = False

    async def describe(self) -> list[Coverage]:
        """Waits for the server to come up."""
        try:
            answer = await self._stub.Describe(
                shard_pb2.DescribeRequest(), timeout=_START_SECONDS, wait_for_ready=True
            )
        except grpc.RpcError as error:
            raise UnavailableError(f"no shard server answers at {self._address}") from error
        if answer.model_id != self._model_id:
            raise InvalidInputError(
                f"the shard server at {self._address} holds model {answer.model_id}, "
                f"not {self._model_id}"
            )
        return [Coverage.model_validate_json(coverage) for coverage in answer.coverages]

    def search(self, query: shard_pb2.Query, deadline: float) -> asyncio.Future[Candidates]:
        """`deadline` is on the monotonic clock."""
        return self._batcher.submit(_Pending(query, deadline))

    async def close(self) -> None:
        await self._channel.close()

    async def _call(self, batch: list[_Pending]) -> list[Candidates]:
        request = shard_pb2.SearchRequest(
            model_id=self._model_id, ranker=self._ranker, queries=[each.query for each in batch]
        )
        seconds = min(
            max(each.deadline for each in batch) - time.monotonic(), _LONGEST_CALL_SECONDS
        )
        try:
            answer = await self._stub.Search(request, timeout=seconds)
        except grpc.RpcError as error:
            if not self._failing and error.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
                self._failing = True
                _log.warning("the shard server at %s failed: %s", self._address, error.details())
            raise from_rpc_error(error) from error
        self._failing = False
        return [wire.unpack_candidates(candidates) for candidates in answer.candidates]
