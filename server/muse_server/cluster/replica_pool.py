"""Every shard server that the gateway knows, and which of them holds what."""

import asyncio
import operator
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import reduce

from muse_jobs.features.categories import category_key, category_keys, first_spellings
from muse_jobs.index.routing import Coverage, Router
from muse_jobs.v1.admin_pb2 import ReplicaStatus
from muse_server.cluster.discovery import Endpoint, Topology
from muse_server.cluster.releases import Rollout
from muse_server.cluster.replica import Access, Replica

_DISCOVERY_SECONDS = 1.0
_CLOSING_SECONDS = 10.0


@dataclass(frozen=True)
class Routes:
    """The shards of one release."""

    router: Router
    digests: frozenset[str]
    """The digests of the coverages that the router was made from."""
    replicas: dict[str, list[Replica]]
    """By shard."""
    regions: dict[str, set[str]]
    """By shard, the regions that an answer lacks if the shard does not answer."""

    @property
    def unserved(self) -> list[str]:
        return [
            shard
            for shard, replicas in self.replicas.items()
            if all(replica.problem for replica in replicas)
        ]

    def regions_of(self, shards: Iterable[str]) -> list[str]:
        names = sorted(region for shard in shards for region in self.regions[shard])
        return list(first_spellings(names).values())


class ReplicaPool:
    def __init__(self, topology: Topology, access: Access) -> None:
        self._topology, self._access = topology, access
        self._replicas: dict[Endpoint, Replica] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self.catalogue_id: str | None = None
        """The gateway's own, once its database has answered."""
        self._followed: str | None = None
        """Until then, the catalogue that most servers follow."""

    @property
    def replicas(self) -> Collection[Replica]:
        mismatched = self.mismatched
        return [each for each in self._replicas.values() if each not in mismatched]

    @property
    def mismatched(self) -> Collection[Replica]:
        """Servers that follow another catalogue. They would offer deleted ads for ever."""
        ids = {each: each.report.catalogue_id for each in self._replicas.values() if each.report}
        if self._followed is None or self._followed not in ids.values():
            self._followed = statistics.mode([*filter(None, ids.values())] or [None])
        return {each for each, id_ in ids.items() if id_ != (self.catalogue_id or self._followed)}

    @property
    def rollouts(self) -> list[Rollout]:
        """The rollout that each answering server knows of, the latest first."""
        heard = (each.report.rollout for each in self.replicas if each.report and not each.problem)
        return sorted(heard, key=lambda rollout: -rollout.generation)

    async def discover(self) -> None:
        """Runs until it is cancelled."""
        while True:
            endpoints = await self._topology.endpoints()
            for endpoint in endpoints - self._replicas.keys():
                self._replicas[endpoint] = Replica(endpoint, self._access)
            for endpoint in self._replicas.keys() - endpoints:
                closing = asyncio.create_task(self._replicas.pop(endpoint).close(_CLOSING_SECONDS))
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    async def close(self) -> None:
        await asyncio.gather(*(replica.close() for replica in self._replicas.values()))

    def routes(
        self, release_id: str, radius_km: float | None, last: Routes | None
    ) -> Routes | None:
        """A shard is visited if any server says that it may have ads in reach."""
        holders: defaultdict[str, list[Replica]] = defaultdict(list)
        coverages, homes = dict[str, Coverage](), dict[str, str]()
        for replica in self.replicas:
            if replica.report and (loaded := replica.report.releases.get(release_id)):
                for name, shard in loaded.shards.items():
                    holders[name] += [replica] * shard.held
                    coverages[shard.coverage] = replica.coverages[shard.coverage]
                    homes[name] = shard.region
        if last and (not coverages or last.digests == coverages.keys()):
            own = {name: holders[name] for name in last.replicas}
            return Routes(last.router, last.digests, own, last.regions)
        if not coverages:
            return None
        whole = [
            reduce(operator.or_, (each for each in coverages.values() if each.shard == name))
            for name in holders
        ]
        housed = category_keys(homes.values())
        regions = {
            each.shard: {homes[each.shard]}
            | {region for region in each.regions if category_key(region) not in housed}
            for each in whole
        }
        return Routes(Router(whole, radius_km), frozenset(coverages), dict(holders), regions)


def preference(replica: Replica, release_id: str) -> int:
    """Lower is better. A lagging replica may offer deleted ads, but it does answer."""
    state = replica.state(release_id)
    if state == ReplicaStatus.DOWN or replica.has_just_failed:
        return 3
    return (ReplicaStatus.SERVING, ReplicaStatus.DRAINING, ReplicaStatus.LAGGING).index(state)
