"""Reading Parquet and CSV files, whole or in pieces."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError, first_line
from muse_jobs.tables.checks import Source, conform, declared_names
from muse_jobs.tables.columns import Schema

SUFFIXES = (".parquet", ".csv", ".csv.gz")
_ROW = "row in the file"


def read_table(path: Path, schema: Schema) -> pl.DataFrame:
    return read_with_source(path, schema)[0]


def read_with_source(path: Path, schema: Schema) -> tuple[pl.DataFrame, Source]:
    with _scan(path, schema) as rows:
        raw = rows.collect()
    source = Source(path, raw[_ROW])
    frame = conform(raw, schema, source)
    _check_whole(frame, schema, source)
    return frame, source


def read_pieces(path: Path, schema: Schema, size: int) -> Iterator[pl.DataFrame]:
    """Checked rows, `size` at a time. Only `check_table` finds duplicates."""
    for piece in _numbered_pieces(path, schema, size):
        yield piece.drop(_ROW)


def check_table(path: Path, schema: Schema) -> int:
    """Checks a table with a key while holding only its ids. Returns the number of rows."""
    pieces = [piece.select(schema.key, _ROW) for piece in _numbered_pieces(path, schema, 50_000)]
    ids = pl.concat(pieces) if pieces else pl.DataFrame({_ROW: []})
    _check_whole(ids, schema, Source(path, ids[_ROW]))
    return len(ids)


def require_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if not path.name.lower().endswith(suffixes):
        raise InvalidInputError(f"{path}: a table's name must end in {' or '.join(suffixes)}")


def _numbered_pieces(path: Path, schema: Schema, size: int) -> Iterator[pl.DataFrame]:
    with _scan(path, schema) as rows:
        for raw in rows.collect_batches(chunk_size=size):
            if len(raw):
                yield conform(raw, schema, Source(path, raw[_ROW])).with_columns(raw[_ROW])


def _check_whole(frame: pl.DataFrame, schema: Schema, source: Source) -> None:
    if frame.is_empty():
        raise InvalidInputError(f"{source.path}: the table has no rows")
    if schema.key:
        ids = frame[schema.key]
        source.refuse(~ids.is_first_distinct(), ids, "is a duplicate")


@contextmanager
def _scan(path: Path, schema: Schema) -> Iterator[pl.LazyFrame]:
    if not path.is_file():
        raise InvalidInputError(f"{path}: no such file")
    require_suffix(path, SUFFIXES)
    if path.stat().st_size == 0:
        raise InvalidInputError(f"{path}: the file is empty")
    try:
        if path.suffix.lower() != ".parquet":
            # Everything as text, so that an id keeps its leading zeros.
            rows = pl.scan_csv(path, infer_schema=False, glob=False)
        else:
            rows = pl.scan_parquet(path, glob=False)
        names = declared_names(rows.collect_schema().names(), schema, path)
        filled = pl.any_horizontal(pl.exclude(_ROW).is_not_null())
        rows = rows.with_row_index(_ROW, offset=1).filter(filled | schema.keeps_blank_rows)
        yield rows.select(_ROW, *names).rename(names)
    except pl.exceptions.PolarsError as error:
        raise InvalidInputError(f"{path}: cannot be read: {first_line(error)}") from error
