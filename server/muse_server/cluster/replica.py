"""A process that holds shards, and what a gateway knows of its health."""

import time

from muse_jobs.v1.admin_pb2 import ReplicaStatus
from muse_server.cluster.releases import LAGGING_SECONDS, Report

SILENT_SECONDS = 5.0
"""A process not heard from for this long is not waited for."""


class Replica:
    def __init__(
        self, address: str, report: Report | None = None, problem: str | None = None
    ) -> None:
        self.address = address
        self.report = report
        """Its latest report, which may be old."""
        self.problem = problem
        """Why it could not be asked for one, or what it said was wrong."""
        self.heard_at = -1e9
        """On the monotonic clock."""

    @property
    def is_worth_trying(self) -> bool:
        return time.monotonic() - self.heard_at < SILENT_SECONDS

    def state(self, release_id: str) -> ReplicaStatus.State:
        if self.report is None or self.problem:
            return ReplicaStatus.DOWN
        if self.report.draining:
            return ReplicaStatus.DRAINING
        loaded = self.report.releases.get(release_id)
        lagging = loaded is not None and loaded.lag_seconds > LAGGING_SECONDS
        return ReplicaStatus.LAGGING if lagging else ReplicaStatus.SERVING
