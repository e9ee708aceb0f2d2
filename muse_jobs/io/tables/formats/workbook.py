"""Excel's xlsx: the one sheet that has the table's header."""

import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl

from muse_jobs.errors import first_line
from muse_jobs.io.tables.formats.blocks import Block, Fault, Format, Row, blank_rows, in_blocks
from muse_jobs.io.tables.formats.limits import limit_archive
from muse_jobs.io.tables.headers import HEADER_WITHIN, Wanted, plain
from muse_jobs.io.tables.parsing.cells import as_text
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.io.tables.settings import remedy
from muse_jobs.schema.columns import Column

_MAX_SHEET_ROWS = 1_048_576
_UNCOMPUTED = "has a formula that was never computed; open the file in a spreadsheet and save it"
_PARSER_ERRORS = zipfile.BadZipFile, LookupError, OSError, SyntaxError, TypeError, ValueError
"""openpyxl lets through whatever its parsers raise."""


class _Header(NamedTuple):
    cells: list[str]
    sheet: str
    row: int


class Workbook(Format):
    from_spreadsheet = True
    has_numbers = True

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self._path, self._keeps_blanks = path, wanted.schema.keeps_blank_rows
        with _opened(path) as book:
            self._header = _chosen([_header_of(each, wanted) for each in book.worksheets], wanted)
        self.headers = self._header.cells

    def blocks(self, columns: Mapping[int, Column], size: int) -> Iterator[Block]:
        return in_blocks(self._rows(columns), columns.values(), size)

    def _rows(self, columns: Mapping[int, Column]) -> Iterator[Row | Fault]:
        last = 0
        # A workbook opens for its formulas or for their values, and most have no formula.
        results = self._cells(columns, computed=True)
        for number, written in self._cells(columns, computed=False):
            cells = written
            if any(cell.data_type == "f" for cell in written):
                cells = next(cells for other, cells in results if other == number)
            if lost := next(filter(None, map(_uncomputed, written, cells)), None):
                yield Fault(number, _UNCOMPUTED, lost)
            elif any(map(str.strip, texts := list(map(_shown, cells, columns.values())))):
                if self._keeps_blanks:
                    yield from blank_rows(last, number, len(columns))
                    last = number
                yield number, texts

    def _cells(self, places: Collection[int], *, computed: bool) -> Iterator[tuple[int, list[Any]]]:
        with _opened(self._path, computed=computed) as book:
            sheet = book[self._header.sheet]
            rows = sheet.iter_rows(min_row=self._header.row + 1, max_col=max(places) + 1)
            previous = None
            for number, cells in enumerate(rows, 1):
                if number > _MAX_SHEET_ROWS:
                    raise UnreadableError(f"a sheet has more than {_MAX_SHEET_ROWS:,} rows")
                if cells is not previous:  # One tuple stands for every row that the file skips.
                    yield number, [cells[place] for place in places]
                previous = cells


@contextmanager
def _opened(path: Path, *, computed: bool = True) -> Iterator[Any]:
    warnings.filterwarnings("ignore", module="openpyxl")  # Of styles that it would not save.
    with path.open("rb") as file:
        try:
            limit_archive(zipfile.ZipFile(file))
            options = {"read_only": True, "data_only": computed, "keep_links": False}
            with closing(openpyxl.load_workbook(file, **options)) as book:
                for sheet in book.worksheets:  # Some writers state a size that is too small.
                    sheet.reset_dimensions()
                yield book
        except _PARSER_ERRORS as error:
            raise UnreadableError(f"cannot be read as xlsx: {first_line(error)}") from error


def _header_of(sheet: Any, wanted: Wanted) -> _Header:
    rows = enumerate(islice(sheet.iter_rows(values_only=True), HEADER_WITHIN), 1)
    candidates = (
        _Header(["" if cell is None else str(cell).strip() for cell in cells], sheet.title, number)
        for number, cells in rows
    )
    empty = _Header([], sheet.title, 0)
    return max(candidates, key=lambda each: wanted.likeness(each.cells), default=empty)


def _chosen(headers: list[_Header], wanted: Wanted) -> _Header:
    asked = wanted.settings.sheet
    fitting = headers if asked else [each for each in headers if wanted.is_header(each.cells)]
    named = [each for each in fitting if plain(each.sheet) == plain(asked or wanted.schema.name)]
    if named:
        return named[0]
    sheets = ", ".join(repr(each.sheet) for each in fitting)[:200]
    if asked:
        raise UnreadableError(f"has no sheet {asked!r}; the sheets are {sheets}")
    if len(fitting) > 1:
        advice = remedy(wanted.schema, 'sheet = "NAME"')
        raise UnreadableError(f"the sheets {sheets} could each be the table; {advice}")
    return max(headers, key=lambda each: wanted.likeness(each.cells))


def _uncomputed(written: Any, computed: Any) -> str | None:
    """A script can write a formula without a value."""
    is_lost = written.data_type == "f" and computed.value is None and computed.data_type == "n"
    return str(written.value) if is_lost else None


def _shown(cell: Any, column: Column) -> str:
    """The number 7 in a cell formatted `000` is the id 007."""
    text = as_text(cell.value, column)
    if cell.data_type == "n" and text.isdigit() and set(cell.number_format) == {"0"}:
        return text.zfill(len(cell.number_format))
    return text
