"""CSV and TSV. The separator is the one that makes a header of one of the first lines."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from muse_jobs.io.tables.formats.blocks import Block, Fault, Format, Row, blank_rows, in_blocks
from muse_jobs.io.tables.formats.limits import MAX_COLUMNS, MAX_ROW_CHARACTERS, Lines, lines_of
from muse_jobs.io.tables.headers import HEADER_WITHIN, Wanted
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.schema.columns import Column

_DEFUSED = r"""(^|[;\t\r\n])'([ "']*[=+\-@])|^'([\t\r])"""
"""The apostrophes that we write to keep a spreadsheet from running text as a formula."""
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_TOO_MANY = "has more cells than the header; put quotes around text that holds the separator"
_TOO_FEW = "has fewer cells than the header; complete the row, or remove it if it is a note"

csv.field_size_limit(MAX_ROW_CHARACTERS)


class _Header(NamedTuple):
    cells: list[str]
    separator: str
    last_line: int


class Delimited(Format):
    from_spreadsheet = True

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self._path, self._wanted = path, wanted
        with lines_of(path, wanted.settings.encoding) as lines:
            head = list(_head(lines))
        if not head:
            raise UnreadableError("the file is empty")
        in_order = sorted(_candidates(head), key=lambda each: each.last_line)
        self._header = max(in_order, key=lambda each: wanted.likeness(each.cells))
        self.headers = self._header.cells
        self.usual_point = self._header.separator == ","
        self._spaced = f"{self._header.separator} " in head[self._header.last_line - 1]

    def blocks(self, columns: Mapping[int, Column], size: int) -> Iterator[Block]:
        unescaped = pl.col(pl.String).str.replace_all(_DEFUSED, "$1$2$3")
        for block in in_blocks(self._rows(list(columns)), columns.values(), size):
            yield replace(block, cells=block.cells.with_columns(unescaped))

    def _rows(self, places: Sequence[int]) -> Iterator[Row | Fault]:
        most = len(self.headers)
        least = max((place + 1 for place, name in enumerate(self.headers) if name), default=0)
        keeps_blanks, last = self._wanted.schema.keeps_blank_rows, 0
        for number, cells in self._records():
            if not any(map(str.strip, cells)):
                continue
            if keeps_blanks:
                yield from blank_rows(last, number, len(places))
                last = number
            if least <= len(cells) <= most:
                yield number, [cells[place] for place in places]
            else:
                rule = _TOO_MANY if len(cells) > most else _TOO_FEW
                yield Fault(number, rule, self._header.separator.join(cells))

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        # A spreadsheet that separates by semicolons leaves the commas of a lone column unquoted.
        separator = self._header.separator if len(self.headers) > 1 else _NO_SEPARATOR
        with lines_of(self._path, self._wanted.settings.encoding) as lines:
            for _ in islice(lines, self._header.last_line):
                lines.begin(0)
            lines.begin(1)
            try:
                for cells in csv.reader(
                    lines, delimiter=separator, skipinitialspace=self._spaced, strict=True
                ):
                    yield lines.row, cells
                    lines.begin(lines.row + 1)
            except csv.Error as error:
                rule = 'a quote is left open or misplaced; write one inside a text as ""'
                raise UnreadableError(rule, lines.row) from error


def _head(lines: Lines) -> Iterator[str]:
    """The lines that may hold the header: as many as would fit in one row."""
    read = 0
    try:
        for line in islice(lines, HEADER_WITHIN):
            read += 1
            yield line
    except UnreadableError:
        if not read:  # Further down, it is found again with its row's number.
            raise


def _candidates(head: Sequence[str]) -> Iterator[_Header]:
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            # One past the limit is enough for a header to be refused.
            names = [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]
            yield _Header(names, separator, reader.line_num)
