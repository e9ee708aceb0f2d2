"""The tables. A change here needs a migration, and a test holds the two together.

Records are kept as `muse_jobs.v1` messages, whose encoding every later release reads. Times are
microseconds since 1970.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    text,
)

from muse_jobs.index.log_offset import LogOffset

REVISION = "2"
metadata = MetaData()
_ID = String().with_variant(String(collation="C"), "postgresql")
"""Ordered by code point, as in SQLite, and not by the database's locale."""

head = Table(
    "head",
    metadata,
    Column("catalogue_id", String, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("releases", String, nullable=False),
)
"""One row. Every write of ads locks it, so positions follow the order of commits."""

log = Table(
    "log",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", String, nullable=False),  # The epoch of a `LogOffset`.
    Column("time", BigInteger, nullable=False),
)

ads = Table(
    "ads",
    metadata,
    Column("ad_id", _ID, primary_key=True),
    Column("message", LargeBinary, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("deleted", BigInteger),
    Column("source", String),  # The one whose latest file lists the ad, if any.
    Column("synced_position", BigInteger),  # Of the last write by a sync.
    Column("written", BigInteger, nullable=False),
    Index("ads_by_position", "position"),
)
"""In order of position, this is the change log, with only the last change of each ad."""

FROM_API = ads.c.position.is_distinct_from(ads.c.synced_position)
"""No sync changes such an ad. This also holds of what an older gateway writes during an upgrade."""
ERASED = b""
"""The message of an ad whose id alone is kept, so that a file that lists it does not restore it."""

sources = Table(
    "sources",
    metadata,
    Column("source", String, primary_key=True),
    Column("modified", BigInteger, nullable=False),
    Column("synced", BigInteger, nullable=False),
)
"""For each source's latest sync: when its file was written, and when it was synced."""

files = Table(
    "files",
    metadata,
    Column("source", String, primary_key=True),
    Column("digest", String, primary_key=True),
    Column("modified", BigInteger, primary_key=True, autoincrement=False),
    Column("position", BigInteger),
    Column("stamp", String),
)
"""Every file met, with the point in the log at which its sync ended; none if it was outdated."""

seekers = Table(
    "seekers",
    metadata,
    Column("seeker_id", _ID, primary_key=True),
    Column("message", LargeBinary, nullable=False),
    Column("inferred_skills", String),  # `KeptSkills`, as JSON.
)

earlier_ads = Table(
    "earlier_ads",
    metadata,
    Column("ad_id", ForeignKey(ads.c.ad_id, ondelete="CASCADE"), primary_key=True),
    Column("until", BigInteger, primary_key=True, autoincrement=False),
    Column("message", LargeBinary, nullable=False),
)
earlier_seekers = Table(
    "earlier_seekers",
    metadata,
    Column("seeker_id", ForeignKey(seekers.c.seeker_id, ondelete="CASCADE"), primary_key=True),
    Column("until", BigInteger, primary_key=True, autoincrement=False),
    Column("message", LargeBinary, nullable=False),
)
"""Each version that a write has replaced, with the time of that write. See `versions.py`."""

MAY_SHOW_INTEREST = text("kind IN (2, 6, 7)")
"""CLICKED, RATED_OVERALL or RATED_FIT. A query uses the index only if it has the same constants."""

events = Table(
    "events",
    metadata,
    Column("seeker_id", ForeignKey(seekers.c.seeker_id, ondelete="CASCADE"), primary_key=True),
    Column("kind", Integer, primary_key=True),
    Column("ad_id", ForeignKey(ads.c.ad_id), primary_key=True),
    Column("request_id", String, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("rating", Double),
    Column("experiment", String),
    Column("arm", String),
    Column("position", Integer),  # Of the ad in its answer.
    Index("events_by_ad", "ad_id"),
    Index(
        "interest_by_time",
        *("seeker_id", "time", "ad_id", "kind", "rating"),
        sqlite_where=MAY_SHOW_INTEREST,
        postgresql_where=MAY_SHOW_INTEREST,
    ),
)

COUNTS = (
    *("answers", "empty_answers", "matches", "shown", "clicks", "applications"),
    *("words", "unknown_words", "codes", "unknown_codes"),  # In a sample of requests.
)
release_counts = Table(
    "release_counts",
    metadata,
    Column("release_id", String, primary_key=True),
    Column("slot", Integer, primary_key=True, autoincrement=False),
    Column("model_id", String, nullable=False),
    Column("started", BigInteger, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
)
"""Running totals. A release has a few rows, so that its writers seldom wait for one another."""

write_keys = Table(
    "write_keys",
    metadata,
    Column("key", String, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("time", BigInteger, nullable=False),
)

gateways = Table(
    "gateways",
    MetaData(),
    Column("gateway_id", String, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("heard", Double, nullable=False),  # In seconds, by the database's clock.
    Column("report", String, nullable=False),  # A `GatewayReport`, as JSON.
)
"""Its rows matter for seconds, so it is in no revision and no copy. Servers create it at need."""


def is_file(log_offset: LogOffset) -> ColumnElement[bool]:
    return (
        (files.c.source == log_offset.file.source)
        & (files.c.digest == log_offset.epoch)
        & (files.c.modified == log_offset.file.modified)
    )
