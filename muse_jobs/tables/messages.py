"""Protobuf messages to checked rows and back, by the same declarations as files."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeVar

from google.protobuf.message import Message

from muse_jobs.errors import InvalidInputError
from muse_jobs.tables.columns import ADS, ID, SEEKERS, Column, Kind, day_number

_DATE = re.compile(r"\d{4}-\d{2}-\d{2}")
MessageT = TypeVar("MessageT", bound=Message)


class MessageReader:
    """Reads the set fields of one kind of message into a row for `Table.from_rows`."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self._columns = {column.name: column for column in columns}

    def __call__(self, message: Message, path: str) -> dict[str, Any]:
        """`path` says where the message is in its request, for errors."""
        row = {
            field.name: read_value(value, self._columns[field.name], path)
            for field, value in message.ListFields()
        }
        if ("latitude" in row) != ("longitude" in row):
            raise InvalidInputError(f"{path}.latitude and longitude must be given together")
        if "opens" in row and "closes" in row and row["closes"] < row["opens"]:
            raise InvalidInputError(f"{path}.closes must not precede opens")
        return row


read_seeker = MessageReader(SEEKERS.columns)
read_ad = MessageReader(ADS.columns)


def read_id(value: str, path: str) -> str:
    """As in a file, spaces around an id are dropped."""
    if len(value) > ID.length:
        raise InvalidInputError(f"{path} {ID.length_rule}")
    if "\0" in value:
        raise InvalidInputError(f"{path} holds a NUL character")
    if not value.strip():
        raise InvalidInputError(f"{path} is required")
    return value.strip()


def read_value(value: Any, column: Column, path: str) -> Any:
    match column.kind:
        case Kind.NUMBER:
            if column.low <= value <= column.high:
                return value
            rule = column.range_rule
        case Kind.TEXT:
            if len(value) <= column.length:
                return column.tidy(value) or None
            rule = column.length_rule
        case Kind.LIST:
            if len(value) > column.items or max(map(len, value)) > column.length:
                rule = column.length_rule
            elif "\0" in "".join(value):
                rule = "holds a NUL character"
            else:
                return [item for item in map(column.tidy, value) if item]
        case Kind.DATE:
            if (day := _day(value)) is not None:
                return day
            rule = f"must be {column.kind.value}"
        case Kind.FLAG:
            return value
    raise InvalidInputError(f"{path}.{column.name} {rule}")


def to_message(kind: type[MessageT], row: Mapping[str, Any]) -> MessageT:
    """A `Seeker` or an `Ad` from a table's row, less the columns that it has no field for."""
    fields = kind.DESCRIPTOR.fields_by_name
    return kind(
        **{
            name: value.isoformat() if isinstance(value, date) else value
            for name, value in row.items()
            if name in fields
        }
    )


def _day(text: str) -> int | None:
    try:
        return day_number(date.fromisoformat(text)) if _DATE.fullmatch(text) else None
    except ValueError:
        return None
