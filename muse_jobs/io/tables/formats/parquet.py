"""Parquet files and Polars frames, whose columns come with their types."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from muse_jobs.errors import first_line
from muse_jobs.io.tables.formats.blocks import ROW, Block, Format
from muse_jobs.io.tables.formats.limits import MAX_ROW_CHARACTERS, limit_expansion
from muse_jobs.io.tables.headers import Wanted
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.schema.columns import Column


class Parquet(Format):
    def __init__(self, source: Path | pl.DataFrame, wanted: Wanted) -> None:
        self._rows = _scan(source) if isinstance(source, Path) else source.lazy()
        self._keeps_blanks = wanted.schema.keeps_blank_rows
        self.headers = self._rows.collect_schema().names()

    def blocks(self, columns: Mapping[int, Column], size: int) -> Iterator[Block]:
        filled = pl.any_horizontal(pl.exclude(ROW).is_not_null())
        rows = self._rows.with_row_index(ROW, offset=1).filter(filled | self._keeps_blanks)
        named = (pl.nth(place + 1).alias(column.name) for place, column in columns.items())
        return map(Block, rows.select(ROW, *named).collect_batches(chunk_size=size))


def _scan(path: Path) -> pl.LazyFrame:
    try:
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file)
            limit_expansion(path.stat().st_size, _unpacked_bytes(parquet.metadata))
            _limit_categories(parquet)
    except (pa.ArrowException, OSError) as error:
        raise UnreadableError(f"cannot be read: {first_line(error)}") from error
    return pl.scan_parquet(path, glob=False)


def _unpacked_bytes(footer: pq.FileMetaData) -> int:
    """At least one for each value, since a run of equal values takes no room at all."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)


def _limit_categories(parquet: pq.ParquetFile) -> None:
    """Polars hashes a category once for each row that has it."""
    for field in parquet.schema_arrow:
        if not pa.types.is_dictionary(field.type):
            continue
        for batch in parquet.iter_batches(columns=[field.name]):
            names = pl.Series(batch[0].dictionary).cast(pl.String)
            if (names.str.len_chars() > MAX_ROW_CHARACTERS).any():
                limit = f"{MAX_ROW_CHARACTERS:,} characters"
                raise UnreadableError(f"{field.name!r} has a value of more than {limit}")
