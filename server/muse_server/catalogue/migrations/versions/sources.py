"""Sources of ads, the files that they sent, when ads were written, and seekers' inferred skills.

Also earlier versions of ads and seekers, events' positions, and each release's counts.
"""

import time

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"
_ID = sa.String().with_variant(sa.String(collation="C"), "postgresql")
_COUNTS = (
    *("answers", "empty_answers", "matches", "shown", "clicks", "applications"),
    *("words", "unknown_words", "codes", "unknown_codes"),
)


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
    for table, key in (("ads", "ad_id"), ("seekers", "seeker_id")):
        owner = sa.ForeignKey(f"{table}.{key}", ondelete="CASCADE")
        op.create_table(
            f"earlier_{table}",
            sa.Column(key, _ID, owner, primary_key=True),
            sa.Column("until", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("message", sa.LargeBinary, nullable=False),
        )
    op.add_column("events", sa.Column("position", sa.Integer))
    may_show_interest = sa.text("kind IN (2, 6, 7)")
    op.create_index(
        "interest_by_time",
        "events",
        ["seeker_id", "time", "ad_id", "kind", "rating"],
        sqlite_where=may_show_interest,
        postgresql_where=may_show_interest,
    )
    op.create_table(
        "release_counts",
        sa.Column("release_id", sa.String, primary_key=True),
        sa.Column("slot", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("model_id", sa.String, nullable=False),
        sa.Column("started", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in _COUNTS),
    )

    # The first write was the file that seeded the catalogue, and its stamp that file's digest.
    op.execute("UPDATE ads SET source = 'default', synced_position = 1 WHERE position = 1")
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT position FROM head")):
        op.bulk_insert(sources, [{"source": "default", "modified": 0, "synced": now}])
    if stamp := connection.scalar(sa.text("SELECT stamp FROM log WHERE position = 1")):
        seed = {"source": "default", "digest": stamp, "modified": 0, "position": 1, "stamp": stamp}
        op.bulk_insert(files, [seed])
