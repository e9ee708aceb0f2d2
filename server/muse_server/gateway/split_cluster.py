"""The `Cluster` of a gateway that holds no shards, and calls shard servers."""

import asyncio
from collections.abc import Collection

from muse_server.cluster.discovery import Topology
from muse_server.cluster.releases import GatewayReport
from muse_server.cluster.remote_replica import Access, RemoteReplica
from muse_server.gateway.async_catalogue import AsyncCatalogue
from muse_server.gateway.fan_out import RemoteCluster


class SplitCluster(RemoteCluster):
    first_release = None

    def __init__(self, topology: Topology, access: Access, catalogue: AsyncCatalogue) -> None:
        super().__init__(topology, access)
        self._catalogue = catalogue

    @property
    def searched(self) -> Collection[RemoteReplica]:
        return self.replicas

    def siblings(self) -> list[GatewayReport]:
        return []

    async def watch(self) -> None:
        await asyncio.gather(super().watch(), self._identify())

    async def _identify(self) -> None:
        self.catalogue_id = await self._catalogue.catalogue_id()
