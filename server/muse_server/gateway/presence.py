"""What a gateway tells the others of itself, and hears of them. See `cluster/roster.py`."""

import asyncio
import os
import socket
import uuid
from collections.abc import Iterable
from typing import Protocol

from muse_server.cluster.releases import GatewayReport
from muse_server.cluster.replica import Replica
from muse_server.cluster.roster import latest_of
from muse_server.gateway.release_manager import TICK_SECONDS, ReleaseManager


class Listener(Protocol):
    address: str
    """Empty until it listens."""
    is_draining: bool


class Presence:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.report = GatewayReport(
            id=uuid.uuid4().hex, host=socket.gethostname(), process_id=os.getpid()
        )

    async def keep_fresh(self, releases: ReleaseManager) -> None:
        """Runs until it is cancelled."""
        while True:
            self.refresh(releases)
            await asyncio.sleep(TICK_SECONDS)

    def refresh(self, releases: ReleaseManager) -> None:
        reports = (each.report for each in releases.pool.searched if each.report)
        followed = next((each.catalogue_id for each in reports), None)
        self._update(catalogue_id=releases.pool.catalogue_id or followed)
        if (rollout := releases.rollout()) and rollout.wanted:
            readiness = releases.readiness(rollout, rollout.wanted[-1])
            self._update(generation=rollout.generation, **readiness._asdict())
        if self._listener.address:
            state = "SERVING" if releases.runtimes.are_available else "DOWN"
            self._update(
                address=self._listener.address,
                state="DRAINING" if self._listener.is_draining else state,
                release_id=releases.current.release.id,
                model_id=releases.current.release.model_id,
            )

    def gateways(self, replicas: Iterable[Replica]) -> list[GatewayReport]:
        """This one first, then every other that the `replicas` know to be alive."""
        reports = (each.report for each in replicas if each.is_worth_trying)
        heard = latest_of(gateway for each in reports if each for gateway in each.gateways)
        return [self.report, *(each for each in heard if each.id != self.report.id)]

    def _update(self, **fields: object) -> None:
        if any(getattr(self.report, name) != value for name, value in fields.items()):
            version = self.report.version + 1
            self.report = self.report.model_copy(update={**fields, "version": version})
