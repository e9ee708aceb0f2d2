"""What a gateway needs of its shards, whether they are in shard servers or in its own process."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from muse_jobs.features.inferred_skills import Skills
from muse_jobs.index.embedded_ads import EmbeddedAd
from muse_jobs.ranking.backend import Backend
from muse_server.cluster.releases import GatewayReport, Release
from muse_server.cluster.replica import Replica


class Shards(Backend, Protocol):
    """Those of one release."""

    def refresh(self) -> None:
        """Takes in what has changed in the cluster."""

    @property
    def replicas(self) -> Mapping[str, Sequence[Replica]]:
        """By shard."""

    @property
    def unserved(self) -> list[str] | None:
        """The shards that this gateway cannot search. `None` if it knows of none at all."""

    async def linger(self) -> None:
        """Waits for part of the time that a query would spend in a queue, if it were sent now."""

    async def inferred_skills(self, digests: Collection[int], seconds: float) -> dict[int, Skills]:
        """Of those texts that the shards have read."""

    def embedded_ads(self, positions: Mapping[str, int]) -> dict[str, EmbeddedAd]:
        """Those that are at hand, of some ads with the log positions of their last writes."""


class Cluster(Protocol):
    """The processes that hold shards."""

    @property
    def replicas(self) -> Collection[Replica]: ...

    @property
    def mismatched(self) -> Collection[Replica]:
        """Those that follow another catalogue."""

    @property
    def searched(self) -> Collection[Replica]:
        """Those of `replicas` that this gateway's own requests depend on."""

    @property
    def catalogue_id(self) -> str | None:
        """`None` if only the replicas can tell."""

    @property
    def first_release(self) -> Release | None:
        """The one that this process has held from its start, if it holds shards."""

    def siblings(self) -> list[GatewayReport]:
        """The other live gateways whose metrics this one may serve."""

    def shards_of(self, release: Release, radius_km: float | None) -> Shards: ...

    async def watch(self) -> None:
        """Runs until it is cancelled."""

    async def close(self) -> None: ...
