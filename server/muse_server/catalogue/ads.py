"""Ads, and the log of their changes that every shard replica follows.

A write takes the next log offset from a counter row that it locks, so offsets follow the order of
commits. Every offset has a random epoch. After a trim or a restore, a replica whose epoch is not in
the log indexes the whole catalogue again.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa

from muse_jobs.index.log_offset import LogOffset
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.database import Database, now
from muse_server.catalogue.records import Records, WriteKey, is_retry
from muse_server.catalogue.schema import (
    ERASED,
    FROM_API,
    ads,
    earlier_ads,
    events,
    files,
    head,
    is_file,
    log,
    sources,
    write_keys,
)
from muse_server.catalogue.versions import AD_VERSIONS

_ROWS_PER_CHUNK = 2_000
_MESSAGES = sa.select(ads.c.ad_id, ads.c.message)
_CHANGES = _MESSAGES.add_columns(ads.c.deleted, ads.c.source, ads.c.written)
_SYNCED = sa.select(sources.c.source, sources.c.synced)
_HEAD = sa.select(head.c.catalogue_id, head.c.position, log.c.stamp).outerjoin(
    log, log.c.position == head.c.position
)


class Change(NamedTuple):
    ad_id: str
    ad: Ad | None
    """`None` if it was deleted."""
    source: str | None
    written: int


class Changes(NamedTuple):
    to: LogOffset
    whole: bool
    """The log could not continue from the point given, so these are all the ads that there are."""
    chunks: Iterator[list[Change]]
    """No ad comes twice."""
    synced: dict[str, int]
    """When each source last sent a file."""


class AdStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.current = Records(database, Ad, _MESSAGES.where(ads.c.deleted.is_(None)))
        self.ever = Records(database, Ad, _MESSAGES.where(ads.c.message != ERASED))

    def upsert(self, written: Sequence[Ad], key: WriteKey | None = None) -> None:
        messages = {ad.ad_id: ad.SerializeToString() for ad in written}
        with self._database.writing() as connection:
            if written and not is_retry(self._database, connection, key):
                marks = {"position": next_position(connection), "written": now(), "deleted": None}
                AD_VERSIONS.keep(self._database, connection, messages)
                insert = self._database.insert(ads).values(marks)
                changes = {"message": insert.excluded.message, **marks}
                connection.execute(
                    insert.on_conflict_do_update(index_elements=[ads.c.ad_id], set_=changes),
                    [{"ad_id": ad_id, "message": each} for ad_id, each in messages.items()],
                )

    def delete(self, ad_ids: Sequence[str], key: WriteKey | None = None) -> None:
        with self._database.writing() as connection:
            if ad_ids and not is_retry(self._database, connection, key):
                # An ad that a sync closed is marked too, so that no later file brings it back.
                present = ads.c.ad_id.in_(ad_ids) & (ads.c.deleted.is_(None) | ~FROM_API)
                deleted = sa.func.coalesce(ads.c.deleted, now())
                marks = {"position": next_position(connection), "deleted": deleted}
                connection.execute(ads.update().where(present).values(marks))

    def head(self) -> LogOffset:
        with self._database.reading() as connection:
            return head_of(connection)

    def leads_on_from(self, offset: LogOffset) -> bool:
        """False after a trim or a restore that has dropped the offset from the log."""
        with self._database.reading() as connection:
            return _changed_since(connection, offset) is not None

    @contextmanager
    def changes(self, since: LogOffset) -> Iterator[Changes]:
        with self._database.reading() as connection:
            to = head_of(connection)
            synced = dict(connection.execute(_SYNCED).all())
            if (to.position, to.epoch) == (since.position, since.epoch) and since.catalogue_id:
                yield Changes(to, False, iter(()), synced)
                return
            changed = _changed_since(connection, since)
            query = _CHANGES.where(ads.c.deleted.is_(None) if changed is None else changed)
            with connection.execute(query.execution_options(yield_per=_ROWS_PER_CHUNK)) as rows:
                chunks = ([_change(*row) for row in chunk] for chunk in rows.partitions())
                yield Changes(to, changed is None, chunks, synced)

    def last_changes(self, ad_ids: Sequence[str]) -> list[Change]:
        with self._database.reading() as connection:
            rows = connection.execute(_CHANGES.where(ads.c.ad_id.in_(ad_ids)))
            return [_change(*row) for row in rows]

    def latest(self, count: int) -> dict[tuple[str, int], Ad]:
        """The last that were written and are not deleted, by their id and that write's position."""
        query = _MESSAGES.add_columns(ads.c.position).where(ads.c.deleted.is_(None))
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(ads.c.position.desc()).limit(count))
            return {(ad_id, position): Ad.FromString(message) for ad_id, message, position in rows}

    def last_writes(self) -> Iterator[Sequence[Any]]:
        """In chunks: the id, the source and the time of the last write of each ad."""
        query = sa.select(ads.c.ad_id, ads.c.source, ads.c.written).where(ads.c.deleted.is_(None))
        with self._database.reading() as connection:
            rows = connection.execute(query.execution_options(yield_per=_ROWS_PER_CHUNK))
            yield from rows.partitions()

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
            erase = ads.update().where(applied, ~mentioned, ads.c.message != ERASED)
            erasing = sa.select(ads.c.ad_id).where(applied, ~mentioned)
            connection.execute(earlier_ads.delete().where(earlier_ads.c.ad_id.in_(erasing)))
            erased = connection.execute(erase.values(message=ERASED)).rowcount
            connection.execute(ads.delete().where(applied, ~mentioned, ads.c.source.is_(None)))
            return erased


def head_of(connection: sa.Connection) -> LogOffset:
    catalogue_id, position, epoch = connection.execute(_HEAD).one()
    return LogOffset(catalogue_id=catalogue_id, position=position, epoch=epoch or "")


def next_position(connection: sa.Connection) -> int:
    advance = head.update().values(position=head.c.position + 1).returning(head.c.position)
    position = connection.execute(advance).scalar_one()
    entry = {"position": position, "stamp": uuid.uuid4().hex, "time": now()}
    connection.execute(log.insert(), entry)
    return position


def _changed_since(connection: sa.Connection, since: LogOffset) -> sa.ColumnElement[bool] | None:
    """Picks the ads that may differ from those at `since`; `None` if the log cannot tell."""
    position, epoch, foreign = since.position, since.epoch, list[sa.ColumnElement[bool]]()
    if since.catalogue_id is None:  # A file holds its source's ads as they stood after its sync.
        synced = sa.select(files.c.position, files.c.stamp).where(is_file(since))
        if not (row := connection.execute(synced).first()):
            return None
        position, epoch = row
        foreign = [FROM_API, ads.c.source != since.file.source]
    logged = connection.scalar(sa.select(log.c.stamp).where(log.c.position == position))
    return sa.or_(ads.c.position > position, *foreign) if logged and logged == epoch else None


def _change(
    ad_id: str, message: bytes, deleted: int | None, source: str | None, written: int
) -> Change:
    return Change(ad_id, Ad.FromString(message) if deleted is None else None, source, written)
