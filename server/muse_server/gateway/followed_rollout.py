"""Which rollout a gateway follows, when its servers tell of different ones."""

import time
from collections.abc import Iterable

from muse_server.cluster.releases import LAGGING_SECONDS, Report, Rollout
from muse_server.cluster.replica import Replica

_GOING_BACK_SECONDS = 2 * LAGGING_SECONDS
"""A server that has just lost the catalogue does not know it yet."""


class FollowedRollout:
    """The latest. What a server only remembers counts if none can read the catalogue, and never
    leads back to an earlier generation. Only a catalogue that has been restored does that.
    """

    def __init__(self, model_id: str) -> None:
        self._model_id = model_id
        self._source: Report | None = None
        self._heard_at = 0.0

    def among(self, replicas: Iterable[Replica]) -> Rollout | None:
        """The same as before, if none of them has one to follow."""
        reports = [each.report for each in replicas if each.report and not each.problem]
        fresh = [each for each in reports if not each.catalogue_unavailable]
        usable = (each for each in fresh or reports if self._fits(each) and self._leads_on(each))
        if latest := max(usable, key=lambda each: each.rollout.generation, default=None):
            self._source, self._heard_at = latest, time.monotonic()
        return self._source.rollout if self._source else None

    def _fits(self, report: Report) -> bool:
        """Until the catalogue records a rollout, only the model that we started with counts."""
        models = (release.model_id for release in report.rollout.wanted)
        return report.rollout.generation > 0 or self._model_id in models

    def _leads_on(self, report: Report) -> bool:
        if self._source is None or self._source.catalogue_id != report.catalogue_id:
            return True
        if report.rollout.generation >= self._source.rollout.generation:
            return True
        is_settled = time.monotonic() - self._heard_at > _GOING_BACK_SECONDS
        return is_settled and not report.catalogue_unavailable
