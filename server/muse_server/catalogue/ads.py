"""Ads, and the log of their changes that every shard replica follows."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from muse_jobs.search.origin import Origin
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.database import Database, now
from muse_server.catalogue.records import Records, WriteKey, is_retry
from muse_server.catalogue.schema import ads, events, head, log, write_keys

_ROWS_A_PIECE = 2_000
_MESSAGES = sa.select(ads.c.ad_id, ads.c.message)
_HEAD = sa.select(head.c.catalogue_id, head.c.position, log.c.stamp).outerjoin(
    log, log.c.position == head.c.position
)


class Change(NamedTuple):
    ad_id: str
    ad: Ad | None
    """`None` if it was deleted."""


class Changes(NamedTuple):
    to: Origin
    whole: bool
    """The log could not continue from the point given, so these are all the ads that there are."""
    pieces: Iterator[list[Change]]
    """No ad comes twice."""


class AdStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.current = Records(database, Ad, _MESSAGES.where(ads.c.deleted.is_(None)))
        self.ever = Records(database, Ad, _MESSAGES)

    def upsert(self, written: Sequence[Ad], key: WriteKey | None = None) -> None:
        with self._database.writing() as connection:
            if written and not is_retry(self._database, connection, key):
                self._store(connection, written, _next_position(connection))

    def delete(self, ad_ids: Sequence[str], key: WriteKey | None = None) -> None:
        with self._database.writing() as connection:
            if ad_ids and not is_retry(self._database, connection, key):
                present = ads.c.ad_id.in_(ad_ids) & ads.c.deleted.is_(None)
                marks = {"position": _next_position(connection), "deleted": now()}
                connection.execute(ads.update().where(present).values(marks))

    def seed(self, pieces: Iterable[Sequence[Ad]], stamp: str) -> bool:
        """Makes these ads the first write, unless there has been one."""
        with self._database.writing() as connection:
            if connection.scalar(sa.select(head.c.position).with_for_update()):
                return False
            position = _next_position(connection, stamp)
            for piece in pieces:
                self._store(connection, piece, position)
            return True

    def head(self) -> Origin:
        with self._database.reading() as connection:
            return head_of(connection)

    @contextmanager
    def changes(self, since: Origin) -> Iterator[Changes]:
        with self._database.reading() as connection:
            to = head_of(connection)
            if (to.position, to.stamp) == (since.position, since.stamp):
                yield Changes(to, False, iter(()))
                return
            stamp = sa.select(log.c.stamp).where(log.c.position == since.position)
            whole = connection.scalar(stamp) != since.stamp
            wanted = ads.c.deleted.is_(None) if whole else ads.c.position > since.position
            query = _MESSAGES.add_columns(ads.c.deleted).where(wanted)
            with connection.execute(query.execution_options(yield_per=_ROWS_A_PIECE)) as rows:
                pieces = ([_change(*row) for row in piece] for piece in rows.partitions())
                yield Changes(to, whole, pieces)

    def trim(self, before: int) -> int:
        """Forgets older writes, and erases the ads deleted by them that no event mentions."""
        with self._database.writing() as connection:
            last = connection.scalar(sa.select(head.c.position).with_for_update())
            newer = sa.select(sa.func.min(log.c.position)).where(log.c.time >= before)
            first_kept = connection.scalar(newer) or last
            connection.execute(log.delete().where(log.c.position < first_kept))
            connection.execute(write_keys.delete().where(write_keys.c.time < before))
            # A replica that the log can still continue has applied every write to `first_kept`.
            applied = (ads.c.deleted < before) & (ads.c.position <= first_kept)
            mentioned = sa.exists().where(events.c.ad_id == ads.c.ad_id)
            return connection.execute(ads.delete().where(applied, ~mentioned)).rowcount

    def _store(self, connection: sa.Connection, written: Sequence[Ad], position: int) -> None:
        insert = self._database.insert(ads)
        changes = {"message": insert.excluded.message, "position": position, "deleted": None}
        connection.execute(
            insert.on_conflict_do_update(index_elements=[ads.c.ad_id], set_=changes),
            [
                {"ad_id": ad.ad_id, "message": ad.SerializeToString(), "position": position}
                for ad in written
            ],
        )


def head_of(connection: sa.Connection) -> Origin:
    catalogue_id, position, stamp = connection.execute(_HEAD).one()
    return Origin(catalogue_id=catalogue_id, position=position, stamp=stamp or "")


def _next_position(connection: sa.Connection, stamp: str | None = None) -> int:
    advance = head.update().values(position=head.c.position + 1).returning(head.c.position)
    position = connection.execute(advance).scalar_one()
    entry = {"position": position, "stamp": stamp or uuid.uuid4().hex, "time": now()}
    connection.execute(log.insert(), entry)
    return position


def _change(ad_id: str, message: bytes, deleted: int | None) -> Change:
    return Change(ad_id, Ad.FromString(message) if deleted is None else None)
