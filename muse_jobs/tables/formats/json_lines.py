"""JSON Lines: an object a line, whose keys may differ from line to line."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from muse_jobs.tables.columns import Column, Kind
from muse_jobs.tables.formats.blocks import Block, Fault, Format, Row, in_blocks
from muse_jobs.tables.formats.limits import limit_columns, lines_of
from muse_jobs.tables.headers import Wanted
from muse_jobs.tables.problems import UnreadableError
from muse_jobs.tables.spelling.cells import as_text

_NOT_AN_OBJECT = "is not a JSON object; JSON Lines has a whole one on each line"
_NESTED = frozenset((dict, list))


class JsonLines(Format):
    has_numbers = True

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self._path, self._settings = path, wanted.settings
        keys: dict[str, Any] = {}
        for number, _, record in self._records():
            if record is None and not keys:
                raise UnreadableError(_NOT_AN_OBJECT, number)
            keys |= record or {}
            limit_columns(len(keys))
        self.headers = list(keys)

    def blocks(self, columns: Mapping[int, Column], size: int) -> Iterator[Block]:
        types = {
            column.name: pl.List(pl.String) if column.kind is Kind.LIST else pl.String
            for column in columns.values()
        }
        by_key = {self.headers[place]: column for place, column in columns.items()}
        return in_blocks(self._rows(by_key), types, size)

    def _rows(self, columns: Mapping[str, Column]) -> Iterator[Row | Fault]:
        for number, line, record in self._records():
            if record is None:
                yield Fault(number, _NOT_AN_OBJECT, line.strip())
                continue
            try:
                yield number, [self._cell(record.get(key), each) for key, each in columns.items()]
            except TypeError as error:
                yield Fault(number, str(error), line.strip())

    def _cell(self, value: Any, column: Column) -> str | list[str] | None:
        if value is None:
            return None
        if column.kind is Kind.LIST and isinstance(value, list):
            if _NESTED.isdisjoint(map(type, value)):
                return [as_text(item, column) for item in value]
        elif type(value) not in _NESTED:
            text = as_text(value, column)
            is_list = column.kind is Kind.LIST
            return text.split(self._settings.list_separator) if is_list else text
        raise TypeError(f"{column.name} must be {column.kind.value}, with nothing nested")

    def _records(self) -> Iterator[tuple[int, str, dict[str, Any] | None]]:
        with lines_of(self._path, self._settings.encoding) as lines:
            lines.begin(1)
            for line in lines:
                if line.strip():
                    yield lines.row, line, _object_in(line)
                lines.begin(lines.row + 1)


def _object_in(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
