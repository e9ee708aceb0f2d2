"""Connections and transactions: all that differs between SQLite and PostgreSQL."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from muse_jobs.errors import DeadlineExceededError, InvalidInputError, UnavailableError, first_line
from muse_server.catalogue import schema
from muse_server.catalogue.connector import Connector
from muse_server.catalogue.locks import BEGIN_WRITING, MIGRATION_LOCK, SyncLock, Watchdog
from muse_server.catalogue.urls import name_of, url_of

CONNECTIONS = 8
MICROSECONDS_PER_DAY = 86_400 * 10**6
_WAIT_SECONDS = 10
_CHECKPOINT_MILLISECONDS = 2_000
_SQLITE_PRAGMAS = "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"

caller_gave_up: ContextVar[Callable[[], bool]] = ContextVar("caller_gave_up", default=lambda: False)
"""A write that was reported as failed must not commit after one that its caller has made since."""
_sync_lock: ContextVar[SyncLock | None] = ContextVar("sync_lock", default=None)


class DatabaseError(UnavailableError):
    """Its message names the database, so it is for operators and not for callers."""


class Database:
    def __init__(self, location: str, *, hurried: bool = False) -> None:
        """If it is `hurried`, it gives up on a silent server within a caller's deadline."""
        url = url_of(location)
        self._file = Path(str(url.database))
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = name_of(url)
        """With no password."""
        self._engine = sa.create_engine(
            url,
            hide_parameters=True,
            # Under a stricter default, a write that had waited for the log's lock would fail.
            isolation_level=None if self.is_sqlite else "READ COMMITTED",
            pool_size=CONNECTIONS,
            pool_timeout=_WAIT_SECONDS,
            connect_args={"timeout": _WAIT_SECONDS} if self.is_sqlite else {},
        )
        self._connector = None if self.is_sqlite else Connector(self._engine, hurried=hurried)
        self._watching = nullcontext if self.is_sqlite else Watchdog(self._engine).watching
        if self.is_sqlite:
            sa.event.listen(self._engine, "do_connect", self._create_file)
            sa.event.listen(self._engine, "connect", _prepare_sqlite)

    @classmethod
    def open(cls, location: str, *, create: bool = True) -> Self:
        database = cls(location)
        database.prepare(create=create)
        return database

    @property
    def is_unreachable(self) -> bool:
        """Only a database that is `hurried` keeps track."""
        return self._connector is not None and self._connector.is_failing

    def prepare(self, *, create: bool) -> None:
        """Creates the tables, or migrates them to this release's."""
        if (self.revision() if create else self.require_revision()) != schema.REVISION:
            with self.writing() as connection:
                self.migrate(connection, schema.REVISION)
            self.make_private()  # Revision 1 left its files readable by every user.

    def make_private(self) -> None:
        for suffix in ("", "-wal", "-shm") if self.is_sqlite else ():
            with suppress(FileNotFoundError, PermissionError):
                Path(f"{self._file.resolve()}{suffix}").chmod(0o600)

    def revision(self) -> str | None:
        """`None` if there is no catalogue here."""
        if self.is_sqlite and not self._file.is_file():
            return None
        with self.reading() as connection:
            return self.revision_in(connection)

    def require_revision(self) -> str:
        if (revision := self.revision()) is None:
            raise DatabaseError(f"{self.name}: there is no catalogue here")
        return revision

    def revision_in(self, connection: sa.Connection) -> str | None:
        """Refuses the catalogue of a later release."""
        if not sa.inspect(connection).has_table("alembic_version"):
            return None
        revision: str = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if int(revision) > int(schema.REVISION):
            raise InvalidInputError(
                f"{self.name}: its schema is revision {revision}, and this release reads up to "
                f"{schema.REVISION}; upgrade muse-jobs"
            )
        return revision

    def migrate(self, connection: sa.Connection, revision: str) -> None:
        """Within the caller's transaction, and never downwards."""
        from alembic import command, config

        if not self.is_sqlite:
            self._require_unicode(connection)
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        if int(self.revision_in(connection) or 0) < int(revision):
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(settings, revision)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """All of its statements see the catalogue as it was at one moment."""
        with self._connected() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Commits, durably, if the block ends well."""
        with self._connected() as connection, self._watching():
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else BEGIN_WRITING)
            yield connection
            if (lock := _sync_lock.get()) and not lock.is_held():
                raise DatabaseError(f"{self.name}: the sync lost its connection; run it again")
            if caller_gave_up.get()():
                raise DeadlineExceededError("the catalogue did not answer in time")
            connection.commit()

    def jot(self, statement: sa.Executable) -> None:
        """One statement that commits by itself, so a process that freezes is left with no lock.

        SQLite does not wait for the disk, and a power cut may undo it.
        """
        with self._connected() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT").execute(statement)
                return
            connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
            try:
                connection.execute(statement)
            finally:
                connection.exec_driver_sql("PRAGMA synchronous=FULL")

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """With `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return (sqlite if self.is_sqlite else postgresql).insert(table)

    def json_rows(self, *columns: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
        """An aggregate: the text of an array that holds an array for each row."""
        if self.is_sqlite:
            return sa.func.json_group_array(sa.func.json_array(*columns))
        return sa.cast(sa.func.json_agg(sa.func.json_build_array(*columns)), sa.Text)

    @contextmanager
    def sync_lock(self) -> Iterator[None]:
        """Lasts over many transactions, and ends with its process."""
        if self.is_sqlite:
            # On the folder: closing any handle on the file itself would drop SQLite's own locks.
            folder = os.open(self._file.resolve().parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                yield
            finally:
                os.close(folder)
            return
        with self._connected() as connection, (lock := SyncLock(connection)).held():
            token = _sync_lock.set(lock)
            try:
                yield
            finally:
                _sync_lock.reset(token)

    def checkpoint(self) -> None:
        """Moves SQLite's write-ahead log into its file, as far as other processes' reads allow."""
        with self._connected() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={_CHECKPOINT_MILLISECONDS}")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            connection.invalidate()

    def close(self) -> None:
        """Once the last process has closed it, a SQLite file can be copied by itself."""
        if self.is_sqlite and self._file.is_file():
            with suppress(DatabaseError):  # The log then stays beside the file, and loses nothing.
                self.checkpoint()
        if self._connector:
            self._connector.close()
        self._engine.dispose()

    def _create_file(self, *_: object) -> None:
        """For its owner alone. SQLite gives its other files the same mode."""
        with suppress(OSError):  # It exists, or SQLite will say why it cannot.
            self._file.resolve().touch(0o600, exist_ok=False)

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            # Later lines of a driver's message can quote a row.
            reason = first_line(getattr(error, "orig", error))
            raise DatabaseError(f"{self.name}: the catalogue failed: {reason}") from error

    def _require_unicode(self, connection: sa.Connection) -> None:
        if (encoding := connection.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
            raise InvalidInputError(
                f"{self.name}: its encoding is {encoding}; create it with ENCODING 'UTF8'"
            )


def now() -> int:
    return time.time_ns() // 1_000


def day_of(microseconds: int) -> date:
    return datetime.fromtimestamp(microseconds // 10**6, UTC).date()


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # We say BEGIN ourselves.
    _use_write_ahead_log(connection)
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Of two processes that open a new file together, SQLite refuses one without waiting."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
