"""Connecting to PostgreSQL: through a pooler, to whichever host is primary, over links that fail.

A host that is lost sends no reset, so both ends must time it out. A gateway's callers wait 10 s by
default, in which it must give up on one connection, pass over the lost host, and leave time for a
retry. Other processes have no caller waiting, and sit out a longer break.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import ConnectionPoolEntry

from muse_jobs.errors import first_line

_PATIENT = {
    "connect_timeout": 5,
    "keepalives_idle": 4,
    "keepalives_interval": 1,
    "tcp_user_timeout": 10_000,
}
_HURRIED = _PATIENT | {"connect_timeout": 2, "keepalives_idle": 1, "tcp_user_timeout": 3_000}
_SERVER_KEEPALIVES = (
    b"SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 1; SET tcp_user_timeout = 10000"
)
"""By default, a lost client keeps its connections and their snapshots for two hours."""
_PRIMARY_CHECKS = {
    "read-write": b"SELECT current_setting('transaction_read_only') = 'off'",
    "primary": b"SELECT NOT pg_is_in_recovery()",
}
"""By `target_session_attrs`, which libpq checks only as it connects."""
_READ_ONLY_STATE = "25006"
_SILENT_SECONDS = 1.0
_PROBE_SECONDS = 0.25


class Connector:
    """Opens an engine's connections, and checks each as it leaves the pool."""

    def __init__(self, engine: sa.Engine, *, hurried: bool) -> None:
        self._driver, self._is_hurried = engine.dialect.loaded_dbapi, hurried
        self._primary_check: bytes | None = None
        self._last_host: dict[str, str] = {}
        self._silence: str | None = None
        """While it is set, nobody waits to connect, and only the probe tries."""
        self._probing, self._closed = threading.Lock(), threading.Event()
        sa.event.listen(engine, "do_connect", self._connect)
        sa.event.listen(engine, "checkout", self._check)
        sa.event.listen(engine, "handle_error", _reconnect_if_read_only)

    @property
    def is_failing(self) -> bool:
        """If it is hurried: whether it has failed to connect, and not succeeded since."""
        return self._probing.locked()

    def close(self) -> None:
        self._closed.set()

    def _connect(self, _: object, __: object, ___: object, given: dict[str, Any]) -> Any:
        if silence := self._silence:
            raise self._driver.OperationalError(silence)
        settings = {"client_encoding": "utf8", **(_HURRIED if self._is_hurried else _PATIENT)}
        if "," in f"{given.get('host')}{given.get('hostaddr')}":
            settings["target_session_attrs"] = "read-write"
        settings |= given
        self._primary_check = _PRIMARY_CHECKS.get(str(settings.get("target_session_attrs")))
        connect, started = partial(self._first_to_answer, settings), time.monotonic()
        try:
            return connect()
        except self._driver.OperationalError as error:
            if self._is_hurried and self._probing.acquire(blocking=False):
                self._note(error, started)
                threading.Thread(target=self._probe, args=[connect], daemon=True).start()
            raise

    def _note(self, error: Exception, started: float) -> None:
        """A refusal takes no time, so every call may as well find out for itself."""
        is_silent = time.monotonic() - started > _SILENT_SECONDS
        self._silence = first_line(error) if is_silent else None

    def _probe(self, connect: Callable[[], Any]) -> None:
        try:
            while not self._closed.wait(_PROBE_SECONDS):
                started = time.monotonic()
                try:
                    connect().close()
                    return
                except self._driver.OperationalError as error:
                    self._note(error, started)
        finally:
            self._silence = None
            self._probing.release()

    def _first_to_answer(self, settings: dict[str, Any]) -> Any:
        """The last primary is tried first, or each connection would wait for the one before it."""
        hosts, reasons = _each_host(settings) if self._primary_check else [{}], []
        for host in sorted(hosts, key=lambda each: each != self._last_host):
            try:
                connection = self._driver.connect(**settings | host)
                _prepare(connection)
            except self._driver.OperationalError as error:
                if len(hosts) == 1:
                    raise
                reasons.append(f"{':'.join(host.values())}: {_cause(error)}")
            else:
                self._last_host = host
                return connection
        raise self._driver.OperationalError("; ".join(reasons))

    def _check(self, connection: Any, entry: ConnectionPoolEntry, _: object) -> None:
        """In the one round trip that shows it is alive. Its fault is likely the whole pool's."""
        if not entry.info.get("used"):  # It has only just been opened.
            entry.info["used"] = True
            return
        with suppress(self._driver.Error):
            answer = connection.pgconn.exec_(self._primary_check or b"SELECT true")
            if answer.ntuples and answer.get_value(0, 0) == b"t":
                return
        raise sa.exc.InvalidatePoolError


def _prepare(connection: Any) -> None:
    """A pooler gives its clients a made-up process id. Behind it, a session must keep no state."""
    if _process_id(connection) != connection.info.backend_pid:
        connection.prepare_threshold = None
    else:
        connection.pgconn.exec_(_SERVER_KEEPALIVES)


def _process_id(connection: Any) -> int:
    (process_id,) = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
    connection.rollback()
    return process_id


def _each_host(settings: dict[str, Any]) -> list[dict[str, str]]:
    """A single port is every host's."""
    keys = [key for key in ("host", "hostaddr", "port") if settings.get(key)]
    lists = {key: str(settings[key]).split(",") for key in keys}
    count = max(map(len, lists.values()), default=1)
    return [{key: own[at % len(own)] for key, own in lists.items()} for at in range(count)]


def _cause(error: Exception) -> str:
    """Without libpq's preamble, so that every host's fits in one line."""
    return first_line(error).rpartition("failed: ")[2]


def _reconnect_if_read_only(context: ExceptionContext) -> None:
    """A name that led to a standby may lead to the primary next time."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY_STATE:
        context.is_disconnect = True
