"""Which gateways are alive, and what each says of itself.

A gateway may have no database, and none knows another's address. So each reports to the processes
that hold its shards, which it asks for the rollout anyway. They pool what they have heard in the
catalogue, and hand the whole list back with the rollout. The gateways of one catalogue thus see
each other even if they share no shard server. A gateway leaves the list by falling silent.
"""

import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from muse_server.catalogue.database import Database
from muse_server.catalogue.schema import gateways, head
from muse_server.cluster.releases import GatewayReport

GONE_SECONDS = 10.0
"""Of silence. A gateway that is loading a model may stall for a few."""
_RENEW_SECONDS = 2.0
_KEEP_ROWS_SECONDS = 3_600
_SQLITE_CLOCK = "((julianday('now') - 2440587.5) * 86400)"
_POSTGRESQL_CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"


class _Heard(NamedTuple):
    report: GatewayReport
    at: float
    """On the monotonic clock."""


def latest_of(reports: Iterable[GatewayReport]) -> list[GatewayReport]:
    """One for each gateway."""
    return [*{each.id: each for each in sorted(reports, key=lambda each: each.version)}.values()]


class Roster:
    """One thread calls `hear`, and another `exchange`. Each replaces its own dictionary."""

    def __init__(self) -> None:
        self._direct: dict[str, _Heard] = {}
        self._stored: dict[str, _Heard] = {}
        self.has_news = threading.Event()
        self._exchanged_at: float | None = None
        self._has_table = False
        self._excused_since = self._excused_until = 0.0

    def hear(self, report: GatewayReport) -> None:
        known, now = self._direct.get(report.id), time.monotonic()
        live = {id_: each for id_, each in self._direct.items() if now - each.at < GONE_SECONDS}
        self._direct = live | {report.id: _Heard(report, now)}
        if known is None or known.report.version < report.version:
            self.has_news.set()

    def live(self) -> list[GatewayReport]:
        now, heard = time.monotonic(), (*self._stored.values(), *self._direct.values())
        since = self._excused_since if now < self._excused_until else now
        return latest_of(each.report for each in heard if since - each.at < GONE_SECONDS)

    def exchange(self, database: Database) -> None:
        """Reads what other processes have heard, and stores what they lack."""
        if not self._has_table:
            _prepare(database)
        self._has_table = False  # If reading fails, a restore may have replaced the database.
        stored, now = _read(database), time.monotonic()
        self._has_table = True
        if self._exchanged_at is not None and now - self._exchanged_at > GONE_SECONDS / 2:
            # No gateway could be heard while the database was away. Give them time to return.
            self._excused_since, self._excused_until = self._exchanged_at, now + GONE_SECONDS
        self._stored = (self._stored if now < self._excused_until else {}) | stored
        if due := [each for each in self._direct.values() if self._is_due(each)]:
            _write(database, due)
        self._exchanged_at = now

    def _is_due(self, heard: _Heard) -> bool:
        if (stored := self._stored.get(heard.report.id)) is None:
            return time.monotonic() - heard.at < GONE_SECONDS
        if stored.report.version == heard.report.version:
            return heard.at - stored.at > _RENEW_SECONDS
        return stored.report.version < heard.report.version


def _clock(database: Database) -> sa.ColumnElement[float]:
    """The database's, since the machines' own may differ by more than `GONE_SECONDS`."""
    return sa.literal_column(_SQLITE_CLOCK if database.is_sqlite else _POSTGRESQL_CLOCK, sa.Double)


def _prepare(database: Database) -> None:
    with database.reading() as connection:
        exists = sa.inspect(connection).has_table(gateways.name)
    if not exists:
        with database.writing() as connection:
            connection.execute(sa.select(head.c.position).with_for_update())  # One at a time.
            gateways.create(connection, checkfirst=True)
            if not database.is_sqlite:  # So that writing it waits for no disk and no standby.
                connection.exec_driver_sql(f"ALTER TABLE {gateways.name} SET UNLOGGED")
    database.jot(gateways.delete().where(gateways.c.heard < _clock(database) - _KEEP_ROWS_SECONDS))


def _read(database: Database) -> dict[str, _Heard]:
    age = _clock(database) - gateways.c.heard
    with database.reading() as connection:
        rows = connection.execute(sa.select(gateways.c.report, age).where(age < GONE_SECONDS)).all()
    now = time.monotonic()
    heard = (_Heard(GatewayReport.model_validate_json(text), now - age) for text, age in rows)
    return {each.report.id: each for each in heard}


def _write(database: Database, heard: list[_Heard]) -> None:
    rows = [
        {
            "gateway_id": report.id,
            "version": report.version,
            "heard": _clock(database) - (time.monotonic() - at),
            "report": report.model_dump_json(),
        }
        # In one order everywhere, so that two writers cannot deadlock.
        for report, at in sorted(heard, key=lambda each: each.report.id)
    ]
    insert = database.insert(gateways).values(rows)
    database.jot(
        insert.on_conflict_do_update(
            index_elements=[gateways.c.gateway_id],
            set_={name: insert.excluded[name] for name in ("version", "heard", "report")},
            where=gateways.c.version <= insert.excluded.version,
        )
    )
