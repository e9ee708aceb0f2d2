"""Sources of ads, the files that they sent, when ads were written, and seekers' inferred skills."""

import time

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    now = time.time_ns() // 1_000
    op.add_column("ads", sa.Column("source", sa.String))
    op.add_column("ads", sa.Column("synced_position", sa.BigInteger))
    # Stored ads with no closing day lapse counting from now.
    op.add_column(
        "ads", sa.Column("written", sa.BigInteger, nullable=False, server_default=sa.text(str(now)))
    )
    op.add_column("seekers", sa.Column("inferred_skills", sa.String))
    sources = op.create_table(
        "sources",
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("modified", sa.BigInteger, nullable=False),
        sa.Column("synced", sa.BigInteger, nullable=False),
    )
    files = op.create_table(
        "files",
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("modified", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("position", sa.BigInteger),
        sa.Column("stamp", sa.String),
    )

    # The first write was the file that seeded the catalogue, and its stamp that file's digest.
    op.execute("UPDATE ads SET source = 'default', synced_position = 1 WHERE position = 1")
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT position FROM head")):
        op.bulk_insert(sources, [{"source": "default", "modified": 0, "synced": now}])
    if stamp := connection.scalar(sa.text("SELECT stamp FROM log WHERE position = 1")):
        seed = {"source": "default", "digest": stamp, "modified": 0, "position": 1, "stamp": stamp}
        op.bulk_insert(files, [seed])
