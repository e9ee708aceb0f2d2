"""JSON Lines: an object a line, whose keys may differ from line to line."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from muse_jobs.io.tables.formats.blocks import Block, Fault, Format, Row, in_blocks
from muse_jobs.io.tables.formats.limits import limit_columns, lines_of
from muse_jobs.io.tables.headers import Wanted
from muse_jobs.io.tables.parsing.cells import as_text
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.schema.columns import Column, Kind

_NOT_AN_OBJECT = "is not a JSON object; JSON Lines has a whole one on each line"
_ITEM_END = "\x1f"
"""Polars splits text into lists many times faster than it takes them from Python."""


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
        by_key = {self.headers[place]: column for place, column in columns.items()}
        lists = pl.col([each.name for each in columns.values() if each.kind is Kind.LIST])
        for block in in_blocks(self._rows(by_key), columns.values(), size):
            split = lists.replace("", None).str.split(_ITEM_END)
            yield replace(block, cells=block.cells.with_columns(split))

    def _rows(self, columns: Mapping[str, Column]) -> Iterator[Row | Fault]:
        readers = [(key, self._reader(column)) for key, column in columns.items()]
        for number, line, record in self._records():
            if record is None:
                yield Fault(number, _NOT_AN_OBJECT, line.strip())
                continue
            try:
                yield number, [read(record.get(key)) for key, read in readers]
            except TypeError as error:
                yield Fault(number, str(error), line.strip())

    def _reader(self, column: Column) -> Callable[[Any], str]:
        def single(value: Any) -> str:
            if type(value) is str:
                return value
            if type(value) in (dict, list):
                raise TypeError(f"{column.name} must be {column.kind.value}, with nothing nested")
            return as_text(value, column)

        def several(value: Any) -> str:
            if type(value) is list:
                return _ITEM_END.join(map(single, value)) + _ITEM_END
            return single(value).replace(self._settings.list_separator, _ITEM_END)

        return several if column.kind is Kind.LIST else single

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
