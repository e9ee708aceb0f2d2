"""The shard service: a batch of queries in, each one's scored candidates out."""

from contextlib import closing

from muse_jobs.internal import shard_pb2
from muse_server.api.rpc import Context, rpc
from muse_server.api.server import Host
from muse_server.cluster import wire
from muse_server.cluster.lanes import BATCH_SIZES
from muse_server.cluster.releases import GatewayReport
from muse_server.cluster.workers import Workers
from muse_server.options import ServerSettings
from muse_server.shard.release_manager import ReleaseManager
from muse_server.telemetry import metrics, traces

_BATCHES_WAITING = 32
_LOOKUPS_WAITING = 256


class ShardServicer:
    def __init__(self, manager: ReleaseManager, host: Host) -> None:
        self._manager, self._host = manager, host
        self._lanes = [Workers("the model", max_waiting=_BATCHES_WAITING) for _ in BATCH_SIZES]
        self._lookups = Workers("the model", max_waiting=_LOOKUPS_WAITING)

    @rpc("read", public=False)
    async def Describe(
        self, request: shard_pb2.DescribeRequest, context: Context
    ) -> shard_pb2.DescribeResponse:
        if request.gateway:
            self._manager.hear(GatewayReport.parse(request.gateway))
        report = self._manager.report(draining=not self._host.ready)
        known = set(request.known_coverages)
        coverages = {
            coverage.digest: coverage.model_dump_json()
            for loaded in self._manager.releases.values()
            for coverage in loaded.state.coverages.values()
            if coverage.digest not in known
        }
        return shard_pb2.DescribeResponse(report=report.model_dump_json(), coverages=coverages)

    @rpc("read", public=False)
    async def Search(
        self, request: shard_pb2.SearchRequest, context: Context
    ) -> shard_pb2.SearchResponse:
        spans = [traces.receiving_span("search", query.trace) for query in request.queries]
        try:
            with metrics.STAGE_SECONDS.labels("search").time():
                return await self._lanes[min(request.lane, len(self._lanes) - 1)].run(
                    self._search, request
                )
        finally:
            for span in spans:
                span.set_attribute("muse.batch_size", len(spans))
                span.end()

    @rpc("read", public=False)
    async def GetInferredSkills(
        self, request: shard_pb2.GetInferredSkillsRequest, context: Context
    ) -> shard_pb2.GetInferredSkillsResponse:
        loaded = self._manager.releases.get(request.release_id)
        found = (
            await self._lookups.run(loaded.state.inferred_skills, request.digests) if loaded else {}
        )
        response = shard_pb2.GetInferredSkillsResponse()
        for digest, skills in found.items():
            response.skills[digest].codes.extend(skills)
        return response

    def _search(self, request: shard_pb2.SearchRequest) -> shard_pb2.SearchResponse:
        found = self._manager.search(
            [
                (each.release_id, each.ranker, wire.unpack_query(each), each.shards)
                for each in request.queries
            ]
        )
        packed = [wire.pack_candidates(each, stale=stale) for each, stale in found]
        return shard_pb2.SearchResponse(candidates=packed)


def run_shard_server(settings: ServerSettings) -> None:
    host = Host("shard-server", settings)
    with closing(ReleaseManager(settings, host.runtimes)) as manager:
        servicers = {"muse_jobs.internal.ShardService": ShardServicer(manager, host)}
        host.run(host.serve(servicers, wire.MESSAGE_LIMITS))
