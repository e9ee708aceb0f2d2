"""A catalogue as it stands at one moment, written out as a dataset.

`events.parquet` has every event as it was recorded. `interactions.parquet` has them as training
reads them: each showing, click and dismissal, a pair's first application and first hire, and one
rating of a pair. That is its latest overall rating, or else its latest rating of fit. A seeker's
chance of being hired says nothing of what they like, and is left out.

`earlier_seekers.parquet` and `earlier_ads.parquet` are there if an event needs them. An event uses
the row with the first `until` on or after its date, and if there is none, the current row.
"""

import tempfile
from collections.abc import Callable, Collection, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from muse_jobs.index.log_offset import LOG_OFFSET_FILE
from muse_jobs.index.snapshot import ADS_FILE
from muse_jobs.io.tables.parsing.cells import POLARS_TYPES
from muse_jobs.schema.columns import ADS, SEEKERS, Schema, day_number
from muse_jobs.schema.messages import read_stored_ad, read_stored_seeker
from muse_jobs.v1.catalogue_pb2 import Event, StoredSeeker
from muse_jobs.v1.records_pb2 import Ad
from muse_server.catalogue import schema
from muse_server.catalogue.ads import head_of
from muse_server.catalogue.database import Database, day_of
from muse_server.catalogue.versions import AD_VERSIONS, SEEKER_VERSIONS, Versions

_ROWS_PER_CHUNK = 10_000
_EVENT_TYPES: dict[str, Any] = {
    **dict.fromkeys(("request_id", "seeker_id", "ad_id", "kind"), pl.String),
    "time": pl.Datetime("us", "UTC"),
    "rating": pl.Float64,
    "experiment": pl.String,
    "arm": pl.String,
    "position": pl.Int32,
}
_KIND_NAMES = {number: name.lower() for name, number in Event.Kind.items()}
_FIRST_OF_A_PAIR = {"applied": "application", "hired": "hire"}
_EVERY_ONE = {"shown": "shown", "clicked": "click", "dismissed": "dismissal"}
_RATINGS = {"rated_overall": "rating", "rated_fit": "rating"}
_ADS = (
    sa.select(*schema.ads.c["message", "deleted", "written"], schema.sources.c.synced)
    .outerjoin(schema.sources, schema.sources.c.source == schema.ads.c.source)
    .where(schema.ads.c.message != schema.ERASED)
)
Row = dict[str, Any]
ToFrame = Callable[[Sequence[Any], dict[str, Any]], pl.DataFrame]
"""From a chunk of a query's rows, and the types of the frame's columns."""


def dump_ads(database: Database, folder: Path, open_days: int) -> int:
    """The ads that are not deleted, and the point in the log at which they stand."""
    query = _ADS.where(schema.ads.c.deleted.is_(None))
    with database.reading() as connection:
        (folder / LOG_OFFSET_FILE).write_text(head_of(connection).model_dump_json())
        to_frame = _row_by_row(partial(_ad_row, open_days))
        return _write(connection, query, to_frame, _types(ADS), folder / ADS_FILE)


def dump_dataset(database: Database, folder: Path, open_days: int) -> dict[str, int]:
    """Returns the rows of each table. A deleted ad is kept, as closed on the day that it went."""
    events = sa.select(*(schema.events.c[name] for name in _EVENT_TYPES))
    tables: dict[str, tuple[sa.Select[Any], ToFrame, dict[str, Any]]] = {
        "seekers": (sa.select(schema.seekers.c.message), _row_by_row(_seeker_row), _types(SEEKERS)),
        "ads": (_ADS, _row_by_row(partial(_ad_row, open_days)), _types(ADS)),
        "events": (events, _event_frame, _EVENT_TYPES),
    }
    earlier: dict[Schema, tuple[Versions, Callable[..., Row]]] = {
        SEEKERS: (SEEKER_VERSIONS, _earlier_seeker_row),
        ADS: (AD_VERSIONS, _earlier_ad_row),
    }
    with database.reading() as connection:
        counts = {
            name: _write(connection, *table, folder / f"{name}.parquet")
            for name, table in tables.items()
        }
        for table, (versions, row_of) in earlier.items():
            if count := _write_earlier(connection, table, versions, row_of, folder):
                counts[f"earlier {table.name}"] = count
    return counts | {"interactions": _write_interactions(folder)}


def _write_earlier(
    connection: sa.Connection,
    table: Schema,
    versions: Versions,
    row_of: Callable[..., Row],
    folder: Path,
) -> int:
    """With at least the columns of the current table. If it has no rows, there is no file."""
    needed, earlier, key = versions.needed(), versions.earlier, versions.key
    query = (
        sa.select(earlier.c.message, needed.c.last_day, versions.current.c.message)
        .select_from(needed)
        .join(earlier, (earlier.c[key] == needed.c[key]) & (earlier.c.until == needed.c.until))
        .join(versions.current, versions.current.c[key] == needed.c[key])
    )
    types, path = _types(table) | {"until": pl.Date}, folder / f"earlier_{table.name}.parquet"
    always = _columns_of(folder / f"{table.name}.parquet")
    if not (count := _write(connection, query, _row_by_row(row_of), types, path, always)):
        path.unlink()
    return count


def _write_interactions(folder: Path) -> int:
    """Only applications, hires and ratings are held in memory."""
    source, path = folder / "events.parquet", folder / "interactions.parquet"
    events = pl.scan_parquet(source, glob=False, schema=_EVENT_TYPES, missing_columns="insert")
    kind, pair = pl.col("kind"), ["seeker_id", "ad_id"]
    firsts = (
        events.filter(kind.is_in(list(_FIRST_OF_A_PAIR)))
        .sort("time", *pair, "kind", "request_id")
        .unique([*pair, "kind"], keep="first", maintain_order=True)
    )
    ratings = (
        events.filter(kind.is_in(list(_RATINGS)))
        .sort(kind == "rated_overall", "time", *pair, "request_id")
        .unique(pair, keep="last", maintain_order=True)
    )
    pl.concat([firsts, ratings, events.filter(kind.is_in(list(_EVERY_ONE)))]).select(
        *pair,
        kind.replace(_FIRST_OF_A_PAIR | _RATINGS | _EVERY_ONE),
        pl.col("time").dt.date().alias("date"),
        *(name for name in ("position", "rating") if name in _columns_of(source)),
    ).sink_parquet(path)
    return pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()


def _columns_of(path: Path) -> list[str]:
    return pl.scan_parquet(path, glob=False).collect_schema().names()


def _write(
    connection: sa.Connection,
    query: sa.Select[Any],
    to_frame: ToFrame,
    types: dict[str, Any],
    path: Path,
    always: Collection[str] = (),
) -> int:
    """Chunk by chunk. A column that no row fills is left out, as it would be from a user's file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        files, filled, count = list[Path](), set(always), 0
        rows = connection.execute(query.execution_options(yield_per=_ROWS_PER_CHUNK))
        for chunk in rows.partitions():
            frame = to_frame(chunk, types)
            filled |= {column.name for column in frame if column.count()}
            count += len(frame)
            files.append(Path(scratch) / f"{len(files)}.parquet")
            frame.write_parquet(files[-1])
        whole = pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=types)
        whole.select(name for name in types if name in filled or not files).sink_parquet(path)
    return count


def _row_by_row(row_of: Callable[..., Row]) -> ToFrame:
    return lambda chunk, types: pl.DataFrame([row_of(*row) for row in chunk], types)


def _types(table: Schema) -> dict[str, Any]:
    return {column.name: POLARS_TYPES[column.kind] for column in table.columns}


def _ad_row(
    open_days: int, message: bytes, deleted: int | None, written: int, synced: int | None
) -> Row:
    """An ad that has lapsed gets its last day as `closes`, so that no batch job offers it."""
    row = read_stored_ad(Ad.FromString(message))
    if open_days and "closes" not in row:
        renewed = day_number(day_of(max(written, synced or 0)))
        if (last := max(renewed, row.get("opens", 0)) + open_days) < day_number(date.today()):
            row["closes"] = last
    if deleted is not None:
        day = max(day_number(day_of(deleted)), row.get("opens", 0))
        row["closes"] = min(day, row.get("closes", day))
    return row


def _seeker_row(message: bytes) -> Row:
    return read_stored_seeker(StoredSeeker.FromString(message))


def _earlier_ad_row(message: bytes, last_day: int, _: bytes) -> Row:
    return read_stored_ad(Ad.FromString(message)) | {"until": last_day}


def _earlier_seeker_row(message: bytes, last_day: int, current: bytes) -> Row:
    """Gender is no input, so the audit may have one that was given or corrected later."""
    stored = StoredSeeker.FromString(message)
    stored.gender = StoredSeeker.FromString(current).gender or stored.gender
    return read_stored_seeker(stored) | {"until": last_day}


def _event_frame(chunk: Sequence[Any], types: dict[str, Any]) -> pl.DataFrame:
    columns = dict(zip(types, zip(*chunk, strict=True), strict=True))
    columns["kind"] = tuple(map(_KIND_NAMES.__getitem__, columns["kind"]))
    return pl.DataFrame(columns, types)
