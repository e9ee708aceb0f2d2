"""PostgreSQL's locks, held so that a pooler cannot leak them and a lost host cannot keep them.

Each belongs to a transaction, since behind a pooler nothing else stays on one connection.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

MIGRATION_LOCK, _SYNC_LOCK, _WRITER_MARK = 0x4D555345, 0x4D555346, 0x4D555347
_POLL_SECONDS = 0.25
_SLOW_WRITE_SECONDS = 2.0
_HEARTBEAT_SECONDS = 2.0
_LIMIT_IDLING = "set_config('idle_in_transaction_session_timeout', '30s', true)"
BEGIN_WRITING = f"""
SELECT {_LIMIT_IDLING}, pg_advisory_xact_lock_shared({_WRITER_MARK}),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
    END
"""
"""Also marks the transaction as ours, and has its commit wait for the disk."""
_HOLDERS = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid ="
_END_SILENT_WRITERS = f"""
SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = session_user
    AND wait_event IN ('ClientRead', 'ClientWrite')
    AND xact_start < now() - interval '3 s' AND state_change < now() - interval '1 s'
    AND pid IN ({_HOLDERS} {_WRITER_MARK}) AND pid NOT IN ({_HOLDERS} {MIGRATION_LOCK})
    AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted)
"""
"""The silence is shorter than the age, since a lost host's writers get the lock one by one."""
_log = logging.getLogger(__name__)


class Watchdog:
    """While a write of this process is slow, ends any writer that blocks others and is silent.

    The server's own limits would not do. None runs in the middle of a batch of statements, its
    keepalives reach only as far as a pooler, and a short one would also end a slow writer that is
    in nobody's way. The transaction is rolled back, and was never acknowledged.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._lock, self._is_watching = engine, threading.Lock(), False
        self._starts: list[float] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._lock:
            self._starts.append(started := time.monotonic())
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._starts.remove(started)

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not self._starts:
                    self._is_watching = False
                    return
                is_slow = time.monotonic() - self._starts[0] > _SLOW_WRITE_SECONDS
            if is_slow:
                with suppress(sa.exc.SQLAlchemyError), self._engine.connect() as connection:
                    for process_id, _ in connection.exec_driver_sql(_END_SILENT_WRITERS):
                        _log.warning("ended silent session %d, which held up writes", process_id)


class SyncLock:
    """A transaction that does nothing else. A heartbeat keeps the server from ending it."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._in_use, self._is_lost = connection, threading.Lock(), False

    @contextmanager
    def held(self) -> Iterator[None]:
        # Syncs that waited on the server could take all of a pooler's connections from the holder.
        attempt = f"SELECT pg_try_advisory_xact_lock({_SYNC_LOCK}), {_LIMIT_IDLING}"
        while not self._connection.exec_driver_sql(attempt).scalar():
            self._connection.rollback()
            time.sleep(_POLL_SECONDS)
        ended = threading.Event()
        (heartbeat := threading.Thread(target=self._beat, args=[ended], daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            heartbeat.join()

    def is_held(self) -> bool:
        """A failover or a break in the link loses it, and another sync may then have begun."""
        with self._in_use:
            try:
                self._connection.exec_driver_sql("SELECT 1").close()
            except sa.exc.SQLAlchemyError:
                self._is_lost = True
            return not self._is_lost

    def _beat(self, ended: threading.Event) -> None:
        while self.is_held() and not ended.wait(_HEARTBEAT_SECONDS):
            pass
