"""One retraining at a time for each catalogue. The lock ends whenever its process does."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from muse_jobs.cli.retraining import ALREADY_RUNNING
from muse_jobs.errors import FailedPreconditionError
from muse_server.catalogue.database import Database
from muse_server.catalogue.locks import SyncLock
from muse_server.catalogue.urls import url_of

IsHeld = Callable[[], bool]
_TAKE = """
SELECT pg_try_advisory_xact_lock(1297437522),
    set_config('idle_in_transaction_session_timeout', '30s', true)
"""
_HEARTBEAT_SECONDS = 2.0


class AlreadyRunningError(FailedPreconditionError):
    exit_code = ALREADY_RUNNING

    def __init__(self, database: Database) -> None:
        super().__init__(f"{database.name}: another `muse retrain` is running; nothing has changed")


def only_one(database: Database, location: str) -> AbstractContextManager[IsHeld]:
    """Gives a check that it is still held, which a failover can end."""
    if database.is_sqlite:
        return _file_lock(database, Path(str(url_of(location).database)).resolve())
    return _advisory_lock(database)


@contextmanager
def _file_lock(database: Database, catalogue: Path) -> Iterator[IsHeld]:
    with Path(f"{catalogue}-retrain.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunningError(database) from None
        yield lambda: True


@contextmanager
def _advisory_lock(database: Database) -> Iterator[IsHeld]:
    """A transaction's, like a sync's, so that neither a pooler nor a lost host can keep it."""
    with database.reading() as connection:
        # A snapshot that lasted as long as training would hold up PostgreSQL's vacuum.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        if not connection.exec_driver_sql(_TAKE).scalar():
            raise AlreadyRunningError(database)
        is_held, ended = SyncLock(connection).is_held, threading.Event()

        def beat() -> None:
            while is_held() and not ended.wait(_HEARTBEAT_SECONDS):
                pass

        (heartbeat := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield is_held
        finally:
            ended.set()
            heartbeat.join()
