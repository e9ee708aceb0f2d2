"""The gateways of one `muse serve` that each hold every shard, and share a port.

A call reaches any one of them, and the first serves the metrics and health of all. So each keeps
its report in a folder that they share, which works while the database is down.
"""

import asyncio
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from muse_server.cluster.releases import GatewayReport, Release, Report
from muse_server.cluster.replica import SILENT_SECONDS, Replica
from muse_server.gateway.admission import Admission
from muse_server.gateway.own_shards import OwnShards
from muse_server.gateway.presence import Presence
from muse_server.options import Siblings
from muse_server.shard.release_manager import ReleaseManager
from muse_server.telemetry import metrics

_WRITE_SECONDS = 0.25
_DOWN_SECONDS = 2.0


class _Written(BaseModel):
    at: float
    """On the monotonic clock, which the processes of a machine share."""
    report: Report
    gateway: GatewayReport

    @property
    def is_silent(self) -> bool:
        return time.monotonic() - self.at > SILENT_SECONDS

    @property
    def is_harmless(self) -> bool:
        if self.gateway.state in ("STARTING", "SERVING") and not self.is_silent:
            return True
        try:
            os.kill(self.gateway.process_id, 0)
        except OSError:
            return True
        return False


class Machine:
    mismatched = ()

    def __init__(
        self,
        siblings: Siblings,
        manager: ReleaseManager,
        presence: Presence,
        admission: Admission | None,
    ) -> None:
        self._siblings, self._manager = siblings, manager
        self._presence, self._admission = presence, admission
        self.catalogue_id, self.first_release = manager.catalogue_id, manager.first_release
        self._publish()
        metrics.LAG_SECONDS.read = self._longest_lags

    @property
    def replicas(self) -> list[Replica]:
        return [self._replica(number) for number in range(self._siblings.count)]

    @property
    def searched(self) -> list[Replica]:
        """It is asked for at every tick, so it gives the report that was last published."""
        own = Replica(f"process {self._siblings.number + 1}", self._published.report)
        own.heard_at = time.monotonic()
        return [own]

    def siblings(self) -> list[GatewayReport]:
        return [each.gateway for each in self._others() if each and not each.is_silent]

    def are_others_ready(self) -> bool:
        """Each must have loaded its shards once. One that has died gets no connections, so the rest
        can take the traffic. One that is frozen, or has lost Triton, goes on getting its share.
        """
        return all(each and each.is_harmless for each in self._others())

    def shards_of(self, release: Release, radius_km: float | None) -> OwnShards:
        return OwnShards(
            release.id, radius_km, self._manager, lambda: self.replicas, self._admission
        )

    async def watch(self) -> None:
        while True:
            self._publish()
            await asyncio.sleep(_WRITE_SECONDS)

    async def close(self) -> None:
        """The manager outlives the event loop, and is closed by whoever opened it."""

    def _publish(self) -> None:
        self._manager.hear(self._presence.report)
        self._published, own = self._own(), self._file(self._siblings.number)
        with suppress(OSError):  # The others then take this process to be down.
            own.with_suffix(".draft").write_text(self._published.model_dump_json())
            own.with_suffix(".draft").replace(own)

    def _longest_lags(self) -> Iterable[tuple[str, float]]:
        lags: dict[str, float] = {}
        for replica in self.replicas:
            for id_, seconds in replica.report.lags.items() if replica.report else ():
                lags[id_] = max(lags.get(id_, 0), seconds)
        return lags.items()

    def _own(self) -> _Written:
        gateway = self._presence.report
        report = self._manager.report(draining=gateway.state == "DRAINING")
        return _Written(at=time.monotonic(), report=report, gateway=gateway)

    def _file(self, number: int) -> Path:
        return self._siblings.folder / f"{number}.report"

    def _read(self, number: int) -> _Written | None:
        try:
            return _Written.model_validate_json(self._file(number).read_bytes())
        except OSError:
            return None

    def _others(self) -> list[_Written | None]:
        return [self._read(n) for n in range(self._siblings.count) if n != self._siblings.number]

    def _replica(self, number: int) -> Replica:
        written = self._own() if number == self._siblings.number else self._read(number)
        replica = Replica(f"process {number + 1}", problem="it has not started")
        if written:
            replica.report, replica.heard_at = written.report, written.at
            is_silent = time.monotonic() - written.at > _DOWN_SECONDS
            replica.problem = "it is silent" if is_silent else written.report.problem
        return replica
