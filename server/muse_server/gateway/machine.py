"""The gateways of one `muse serve` that each hold every shard, and share a port.

A call reaches any one of them. So each keeps its report in a folder that they share, and a status
or a rollout can speak for them all.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from muse_server.cluster.releases import Release, Report, Rollout
from muse_server.cluster.replica import Replica
from muse_server.gateway.admission import Admission
from muse_server.gateway.own_shards import OwnShards
from muse_server.options import Siblings
from muse_server.shard.release_manager import ReleaseManager
from muse_server.telemetry import metrics

_WRITE_SECONDS = 0.25
_DOWN_SECONDS = 2.0


class _Written(BaseModel):
    at: float
    """On the monotonic clock, which the processes of a machine share."""
    report: Report


class Machine:
    mismatched = ()

    def __init__(
        self,
        siblings: Siblings,
        manager: ReleaseManager,
        is_draining: Callable[[], bool],
        admission: Admission | None,
    ) -> None:
        self._siblings, self._manager = siblings, manager
        self._is_draining, self._admission = is_draining, admission
        self.amend: Callable[[Report], Report] = lambda report: report
        """Adds what the gateway's side of this process knows."""
        self.first_release = next(iter(manager.releases.values())).release
        metrics.LAG_SECONDS.read = self._longest_lags

    @property
    def replicas(self) -> list[Replica]:
        return [self._replica(number) for number in range(self._siblings.count)]

    @property
    def rollouts(self) -> list[Rollout]:
        return [self._manager.rollout]

    def shards_of(self, release: Release, radius_km: float | None) -> OwnShards:
        return OwnShards(
            release.id, radius_km, self._manager, lambda: self.replicas, self._admission
        )

    async def watch(self) -> None:
        while True:
            self.publish()
            await asyncio.sleep(_WRITE_SECONDS)

    def publish(self) -> None:
        own = self._file(self._siblings.number)
        with suppress(OSError):  # The others then take this process to be down.
            own.with_suffix(".draft").write_text(self._own().model_dump_json())
            own.with_suffix(".draft").replace(own)

    def _longest_lags(self) -> Iterable[tuple[str, float]]:
        """One process serves the metrics of them all."""
        lags: dict[str, float] = {}
        for replica in self.replicas:
            for id_, own in replica.report.releases.items() if replica.report else ():
                lags[id_] = max(lags.get(id_, 0), own.lag_seconds)
        return lags.items()

    def _own(self) -> _Written:
        report = self.amend(self._manager.report(draining=self._is_draining()))
        return _Written(at=time.monotonic(), report=report)

    def _file(self, number: int) -> Path:
        return self._siblings.folder / f"{number}.report"

    def _replica(self, number: int) -> Replica:
        replica = Replica(f"process {number + 1}", problem="it has not started")
        with suppress(OSError):
            if number == self._siblings.number:
                written = self._own()
            else:
                written = _Written.model_validate_json(self._file(number).read_bytes())
            replica.report, replica.heard_at = written.report, written.at
            is_silent = time.monotonic() - written.at > _DOWN_SECONDS
            replica.problem = "it is silent" if is_silent else written.report.problem
        return replica
