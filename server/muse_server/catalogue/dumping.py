"""A catalogue as it stands at one moment, written out as a dataset."""

import tempfile
from collections.abc import Callable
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

_ROWS_PER_CHUNK = 10_000
_EVENT_TYPES = dict.fromkeys(("request_id", "seeker_id", "ad_id", "kind"), pl.String) | {
    "time": pl.Datetime("us", "UTC"),
    "rating": pl.Float64,
    "experiment": pl.String,
    "arm": pl.String,
}
_INTERACTIONS = {"applied": "application", "hired": "hire"}
_ADS = (
    sa.select(*schema.ads.c["message", "deleted", "written"], schema.sources.c.synced)
    .outerjoin(schema.sources, schema.sources.c.source == schema.ads.c.source)
    .where(schema.ads.c.message != schema.ERASED)
)
Row = dict[str, Any]


def dump_ads(database: Database, folder: Path, open_days: int) -> int:
    """The ads that are not deleted, and the point in the log at which they stand."""
    query = _ADS.where(schema.ads.c.deleted.is_(None))
    with database.reading() as connection:
        (folder / LOG_OFFSET_FILE).write_text(head_of(connection).model_dump_json())
        row_of = partial(_ad_row, open_days)
        return _write(connection, query, row_of, _types(ADS), folder / ADS_FILE)


def dump_dataset(database: Database, folder: Path, open_days: int) -> dict[str, int]:
    """Returns the rows of each table. A deleted ad is kept, as closed on the day that it went."""
    events = schema.events.c
    tables: dict[str, tuple[sa.Select[Any], Callable[..., Row], dict[str, Any]]] = {
        "seekers": (sa.select(schema.seekers.c.message), _seeker_row, _types(SEEKERS)),
        "ads": (_ADS, partial(_ad_row, open_days), _types(ADS)),
        "events": (sa.select(*(events[name] for name in _EVENT_TYPES)), _event_row, _EVENT_TYPES),
    }
    with database.reading() as connection:
        counts = {
            name: _write(connection, *table, folder / f"{name}.parquet")
            for name, table in tables.items()
        }
    interactions = (
        pl.scan_parquet(folder / "events.parquet", glob=False)
        .filter(pl.col("kind").is_in(list(_INTERACTIONS)))
        .group_by("seeker_id", "ad_id", pl.col("kind").replace(_INTERACTIONS))
        .agg(date=pl.col("time").min().dt.date())
        .sort("date", "seeker_id", "ad_id", "kind")
        .collect()
    )
    interactions.write_parquet(folder / "interactions.parquet")
    return counts | {"interactions": len(interactions)}


def _write(
    connection: sa.Connection,
    query: sa.Select[Any],
    row_of: Callable[..., Row],
    types: dict[str, Any],
    path: Path,
) -> int:
    """Chunk by chunk. A column that no row fills is left out, as it would be from a user's file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        files, filled, count = list[Path](), set[str](), 0
        rows = connection.execute(query.execution_options(yield_per=_ROWS_PER_CHUNK))
        for chunk in rows.partitions():
            frame = pl.DataFrame([row_of(*row) for row in chunk], types)
            filled |= {column.name for column in frame if column.count()}
            count += len(frame)
            files.append(Path(scratch) / f"{len(files)}.parquet")
            frame.write_parquet(files[-1])
        whole = pl.scan_parquet(files, glob=False) if files else pl.LazyFrame(schema=types)
        whole.select(name for name in types if name in filled or not files).sink_parquet(path)
    return count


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


def _event_row(request_id: str, seeker_id: str, ad_id: str, kind: int, *others: object) -> Row:
    values = request_id, seeker_id, ad_id, Event.Kind.Name(kind).lower(), *others
    return dict(zip(_EVENT_TYPES, values, strict=True))
