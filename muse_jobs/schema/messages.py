"""Protobuf messages to checked rows and back, by the same declarations as files."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeVar

from google.protobuf.message import Message

from muse_jobs.errors import InvalidInputError
from muse_jobs.schema.columns import (
    ADS,
    GENDER,
    ID,
    NUL_RULE,
    SEEKERS,
    WHITESPACE,
    Column,
    Kind,
    day_number,
)
from muse_jobs.v1.catalogue_pb2 import StoredSeeker
from muse_jobs.v1.records_pb2 import Seeker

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

    def stored(self, message: Message) -> dict[str, Any]:
        """Never fails. An earlier release may have stored what is refused today."""
        try:
            return self(message, "")
        except InvalidInputError:
            row = {
                field.name: _salvaged(value, self._columns[field.name])
                for field, value in message.ListFields()
            }
        if None in (row.get("latitude"), row.get("longitude")):
            row["latitude"] = row["longitude"] = None
        if None not in (row.get("opens"), row.get("closes")):
            row["opens"] = min(row["opens"], row["closes"])
        return {name: value for name, value in row.items() if value is not None}


read_seeker = MessageReader(SEEKERS.columns)
read_ad = MessageReader(ADS.columns)
read_stored_ad = read_ad.stored
"""As `read_ad`, but what is past today's limits is cut, and nothing is refused."""


def read_stored_seeker(message: Seeker | StoredSeeker) -> dict[str, Any]:
    """As `read_stored_ad`. The row of a `StoredSeeker` has its `gender` too."""
    if isinstance(message, Seeker):
        return read_seeker.stored(message)
    return read_seeker.stored(message.seeker) | {GENDER.name: _salvaged(message.gender, GENDER)}


def read_id(value: str, path: str) -> str:
    """As in a file, spaces around an id are dropped."""
    if len(value) > ID.length:
        raise InvalidInputError(f"{path} {ID.length_rule}")
    if "\0" in value:
        raise InvalidInputError(f"{path} {NUL_RULE}")
    if not (value := value.strip(WHITESPACE)):
        raise InvalidInputError(f"{path} is required")
    return value


def read_value(value: Any, column: Column, path: str) -> Any:
    rule: str | None
    match column.kind:
        case Kind.NUMBER:
            if column.low <= value <= column.high:
                return value
            rule = column.range_rule
        case Kind.TEXT:
            if not (rule := column.broken_rule((value,))):
                return column.normalise(value) or None
        case Kind.LIST:
            if not (rule := column.broken_rule(items := value[: column.items + 1])):
                return [item for item in map(column.normalise, items) if item]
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


def _salvaged(value: Any, column: Column) -> Any:
    if column.kind is Kind.TEXT:
        return column.cut(value) or None
    if column.kind is Kind.LIST:
        return [item for item in map(column.cut, value) if item][: column.items]
    try:
        return read_value(value, column, "")
    except InvalidInputError:
        return None


def _day(text: str) -> int | None:
    try:
        return day_number(date.fromisoformat(text)) if _DATE.fullmatch(text) else None
    except ValueError:
        return None
