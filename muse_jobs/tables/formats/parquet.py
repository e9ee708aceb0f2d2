"""Parquet, whose columns come with their types."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from muse_jobs.errors import first_line
from muse_jobs.tables.columns import Column
from muse_jobs.tables.formats.blocks import ROW, Block, Format
from muse_jobs.tables.formats.limits import limit_expansion
from muse_jobs.tables.headers import Wanted
from muse_jobs.tables.problems import UnreadableError


class Parquet(Format):
    def __init__(self, path: Path, wanted: Wanted) -> None:
        limit_expansion(path.stat().st_size, _unpacked_bytes(path))
        self._rows = pl.scan_parquet(path, glob=False)
        self._keeps_blanks = wanted.schema.keeps_blank_rows
        self.headers = self._rows.collect_schema().names()

    def blocks(self, columns: Mapping[int, Column], size: int) -> Iterator[Block]:
        filled = pl.any_horizontal(pl.exclude(ROW).is_not_null())
        rows = self._rows.with_row_index(ROW, offset=1).filter(filled | self._keeps_blanks)
        named = (pl.nth(place + 1).alias(column.name) for place, column in columns.items())
        return map(Block, rows.select(ROW, *named).collect_batches(chunk_size=size))


def _unpacked_bytes(path: Path) -> int:
    """At least one for each value, since a run of equal values takes no room at all."""
    try:
        with path.open("rb") as file:
            footer = pq.read_metadata(file)
    except pa.ArrowException as error:
        raise UnreadableError(f"cannot be read: {first_line(error)}") from error
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(place) for group in groups for place in range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)
