"""The shard service: a batch of queries in, each one's scored candidates out."""

from collections import defaultdict
from collections.abc import Iterator

from muse_jobs.errors import UnavailableError
from muse_jobs.internal import shard_pb2
from muse_jobs.ranking.rankers import Search
from muse_server.api.rpc import Context, rpc
from muse_server.api.server import Host
from muse_server.cluster import wire
from muse_server.cluster.releases import LAGGING_SECONDS
from muse_server.cluster.workers import Workers
from muse_server.shard.release_manager import ReleaseManager
from muse_server.telemetry import metrics, traces

_BATCHES_WAITING = 32


class ShardServicer:
    def __init__(self, manager: ReleaseManager, host: Host) -> None:
        self._manager, self._host = manager, host
        # Off the event loop, so that Describe is answered while a batch runs.
        self._worker = Workers("the model", max_waiting=_BATCHES_WAITING)
        metrics.SHARD_ADS.read = self._ads
        metrics.LAG_SECONDS.read = lambda: (
            (id_, held.lag_seconds) for id_, held in manager.releases.items()
        )

    @rpc("read", public=False)
    async def Describe(
        self, request: shard_pb2.DescribeRequest, context: Context
    ) -> shard_pb2.DescribeResponse:
        report = self._manager.report(draining=not self._host.ready)
        known = set(request.known_coverages)
        coverages = {
            coverage.digest: coverage.model_dump_json()
            for held in self._manager.releases.values()
            for coverage in held.coverages.values()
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

    def _search(self, request: shard_pb2.SearchRequest) -> shard_pb2.SearchResponse:
        groups = defaultdict(list)
        for number, query in enumerate(request.queries):
            groups[query.release_id, query.ranker].append((number, query))
        found: dict[int, shard_pb2.Candidates] = {}
        for (release_id, ranker), group in groups.items():
            held = self._manager.releases.get(release_id)
            names = {name for _, query in group for name in query.shards}
            if held is None or not names <= held.shards.keys():
                raise UnavailableError(f"this server lacks those shards of release {release_id}")
            stale = held.lag_seconds > LAGGING_SECONDS  # Before the views, which may be newer.
            views = {name: held.shards[name].view for name in names}
            searches = [
                Search(
                    wire.unpack_query(query),
                    [part for name in query.shards for part in views[name]],
                )
                for _, query in group
            ]
            held.note_use(searches[-1].query.at)
            candidates = held.rankers[ranker].candidates(searches)
            for (number, _), each in zip(group, candidates, strict=True):
                found[number] = wire.pack_candidates(each, stale=stale)
        return shard_pb2.SearchResponse(candidates=[found[number] for number in sorted(found)])

    def _ads(self) -> Iterator[tuple[str, str, int]]:
        for id_, held in self._manager.releases.items():
            for name, shard in held.shards.items():
                yield id_, name, shard.ads


async def serve_shards(host: Host, manager: ReleaseManager, port: int) -> None:
    servicers = {"muse_jobs.internal.ShardService": ShardServicer(manager, host)}
    await host.serve(servicers, port, wire.MESSAGE_LIMITS)
