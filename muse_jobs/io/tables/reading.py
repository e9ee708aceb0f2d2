"""Reading a table from a file or a frame, whole or in chunks. Every command comes through here."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass

import polars as pl

from muse_jobs.io.tables.formats.blocks import ROW
from muse_jobs.io.tables.opening import TableSource, open_table, path_of, reporting_failure
from muse_jobs.io.tables.problems import Problem, Report, Source, fail
from muse_jobs.schema.columns import Schema

NO_ROWS = "the table has no rows"
_ROWS_PER_BLOCK = 16_384


@dataclass(frozen=True)
class Reading:
    """As much of a table as could be read."""

    frame: pl.DataFrame
    source: Source
    ignored: Sequence[str]
    """The headers that name no column."""
    is_whole: bool
    faulty: Collection[str | None]
    """The columns with a cell that broke a rule."""
    headers: Sequence[str] = ()


def read_table(given: TableSource, schema: Schema) -> pl.DataFrame:
    return read_reporting(given, schema, fail).frame


def read_with_source(given: TableSource, schema: Schema) -> tuple[pl.DataFrame, Source]:
    reading = read_reporting(given, schema, fail)
    return reading.frame, reading.source


def read_reporting(given: TableSource, schema: Schema, report: Report) -> Reading:
    """If `report` returns, reading goes on for as long as it can."""
    chunks, ignored, is_whole = list[pl.DataFrame](), list[str](), False
    faulty, headers = set[str | None](), list[str]()

    def note(problem: Problem) -> None:
        faulty.add(problem.column)
        report(problem)

    path = path_of(given, schema)
    with reporting_failure(path, schema, report), open_table(given, schema, note) as table:
        ignored, headers = table.ignored, list(table.format.headers)
        for chunk in table.chunks(_ROWS_PER_BLOCK):
            chunks.append(chunk)
        is_whole = True
    frame = pl.concat(chunks, rechunk=True) if chunks else pl.DataFrame({ROW: []})
    source = Source(path, frame[ROW], report)
    if chunks or is_whole:
        _check_whole(frame, schema, source)
    return Reading(frame.drop(ROW), source, ignored, is_whole, faulty, headers)


def read_chunks(given: TableSource, schema: Schema, size: int) -> Generator[pl.DataFrame]:
    """Checked rows, at most `size` at a time. Only `check_table` finds duplicates."""
    path = path_of(given, schema)
    with reporting_failure(path, schema, fail), open_table(given, schema, fail) as table:
        for block in table.chunks(max(_ROWS_PER_BLOCK // size, 1) * size):
            yield from block.drop(ROW).iter_slices(size)


def check_table(
    given: TableSource, schema: Schema, also: Callable[[pl.DataFrame], None] = lambda chunk: None
) -> int:
    """Checks a table with a key while holding only its ids. Returns the number of rows."""
    path = path_of(given, schema)
    with reporting_failure(path, schema, fail), open_table(given, schema, fail) as table:
        chunks = []
        for chunk in table.chunks(_ROWS_PER_BLOCK):
            also(chunk.drop(ROW))
            chunks.append(chunk.select(schema.key, ROW))
    ids = pl.concat(chunks) if chunks else pl.DataFrame({ROW: []})
    _check_whole(ids, schema, Source(path, ids[ROW]))
    return len(ids)


def _check_whole(frame: pl.DataFrame, schema: Schema, source: Source) -> None:
    if frame.is_empty():
        source.report(Problem(source.path, NO_ROWS))
    elif schema.key in frame.columns:
        ids = frame[schema.key]
        source.refuse(~ids.is_first_distinct() & ids.is_not_null(), ids, "is a duplicate")
