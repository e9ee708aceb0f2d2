"""Reading Parquet and CSV files, whole or in pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError, first_line
from muse_jobs.tables.checks import Source, conform, require_columns, require_unique
from muse_jobs.tables.columns import Schema

SUFFIXES = (".parquet", ".csv")


def read_table(path: Path, schema: Schema) -> pl.DataFrame:
    with _scan(path, schema) as rows:
        frame = conform(rows.collect(), schema, Source(path))
    _check_whole(frame, schema, path)
    return frame


def read_pieces(path: Path, schema: Schema, size: int) -> Iterator[pl.DataFrame]:
    """Checked rows, `size` at a time. Only `check_table` finds duplicates."""
    with _scan(path, schema) as rows:
        done = 0
        for piece in rows.collect_batches(chunk_size=size):
            yield conform(piece, schema, Source(path, done))
            done += len(piece)


def check_table(path: Path, schema: Schema) -> int:
    """Checks a table with a key while holding only its ids. Returns the number of rows."""
    pieces = [piece.select(schema.key) for piece in read_pieces(path, schema, 50_000)]
    ids = pl.concat(pieces) if pieces else pl.DataFrame()
    _check_whole(ids, schema, path)
    return len(ids)


def require_known_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidInputError(f"{path}: a table's name must end in {' or '.join(SUFFIXES)}")


def _check_whole(frame: pl.DataFrame, schema: Schema, path: Path) -> None:
    if frame.is_empty():
        raise InvalidInputError(f"{path}: the table has no rows")
    if schema.key:
        require_unique(frame[schema.key], path)


@contextmanager
def _scan(path: Path, schema: Schema) -> Iterator[pl.LazyFrame]:
    if not path.is_file():
        raise InvalidInputError(f"{path}: no such file")
    require_known_suffix(path)
    if path.stat().st_size == 0:
        raise InvalidInputError(f"{path}: the file is empty")
    try:
        if path.suffix.lower() == ".csv":
            # Everything as text, so that an id keeps its leading zeros.
            rows = pl.scan_csv(path, infer_schema=False, glob=False)
        else:
            rows = pl.scan_parquet(path, glob=False)
        require_columns(rows.collect_schema().names(), schema, path)
        yield rows
    except pl.exceptions.PolarsError as error:
        raise InvalidInputError(f"{path}: cannot be read: {first_line(error)}") from error
