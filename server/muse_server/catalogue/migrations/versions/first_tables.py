"""Ads with their log, seekers, events and idempotency keys."""

import uuid

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None
_ID = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    head = op.create_table(
        "head",
        sa.Column("catalogue_id", sa.String, primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("releases", sa.String, nullable=False),
    )
    op.bulk_insert(head, [{"catalogue_id": uuid.uuid4().hex, "position": 0, "releases": "{}"}])
    op.create_table(
        "log",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("stamp", sa.String, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "ads",
        sa.Column("ad_id", _ID, primary_key=True),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("deleted", sa.BigInteger),
    )
    op.create_index("ads_by_position", "ads", ["position"])
    op.create_table(
        "seekers",
        sa.Column("seeker_id", _ID, primary_key=True),
        sa.Column("message", sa.LargeBinary, nullable=False),
    )
    owner = sa.ForeignKey("seekers.seeker_id", ondelete="CASCADE")
    op.create_table(
        "events",
        sa.Column("seeker_id", _ID, owner, primary_key=True),
        sa.Column("kind", sa.Integer, primary_key=True),
        sa.Column("ad_id", _ID, sa.ForeignKey("ads.ad_id"), primary_key=True),
        sa.Column("request_id", sa.String, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("rating", sa.Double),
        sa.Column("experiment", sa.String),
        sa.Column("arm", sa.String),
    )
    op.create_index("events_by_ad", "events", ["ad_id"])
    op.create_table(
        "write_keys",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
    )
