"""The shard service: a batch of queries in, each one's scored candidates out."""

from collections import defaultdict
from contextlib import closing

from muse_jobs.internal import shard_pb2
from muse_server.api.rpc import Context, rpc
from muse_server.api.server import Host
from muse_server.cluster import wire
from muse_server.cluster.workers import Workers
from muse_server.options import ServerSettings
from muse_server.shard.release_manager import ReleaseManager
from muse_server.telemetry import metrics, traces

_BATCHES_WAITING = 32
_LOOKUPS_WAITING = 256


class ShardServicer:
    def __init__(self, manager: ReleaseManager, host: Host) -> None:
        self._manager, self._host = manager, host
        # Searches run in a thread, so that Describe is answered while a batch runs.
        self._worker = Workers("the model", max_waiting=_BATCHES_WAITING)
        self._lookups = Workers("the model", max_waiting=_LOOKUPS_WAITING)
        metrics.SHARD_ADS.read = lambda: (
            (id_, name, shard.ads)
            for id_, loaded in manager.releases.items()
            for name, shard in loaded.shards.items()
        )
        metrics.LAG_SECONDS.read = lambda: (
            (id_, loaded.lag_seconds) for id_, loaded in manager.releases.items()
        )

    @rpc("read", public=False)
    async def Describe(
        self, request: shard_pb2.DescribeRequest, context: Context
    ) -> shard_pb2.DescribeResponse:
        report = self._manager.report(draining=not self._host.ready)
        known = set(request.known_coverages)
        coverages = {
            coverage.digest: coverage.model_dump_json()
            for loaded in self._manager.releases.values()
            for coverage in loaded.coverages.values()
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
                return await self._worker.run(self._search, request)
        finally:
            for span in spans:
                span.set_attribute("muse.batch_size", len(spans))
                span.end()

    @rpc("read", public=False)
    async def GetInferredSkills(
        self, request: shard_pb2.GetInferredSkillsRequest, context: Context
    ) -> shard_pb2.GetInferredSkillsResponse:
        loaded = self._manager.releases.get(request.release_id)
        found = await self._lookups.run(loaded.inferred_skills, request.digests) if loaded else {}
        response = shard_pb2.GetInferredSkillsResponse()
        for digest, skills in found.items():
            response.skills[digest].codes.extend(skills)
        return response

    def _search(self, request: shard_pb2.SearchRequest) -> shard_pb2.SearchResponse:
        groups = defaultdict(list)
        for number, query in enumerate(request.queries):
            groups[query.release_id, query.ranker].append((number, query))
        found: dict[int, shard_pb2.Candidates] = {}
        for (release_id, ranker), group in groups.items():
            queries = [(wire.unpack_query(query), query.shards) for _, query in group]
            candidates, stale = self._manager.search(release_id, ranker, queries)
            for (number, _), each in zip(group, candidates, strict=True):
                found[number] = wire.pack_candidates(each, stale=stale)
        return shard_pb2.SearchResponse(candidates=[found[number] for number in sorted(found)])


def run_shard_server(settings: ServerSettings) -> None:
    host = Host("shard-server", settings)
    with closing(ReleaseManager(settings, host.runtimes)) as manager:
        servicers = {"muse_jobs.internal.ShardService": ShardServicer(manager, host)}
        host.run(host.serve(servicers, wire.MESSAGE_LIMITS))
