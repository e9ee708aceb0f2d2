"""A catalogue as it stands at one moment, copied into another database."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import written_aside
from muse_server.catalogue import schema
from muse_server.catalogue.ads import head_of
from muse_server.catalogue.database import Database

_ROWS_PER_CHUNK = 10_000


def copy(source: Database, target: Database) -> None:
    """The copy is the same catalogue to every snapshot and replica. A failure leaves nothing.

    It keeps the source's revision, so a backup made before an upgrade can undo that upgrade.
    """
    revision = source.require_revision()
    if not target.is_sqlite or Path(target.name).exists():
        _copy_rows(source, target, revision)
        target.make_private()
        return
    with written_aside(Path(target.name)) as path, closing(Database(str(path))) as draft:
        draft.name = target.name
        _copy_rows(source, draft, revision)
        draft.checkpoint()
        for leftover in ("-wal", "-shm"):  # SQLite would replay a removed file's log onto ours.
            Path(f"{Path(target.name).resolve()}{leftover}").unlink(missing_ok=True)


@contextmanager
def as_if_migrated(database: Database) -> Iterator[Database]:
    """For a dry run: the catalogue, or a temporary copy if it would be created or migrated."""
    if (revision := database.revision()) == schema.REVISION:
        yield database
        return
    with tempfile.TemporaryDirectory() as folder, closing(Database(f"{folder}/copy")) as stand_in:
        if revision:
            _copy_rows(database, stand_in, revision)
        yield stand_in


def _copy_rows(source: Database, target: Database, revision: str) -> None:
    with source.reading() as reading, target.writing() as writing:
        target.migrate(writing, revision)
        anyone = sa.select(schema.seekers.c.seeker_id).limit(1)
        if head_of(writing).position or writing.scalar(anyone):
            raise InvalidInputError(f"{target.name}: already holds a catalogue; give an empty one")
        writing.execute(schema.head.delete())
        stored = sa.inspect(reading)
        for table in schema.metadata.sorted_tables:
            if stored.has_table(table.name):
                columns = (table.c[column["name"]] for column in stored.get_columns(table.name))
                query = sa.select(*columns).execution_options(yield_per=_ROWS_PER_CHUNK)
                for rows in reading.execute(query).partitions():
                    writing.execute(table.insert(), [row._asdict() for row in rows])
        if target.revision_in(writing) != revision:
            raise InvalidInputError(
                f"{target.name}: has the tables of a later release than {source.name}; "
                "give a database with none"
            )
