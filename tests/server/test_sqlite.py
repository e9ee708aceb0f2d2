"""What SQLite needs when several processes share its file."""

import sqlite3
import threading
from contextlib import closing

from muse_server.catalogue import schema
from muse_server.catalogue.database import Database


def test_a_new_file_opens_while_another_process_is_creating_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "muse.sqlite", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (later := threading.Timer(0.3, other.rollback)).start()
        try:
            with closing(Database.open(str(tmp_path / "muse.sqlite"))) as database:
                assert database.revision() == schema.REVISION
        finally:
            later.join()


def test_writes_wait_for_the_disk_again_after_one_that_did_not(tmp_path):
    with closing(Database.open(str(tmp_path / "muse.sqlite"))) as database:
        database.jot(schema.sources.insert().values(source="feed", modified=0, synced=0))
        with database.writing() as connection:
            assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
            assert connection.execute(schema.sources.select()).all() == [("feed", 0, 0)]
