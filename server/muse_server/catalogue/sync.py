"""Making one source's ads equal to a file.

A sync commits a few ads at a time, so that other writers never wait long, and records the file
last. One that is killed has therefore done part of the work, and the next does the rest.

Each ad keeps its source, and whether the API has written it since. Shards of a synced file start
from that file's offset, so their ads are not embedded again.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.schema.messages import to_message
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue.ads import head_of, next_position
from muse_server.catalogue.database import Database, day_of, now
from muse_server.catalogue.schema import FROM_API, ads, files, is_file, sources
from muse_server.catalogue.versions import AD_VERSIONS

_ADS_PER_WRITE = 2_000
_ROWS_PER_READ = 10_000
_PAUSE_SHARE = 0.25
"""Of a write's time. SQLite's waiting writers poll, and would miss a shorter gap for seconds."""

ItemT = TypeVar("ItemT")


@dataclass
class Difference:
    """What a file changes. Numbers are rows of the file, and texts are ids."""

    added: list[int] = field(default_factory=list)
    updated: list[int] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    unchanged: int = 0
    skipped: int = 0
    """In the file, but another source's, or written or deleted through the API."""
    listed: list[str] = field(default_factory=list)
    """Ads of the API that the source has begun to list, and so keeps from lapsing."""
    unlisted: list[str] = field(default_factory=list)
    open_before: int = 0
    open_after: int = 0

    @property
    def counts(self) -> dict[str, int]:
        changed = {"added": len(self.added), "updated": len(self.updated)}
        others = {"unchanged": self.unchanged, "skipped": self.skipped}
        return changed | {"closed": len(self.closed)} | others

    @property
    def writes(self) -> int:
        return len(self.added + self.updated) + len(self.closed + self.listed + self.unlisted)


def describe(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def compare(database: Database, source: str, file: pl.DataFrame) -> Difference:
    """Holds the catalogue's ids and a hash of each ad, and not its messages."""
    found, today = Difference(), date.today().isoformat()
    own: dict[str, int] = {}
    others: dict[str, str | None] = {}
    """The ads that are not the source's to change, and who lists each."""
    is_own = ~FROM_API & (ads.c.source == source)
    stored = sa.select(ads.c.ad_id, ads.c.source, sa.case((is_own, ads.c.message)))
    stored = stored.where(FROM_API | ads.c.deleted.is_(None))
    with database.reading() as connection:
        rows = connection.execute(stored.execution_options(yield_per=_ROWS_PER_READ))
        for ad_id, lister, message in rows:
            if message is None:
                others[ad_id] = lister
            else:
                own[ad_id] = hash(message)
                found.open_before += _is_open(Ad.FromString(message), today)

    for row, ad in enumerate(_messages(file)):
        if ad.ad_id in others:
            found.skipped += 1
            found.listed += [ad.ad_id] * (others.pop(ad.ad_id) is None)
            continue
        found.open_after += _is_open(ad, today)
        if (before := own.pop(ad.ad_id, None)) is None:
            found.added.append(row)
        elif before != hash(ad.SerializeToString()):
            found.updated.append(row)
        else:
            found.unchanged += 1
    found.closed = sorted(own)
    found.unlisted = sorted(ad_id for ad_id, lister in others.items() if lister == source)
    return found


def _is_open(ad: Ad, today: str) -> bool:
    return (ad.opens or today) <= today <= (ad.closes or today)


def require_plausible(found: Difference, name: object, source: str, remedy: str) -> None:
    """A file that was cut short must not close most of a country's ads."""
    before, after, kind = found.open_before, found.open_after, "open ads"
    if not before and not after:  # Files of the past, for a server that is given `--at`.
        kept = len(found.updated) + found.unchanged
        before, after, kind = kept + len(found.closed), kept + len(found.added), "ads"
    if 2 * after < before:
        raise InvalidInputError(
            f"{name}: would leave source {source} with {after:,} {kind} where it has {before:,}, "
            f"which is under half; if the file is whole, {remedy}"
        )


def apply(
    database: Database,
    log_offset: LogOffset,
    file: pl.DataFrame,
    found: Difference,
    advance: Callable[[int], None] = lambda steps: None,
) -> None:
    """The caller holds `database.sync_lock()` from before `compare`.

    Ads are closed last, and each statement passes over what the API has written meanwhile.
    """
    source = log_offset.file.source
    insert = database.insert(ads)
    columns = "message", "position", "synced_position", "source", "written", "deleted"
    upsert = insert.on_conflict_do_update(
        index_elements=[ads.c.ad_id],
        set_={name: insert.excluded[name] for name in columns},
        where=~FROM_API,
    )
    for rows in _chunks(found.updated + found.added, advance):
        messages = {ad.ad_id: ad.SerializeToString() for ad in _messages(file[rows])}
        chunk = [{"ad_id": ad_id, "message": each} for ad_id, each in messages.items()]
        with _logged_write(database) as (connection, position):
            AD_VERSIONS.keep(database, connection, messages, ~FROM_API)
            marks = {"position": position, "synced_position": position, "written": now()}
            connection.execute(upsert.values(source=source, deleted=None, **marks), chunk)

    last_listed = sa.select(sources.c.synced).where(sources.c.source == source).scalar_subquery()
    later = sa.case((last_listed > ads.c.written, last_listed), else_=ads.c.written)
    updates: list[tuple[list[str], sa.ColumnElement[bool], Callable[[int], dict[str, Any]]]] = [
        (found.listed, FROM_API, lambda _: {"source": source}),
        (found.unlisted, FROM_API, lambda _: {"source": None, "written": later}),
        (
            found.closed,
            ~FROM_API,
            lambda position: {"source": None, "deleted": now(), "synced_position": position},
        ),
    ]
    for ad_ids, condition, values in updates:
        for some in _chunks(ad_ids, advance):
            with _logged_write(database) as (connection, position):
                update = ads.update().where(ads.c.ad_id.in_(some), condition)
                connection.execute(update.values(position=position, **values(position)))

    if found.writes or not _was_synced_today(database, log_offset):
        _record(database, log_offset)


def _was_synced_today(database: Database, log_offset: LogOffset) -> bool:
    latest = sa.select(sources.c.synced).where(
        sources.c.source == log_offset.file.source,
        sources.c.modified == log_offset.file.modified,
        sa.exists().where(is_file(log_offset), files.c.position.is_not(None)),
    )
    with database.reading() as connection:
        synced = connection.scalar(latest)
    return synced is not None and day_of(synced) == day_of(now())


def _record(database: Database, log_offset: LogOffset) -> None:
    """The source's one row renews all of its ads that have no closing day."""
    source, modified = log_offset.file.source, log_offset.file.modified
    with database.writing() as connection:
        head = head_of(connection)
        connection.execute(sources.delete().where(sources.c.source == source))
        connection.execute(sources.insert().values(source=source, modified=modified, synced=now()))
        connection.execute(files.delete().where(is_file(log_offset)))
        key = {"source": source, "digest": log_offset.epoch, "modified": modified}
        connection.execute(files.insert().values(position=head.position, stamp=head.epoch, **key))


@contextmanager
def _logged_write(database: Database) -> Iterator[tuple[sa.Connection, int]]:
    with database.writing() as connection:
        started = time.monotonic()
        yield connection, next_position(connection)
    if database.is_sqlite:
        time.sleep(_PAUSE_SHARE * (time.monotonic() - started))


def _messages(file: pl.DataFrame) -> Iterator[Ad]:
    return (to_message(Ad, row) for row in file.iter_rows(named=True))


def _chunks(items: Sequence[ItemT], advance: Callable[[int], None]) -> Iterator[Sequence[ItemT]]:
    for start in range(0, len(items), _ADS_PER_WRITE):
        yield (chunk := items[start : start + _ADS_PER_WRITE])
        advance(len(chunk))
