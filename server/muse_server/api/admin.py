"""`muse_jobs.v1.AdminService`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from muse_jobs.errors import InvalidInputError
from muse_jobs.v1 import admin_pb2 as v1
from muse_server.api.rpc import Context, rpc, seconds_left
from muse_server.catalogue.release_counts import ReleaseCounts
from muse_server.cluster.releases import GatewayReport
from muse_server.cluster.replica import Replica
from muse_server.gateway.presence import Presence
from muse_server.gateway.release_manager import ReleaseManager
from muse_server.gateway.rollout import Rollouts
from muse_server.gateway.scoreboard import WAIT_SECONDS, Rates, Scoreboard
from muse_server.telemetry import metrics

_LONGEST_PATH = 4_096
_ROLLOUT_SECONDS = 600.0
_WAITING_SHARE = 0.9
"""A rollout may wait for this share of the call. The rest is for reporting who was late."""


class AdminServicer:
    def __init__(
        self,
        releases: ReleaseManager,
        presence: Presence,
        rollouts: Rollouts,
        scoreboard: Scoreboard,
    ) -> None:
        self._releases, self._presence, self._rollouts = releases, presence, rollouts
        self._scoreboard = scoreboard
        metrics.RELEASE.read = self._served_releases
        metrics.SHARD_REPLICAS.read = lambda: [
            (shard, sum(not replica.problem for replica in replicas))
            for shard, replicas in releases.current.shards.replicas.items()
        ]

    @rpc("admin")
    async def GetStatus(self, request: v1.GetStatusRequest, context: Context) -> v1.ClusterStatus:
        await self._scoreboard.refresh(min(WAIT_SECONDS, seconds_left(context) / 2))
        return self._status()

    @rpc("admin")
    async def RollOut(self, request: v1.RollOutRequest, context: Context) -> v1.ClusterStatus:
        model, shards = (_folder(request, name) for name in ("model_folder", "shards_folder"))
        await self._rollouts.roll_out(model, shards, _allowance(context))
        return self._status()

    @rpc("admin")
    async def RollBack(self, request: v1.RollBackRequest, context: Context) -> v1.ClusterStatus:
        await self._rollouts.roll_back(_allowance(context))
        return self._status()

    def _served_releases(self) -> set[tuple[str, str, int]]:
        own, others = self._releases.current.release, self._releases.pool.siblings()
        theirs = ((each.release_id, each.model_id, 1) for each in others if each.release_id)
        return {(own.id, own.model_id, 1), *theirs}

    def _status(self) -> v1.ClusterStatus:
        self._releases.refresh_routes()
        self._presence.refresh(self._releases)
        release, holders = self._releases.current.release, self._releases.current.shards.replicas
        holding = {replica.address for own in holders.values() for replica in own}
        others = [each for each in self._releases.pool.replicas if each.address not in holding]
        return v1.ClusterStatus(
            release_id=release.id,
            model_id=release.model_id,
            shards=[
                v1.ShardStatus(shard=shard, replicas=_statuses(holders[shard], release.id, shard))
                for shard in sorted(holders)
            ],
            triton_unavailable=not self._releases.runtimes.are_available,
            other_servers=[
                *_statuses(others, release.id, None),
                *(
                    v1.ReplicaStatus(address=each.address, state=v1.ReplicaStatus.STRAY)
                    for each in self._releases.pool.mismatched
                ),
            ],
            gateways=_gateway_statuses(self._presence.gateways(self._releases.pool.replicas)),
            model_train_time=self._releases.current.trained_at,
            model_age_seconds=self._scoreboard.model_age_seconds,
            releases=[_release_results(*each) for each in self._scoreboard.totals.items()],
            unknown_in_requests=self._scoreboard.unknown_in_requests._asdict(),
            unknown_in_ads=self._scoreboard.unknown_in_ads._asdict(),
            fixed_date=f"{at:%Y-%m-%d}" if (at := self._releases.current.at) else "",
        )


def _release_results(release_id: str, total: ReleaseCounts) -> v1.ReleaseResults:
    model_id, counts = total
    fields = v1.ReleaseResults.DESCRIPTOR.fields_by_name
    figures: dict[str, Any] = {name: counts[name] for name in counts if name in fields}
    figures |= Rates.of(counts)._asdict()
    return v1.ReleaseResults(release_id=release_id, model_id=model_id, **figures)


def _gateway_statuses(gateways: Iterable[GatewayReport]) -> list[v1.GatewayStatus]:
    fields = set(v1.GatewayStatus.DESCRIPTOR.fields_by_name)
    ordered = sorted(gateways, key=lambda each: (each.host, each.address, each.process_id))
    return [v1.GatewayStatus(**each.model_dump(include=fields)) for each in ordered]


def _statuses(
    replicas: Iterable[Replica], release_id: str, shard: str | None
) -> Iterator[v1.ReplicaStatus]:
    for replica in sorted(replicas, key=lambda replica: replica.address):
        status = v1.ReplicaStatus(address=replica.address, state=replica.state(release_id))
        status.catalogue_unavailable = bool(replica.report and replica.report.catalogue_unavailable)
        if shard and replica.report:
            loaded = replica.report.releases[release_id]
            status.ads, status.position = loaded.shards[shard].ads, loaded.position
            status.lag_seconds = loaded.lag_seconds
        yield status


def _folder(request: v1.RollOutRequest, name: str) -> Path:
    text: str = getattr(request, name)
    if len(text) > _LONGEST_PATH or "\0" in text or not Path(text).is_absolute():
        raise InvalidInputError(f"{name} must be an absolute path of at most 4,096 characters")
    return Path(text)


def _allowance(context: Context) -> float:
    return seconds_left(context, _ROLLOUT_SECONDS) * _WAITING_SHARE
