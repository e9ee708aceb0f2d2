"""The gateway's connection to one shard server."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import grpc

from muse_jobs.client.connection import KEEPALIVE, NO_PROXY, QUICK_RECONNECTS
from muse_jobs.errors import from_rpc_error
from muse_jobs.features.inferred_skills import Skills
from muse_jobs.index.routing import Coverage
from muse_jobs.internal import shard_pb2, shard_pb2_grpc
from muse_jobs.ranking.merge import Candidates
from muse_server.cluster import wire
from muse_server.cluster.batcher import Batcher
from muse_server.cluster.discovery import Endpoint
from muse_server.cluster.lanes import BATCH_SIZES
from muse_server.cluster.releases import Report
from muse_server.cluster.replica import Replica

_WATCH_SECONDS = 0.4
_DESCRIBE_SECONDS = 2.0
LONGEST_CALL_SECONDS = 30.0
_log = logging.getLogger(__name__)


class Access(NamedTuple):
    """How the gateway presents itself to shard servers."""

    credentials: grpc.ChannelCredentials | None
    metadata: tuple[tuple[str, str], ...]
    report: Callable[[], str] = str
    """Gives its latest `GatewayReport`, as JSON."""


class ShardAnswer(NamedTuple):
    candidates: Candidates
    stale: bool


class _Pending(NamedTuple):
    query: shard_pb2.Query
    deadline: float


class RemoteReplica(Replica):
    """Each replica has its own batchers, so a slow server delays only the requests sent to it."""

    def __init__(self, endpoint: Endpoint, access: Access) -> None:
        super().__init__(endpoint.address)
        self._metadata, self._own_report = access.metadata, access.report
        options = [*wire.MESSAGE_LIMITS, *KEEPALIVE, *QUICK_RECONNECTS, *NO_PROXY]
        name = [("grpc.ssl_target_name_override", endpoint.host)]
        self._channel = (
            grpc.aio.secure_channel(self.address, access.credentials, options + name)
            if access.credentials
            else grpc.aio.insecure_channel(self.address, options)
        )
        self._stub = shard_pb2_grpc.ShardServiceStub(self._channel)
        self._lanes = [
            Batcher[_Pending, ShardAnswer](partial(self._call, lane), max_batch=size)
            for lane, size in enumerate(BATCH_SIZES)
        ]
        self._seconds_per_query = 0.0
        self.coverages: dict[str, Coverage] = {}
        """The coverages that the report refers to, by digest."""
        self.answered_at = self._failed_at = -1e9
        self._watcher = asyncio.create_task(self._watch())

    @property
    def load(self) -> int:
        return sum(lane.load for lane in self._lanes)

    @property
    def queue_seconds(self) -> float:
        """About how long it needs for the cheap queries that it has."""
        return self._lanes[0].load * self._seconds_per_query

    @property
    def has_just_failed(self) -> bool:
        return time.monotonic() - self._failed_at < 2 * _WATCH_SECONDS

    def search(
        self, query: shard_pb2.Query, lane: int, deadline: float
    ) -> asyncio.Future[ShardAnswer]:
        """`deadline` is on the monotonic clock."""
        return self._lanes[lane].submit(_Pending(query, deadline))

    async def inferred_skills(
        self, release_id: str, digests: Iterable[int], seconds: float
    ) -> dict[int, Skills]:
        """Empty if the server does not answer, since the gateway can read the texts itself."""
        request = shard_pb2.GetInferredSkillsRequest(release_id=release_id, digests=digests)
        try:
            answer = await self._stub.GetInferredSkills(
                request, timeout=seconds, metadata=self._metadata
            )
        except grpc.RpcError:
            return {}
        return {key: tuple(map(sys.intern, each.codes)) for key, each in answer.skills.items()}

    async def close(self, grace: float | None = None) -> None:
        self._watcher.cancel()
        await asyncio.sleep(grace or 0)
        await self._channel.close()

    async def _watch(self) -> None:
        while True:
            request = shard_pb2.DescribeRequest(
                known_coverages=self.coverages, gateway=self._own_report()
            )
            try:
                self._take(
                    await self._stub.Describe(
                        request, timeout=_DESCRIBE_SECONDS, metadata=self._metadata
                    )
                )
            except grpc.RpcError as error:
                if not self.problem:
                    _log.warning("the shard server at %s failed: %s", self.address, error.details())
                self.problem = error.details() or error.code().name
            await asyncio.sleep(_WATCH_SECONDS)

    def _take(self, answer: shard_pb2.DescribeResponse) -> None:
        report = Report.model_validate_json(answer.report)
        if self.problem and not report.problem:
            _log.info("the shard server at %s answers", self.address)
        self.heard_at, self.problem = time.monotonic(), report.problem
        sent = {key: Coverage.model_validate_json(each) for key, each in answer.coverages.items()}
        known = self.coverages | sent
        needed = {
            shard.coverage
            for loaded in report.releases.values()
            for shard in loaded.shards.values()
        }
        # A coverage that grew during the call is missing. The next call will bring it.
        if needed <= known.keys():
            self.report, self.coverages = report, {digest: known[digest] for digest in needed}

    async def _call(self, lane: int, batch: list[_Pending]) -> list[ShardAnswer]:
        request = shard_pb2.SearchRequest(queries=[each.query for each in batch], lane=lane)
        started = time.monotonic()
        seconds = min(max(each.deadline for each in batch) - started, LONGEST_CALL_SECONDS)
        try:
            answer = await self._stub.Search(request, timeout=seconds, metadata=self._metadata)
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
                self._failed_at = time.monotonic()
            raise from_rpc_error(error) from error
        self.answered_at = self.heard_at = time.monotonic()
        if lane == 0:
            self._seconds_per_query = (self.answered_at - started) / len(batch)
        return [ShardAnswer(wire.unpack_candidates(each), each.stale) for each in answer.candidates]
