"""Which release the cluster should serve. It is kept here so that it outlives every process."""

from collections.abc import Callable

import sqlalchemy as sa

from muse_jobs.index.log_offset import LogOffset
from muse_server.catalogue.database import Database
from muse_server.catalogue.schema import files, head, is_file
from muse_server.cluster.releases import Rollout

_STORED = sa.select(head.c.releases)


class RolloutStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> Rollout:
        with self._database.reading() as connection:
            return Rollout.model_validate_json(connection.execute(_STORED).scalar_one())

    def needs_sync(self, ads: LogOffset) -> bool:
        """Whether a release's `ads` came from a file that the catalogue has not met."""
        if ads.catalogue_id:
            return False
        with self._database.reading() as connection:
            return connection.scalar(sa.select(files.c.digest).where(is_file(ads))) is None

    def change(self, step: Callable[[Rollout], Rollout]) -> Rollout:
        """No other change comes between what `step` is given and what it returns."""
        with self._database.writing() as connection:
            stored = connection.execute(_STORED.with_for_update()).scalar_one()
            rollout = step(Rollout.model_validate_json(stored))
            connection.execute(head.update().values(releases=rollout.model_dump_json()))
            return rollout
