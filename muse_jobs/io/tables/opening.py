"""Opening a table in any format, for checked chunks of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from muse_jobs.errors import first_line
from muse_jobs.io.tables.checks import conform
from muse_jobs.io.tables.formats.blocks import ROW, Format
from muse_jobs.io.tables.formats.delimited import Delimited
from muse_jobs.io.tables.formats.json_lines import JsonLines
from muse_jobs.io.tables.formats.limits import gunzipped, limit_columns
from muse_jobs.io.tables.headers import Wanted
from muse_jobs.io.tables.normalising import normalised, without_oversized
from muse_jobs.io.tables.parsing.notation import Notation
from muse_jobs.io.tables.problems import Example, Problem, Report, Source, UnreadableError, merged
from muse_jobs.io.tables.remembered import expectations_of
from muse_jobs.io.tables.settings import remedy, settings_for
from muse_jobs.schema.columns import Column, Kind, Schema

FORMATS = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
SUFFIXES = (*FORMATS, *(f"{suffix}.gz" for suffix in FORMATS))

TableSource = Path | pl.DataFrame
"""A frame is read as a Parquet file with the same columns would be."""


@dataclass(frozen=True)
class OpenTable:
    path: Path
    wanted: Wanted
    format: Format
    columns: Mapping[int, Column]
    report: Report

    @property
    def ignored(self) -> list[str]:
        headers = enumerate(self.format.headers)
        return [header for place, header in headers if header and place not in self.columns]

    def chunks(self, size: int) -> Iterator[pl.DataFrame]:
        notation = Notation(self.wanted, self.format, partial(self._numbers_and_dates, size))
        for block in self.format.blocks(self.columns, size):
            for problem in merged(
                Problem(self.path, rule, examples=(Example.of(row, text),))
                for row, rule, text in block.faults
            ):
                self.report(problem)
            if len(block.cells):
                source = Source(self.path, block.cells[ROW], self.report)
                typed = conform(block.cells, self.columns.values(), notation, source)
                yield typed.with_columns(source.rows)

    def _numbers_and_dates(self, size: int) -> Iterator[tuple[Column, pl.Series]]:
        kinds = Kind.NUMBER, Kind.DATE
        columns = {place: each for place, each in self.columns.items() if each.kind in kinds}
        for block in self.format.blocks(columns, size):
            for column in columns.values():
                cells, _ = without_oversized(block.cells[column.name], column)
                cells = normalised(cells, column, self.wanted.settings)
                if cells.dtype == pl.String:
                    yield column, cells


@contextmanager
def open_table(source: TableSource, schema: Schema, report: Report) -> Iterator[OpenTable]:
    path, wanted = path_of(source, schema), Wanted(schema, settings_for(schema))
    with _unpacked(source) if isinstance(source, Path) else nullcontext(source) as file:
        suffix, expectations = format_of(source), expectations_of(schema)
        for expectation in expectations:
            wanted = expectation.adapted(file, suffix, wanted, partial(_format, file, suffix))
        opened = _format(file, suffix, wanted)
        limit_columns(len(opened.headers))
        columns, faults = wanted.columns_in(opened.headers), [*wanted.faults_in(opened.headers)]
        for expectation in expectations:
            faults += expectation.faults_in(opened.headers, wanted)
        for fault in faults:
            report(Problem(path, fault))
        if not columns:  # A report that lists problems lists this one once.
            raise UnreadableError(faults[-1] if faults else "has no column that is known")
        yield OpenTable(path, wanted, opened, columns, report)


def path_of(source: TableSource, schema: Schema) -> Path:
    """What messages call the table. A frame of ads is `<ads>`."""
    return source if isinstance(source, Path) else Path(f"<{schema.name}>")


def format_of(source: TableSource) -> str:
    if isinstance(source, pl.DataFrame):
        return "parquet"
    return source.name.lower().removesuffix(".gz").rpartition(".")[2]


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if not path.is_file():
        raise UnreadableError("no such file")
    if not path.name.lower().endswith(SUFFIXES):
        raise UnreadableError(
            f"a table's name must end in {' or '.join(FORMATS)}, or those and .gz"
        )
    with gunzipped(path) as file:
        if file.stat().st_size == 0:
            raise UnreadableError("the file is empty")
        yield file


def _format(file: TableSource, suffix: str, wanted: Wanted) -> Format:
    """Parquet and xlsx are imported only when needed, because they load large libraries."""
    if isinstance(file, pl.DataFrame) or suffix == "parquet":
        from muse_jobs.io.tables.formats.parquet import Parquet

        return Parquet(file, wanted)
    if suffix == "xlsx":
        from muse_jobs.io.tables.formats.workbook import Workbook

        return Workbook(file, wanted)
    return Delimited(file, wanted) if suffix in ("csv", "tsv") else JsonLines(file, wanted)


@contextmanager
def reporting_failure(path: Path, schema: Schema, report: Report) -> Iterator[None]:
    """Ends the block at a fault that stops the reading of the file."""
    try:
        yield
    except UnreadableError as error:
        report(Problem(path, str(error), examples=(Example(error.row),) if error.row else ()))
    except UnicodeError:
        advice = remedy(schema, 'encoding, such as "cp1252" or "utf-16",')
        report(Problem(path, f"is not {settings_for(schema).encoding} text; {advice}"))
    except pl.exceptions.PolarsError as error:
        report(Problem(path, f"cannot be read: {first_line(error)}"))
