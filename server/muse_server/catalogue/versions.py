"""Earlier versions of seekers and ads, so that training sees each as it stood at an event.

A write keeps the version that it replaces, with the time of the write as `until`. An event belongs
to the first version that lasted until its time, so one that is older than them all gets the
oldest. A dataset has days and no times. Each day therefore gets the version of its first event,
and nothing written after an event can reach that event.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from muse_server.catalogue import schema
from muse_server.catalogue.database import MICROSECONDS_PER_DAY, Database, now

_ROWS_PER_WRITE = 2_000


@dataclass(frozen=True)
class Versions:
    current: sa.Table
    earlier: sa.Table
    key: str

    def keep(
        self,
        database: Database,
        connection: sa.Connection,
        messages: Mapping[str, bytes],
        *conditions: sa.ColumnElement[bool],
    ) -> list[str]:
        """Keeps what `messages` are about to replace, and returns those ids.

        The caller holds a lock that keeps other writers from these rows.
        """
        key, message, until = self.current.c[self.key], self.current.c.message, now()
        stored = sa.select(key, message).where(key.in_(messages), message != schema.ERASED)
        rows = connection.execute(stored.where(*conditions))
        replaced = {id_: old for id_, old in rows if old != messages[id_]}
        if replaced:
            connection.execute(
                database.insert(self.earlier).on_conflict_do_nothing(),
                [{self.key: id_, "until": until, "message": old} for id_, old in replaced.items()],
            )
        return [*replaced]

    def needed(self) -> sa.Subquery:
        """The id and `until` of each version that counts for a day, and the `last_day` of those."""
        events, earlier = schema.events.c, self.earlier.c
        day = events.time // sa.literal_column(str(MICROSECONDS_PER_DAY), sa.BigInteger)
        firsts = (
            sa.select(events[self.key], day.label("day"), sa.func.min(events.time).label("time"))
            .where(events[self.key].in_(sa.select(earlier[self.key])))
            .group_by(events[self.key], day)
            .subquery()
        )
        until = sa.select(sa.func.min(earlier.until)).where(
            earlier[self.key] == firsts.c[self.key], earlier.until >= firsts.c.time
        )
        days = sa.select(firsts, until.scalar_subquery().label("until")).subquery()
        return (
            sa.select(days.c[self.key], days.c.until, sa.func.max(days.c.day).label("last_day"))
            .where(days.c.until.is_not(None))
            .group_by(days.c[self.key], days.c.until)
            .subquery()
        )

    def trim(self, database: Database, before: int) -> int:
        """Erases the versions that no event needs, and returns how many.

        Those replaced since `before` stay, since their events may still arrive. The search takes no
        lock, and each write is short.
        """
        key, until, count = self.earlier.c[self.key], self.earlier.c.until, 0
        needed = sa.select(*self.needed().c[self.key, "until"])
        needless = sa.select(key, until).where(until < before).except_(needed)
        erase = self.earlier.delete().where(key == sa.bindparam("id"), until == sa.bindparam("at"))
        with database.reading() as reading:
            rows = reading.execute(needless.execution_options(yield_per=_ROWS_PER_WRITE))
            for chunk in rows.partitions():
                with database.writing() as writing:
                    writing.execute(erase, [{"id": id_, "at": at} for id_, at in chunk])
                count += len(chunk)
        return count


SEEKER_VERSIONS = Versions(schema.seekers, schema.earlier_seekers, "seeker_id")
AD_VERSIONS = Versions(schema.ads, schema.earlier_ads, "ad_id")
