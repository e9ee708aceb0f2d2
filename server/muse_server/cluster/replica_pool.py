"""Every shard server that the gateway knows, and which of them holds what."""

import asyncio
import operator
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

from muse_jobs.features.categories import category_key, category_keys, first_spellings
from muse_jobs.index.routing import Coverage, Router
from muse_jobs.v1.admin_pb2 import ReplicaStatus
from muse_server.cluster.discovery import Endpoint, Topology
from muse_server.cluster.releases import LAGGING_SECONDS, Report
from muse_server.cluster.remote_replica import LONGEST_CALL_SECONDS, Access, RemoteReplica

_DISCOVERY_SECONDS = 1.0
_BEHIND_SECONDS = LAGGING_SECONDS - 2
"""A report is a little old, so a replica is passed over before its answers count as stale."""


@dataclass(frozen=True)
class Routes:
    """The shards of one release."""

    router: Router
    digests: frozenset[str]
    """The digests of the coverages that the router was made from."""
    replicas: dict[str, list[RemoteReplica]]
    """By shard."""
    regions: dict[str, set[str]]
    ads: dict[str, int]
    """These two are by shard too."""

    @property
    def unserved(self) -> list[str]:
        return [
            shard
            for shard, replicas in self.replicas.items()
            if all(replica.problem for replica in replicas)
        ]


class ReplicaPool:
    def __init__(self, topology: Topology, access: Access) -> None:
        self._topology, self._access = topology, access
        self._replicas: dict[Endpoint, RemoteReplica] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self.catalogue_id: str | None = None
        """The gateway's own, once its database has answered."""
        self._followed: str | None = None
        """Until then, the catalogue that most servers follow."""

    @property
    def replicas(self) -> Collection[RemoteReplica]:
        mismatched = self.mismatched
        return [each for each in self._replicas.values() if each not in mismatched]

    @property
    def mismatched(self) -> Collection[RemoteReplica]:
        """Servers that follow another catalogue. They would offer deleted ads for ever."""
        ids = {each: each.report.catalogue_id for each in self._replicas.values() if each.report}
        if self._followed is None or self._followed not in ids.values():
            self._followed = statistics.mode([*filter(None, ids.values())] or [None])
        return {each for each, id_ in ids.items() if id_ != (self.catalogue_id or self._followed)}

    async def watch(self) -> None:
        """Runs until it is cancelled."""
        while True:
            endpoints = await self._topology.endpoints()
            for endpoint in endpoints - self._replicas.keys():
                self._replicas[endpoint] = RemoteReplica(endpoint, self._access)
            listed = [self._replicas[endpoint] for endpoint in endpoints]
            for endpoint in self._replicas.keys() - endpoints:
                if self._is_needed(self._replicas[endpoint], listed):
                    continue
                removed = self._replicas.pop(endpoint)
                closing = asyncio.create_task(removed.close(LONGEST_CALL_SECONDS))
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    def _is_needed(self, removed: RemoteReplica, listed: list[RemoteReplica]) -> bool:
        """A server that is no longer listed keeps its calls until others can take them."""
        mismatched = self.mismatched
        if removed.report is None or removed in mismatched:
            return False
        reports = [each.report for each in listed if not (each.problem or each in mismatched)]
        if not (working := [report for report in reports if report and not report.draining]):
            return True
        missing = _held(removed.report).difference(*map(_held, working))
        return bool(missing) and removed.is_worth_trying

    async def close(self) -> None:
        await asyncio.gather(*(replica.close() for replica in self._replicas.values()))

    def routes(
        self, release_id: str, radius_km: float | None, last: Routes | None
    ) -> Routes | None:
        """A shard is visited if any server says that it may have ads in reach."""
        holders: defaultdict[str, list[RemoteReplica]] = defaultdict(list)
        coverages, homes, ads = dict[str, Coverage](), dict[str, str](), dict[str, int]()
        for replica in self.replicas:
            if replica.report and (loaded := replica.report.releases.get(release_id)):
                for name, shard in loaded.shards.items():
                    holders[name] += [replica] * shard.held
                    coverages[shard.coverage] = replica.coverages[shard.coverage]
                    homes[name], ads[name] = shard.region, max(ads.get(name, 0), shard.ads)
        if last and (not coverages or last.digests == coverages.keys()):
            own = {name: holders[name] for name in last.replicas}
            return Routes(last.router, last.digests, own, last.regions, last.ads | ads)
        if not coverages:
            return None
        whole = [
            reduce(operator.or_, (each for each in coverages.values() if each.shard == name))
            for name in holders
        ]
        regions = regions_by_shard(whole, homes)
        return Routes(Router(whole, radius_km), frozenset(coverages), dict(holders), regions, ads)


def _held(report: Report) -> set[tuple[str, str]]:
    """The shards of its active release, each with that release's id."""
    active = report.rollout.active
    if active is None or (loaded := report.releases.get(active.id)) is None:
        return set()
    return {(active.id, name) for name, shard in loaded.shards.items() if shard.held}


def regions_by_shard(
    coverages: Iterable[Coverage], homes: Mapping[str, str]
) -> dict[str, set[str]]:
    """The regions that an answer lacks if a shard does not answer. `homes` is each one's own."""
    housed = category_keys(homes.values())
    return {
        each.shard: {homes[each.shard]}
        | {region for region in each.regions if category_key(region) not in housed}
        for each in coverages
    }


def regions_of(regions: Mapping[str, set[str]], shards: Iterable[str]) -> list[str]:
    names = sorted(region for shard in shards for region in regions[shard])
    return list(first_spellings(names).values()) if names else []


def preference(replica: RemoteReplica, release_id: str) -> int:
    """Lower is better. A lagging replica may offer deleted ads, but it does answer."""
    state = replica.state(release_id)
    if state == ReplicaStatus.DOWN or replica.has_just_failed:
        return 3
    loaded = replica.report and replica.report.releases.get(release_id)
    if state == ReplicaStatus.SERVING and loaded and loaded.lag_seconds > _BEHIND_SECONDS:
        return 1
    return (ReplicaStatus.SERVING, ReplicaStatus.DRAINING, ReplicaStatus.LAGGING).index(state)
