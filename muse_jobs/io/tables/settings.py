"""How someone's files are written: the `[tables]` part of a settings file.

A command puts it in force once, with `following`, and every reader below that finds it there.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.toml_files import SettingsSource, first_problem, read_settings
from muse_jobs.schema.columns import (
    ADS,
    CODED_TITLES,
    CORRECTIONS,
    EARLIER_ADS,
    EARLIER_SEEKERS,
    INTERACTIONS,
    SEEKERS,
    TAXONOMY,
    Schema,
)

SECTION = "tables"
_FIXED = {
    schema.name: schema
    for schema in (
        *(SEEKERS, ADS, INTERACTIONS, EARLIER_SEEKERS, EARLIER_ADS),
        *(TAXONOMY, CORRECTIONS, CODED_TITLES),
    )
}
_TABLES = (*_FIXED, "titles", "texts", "recommendations", "events", "places")


class TableSettings(BaseModel, frozen=True, extra="forbid"):
    encoding: str = "utf-8"  # By Python's name. Excel writes "cp1252", or "utf-16" as Unicode text.
    sheet: str | None = None  # The workbook's sheet.
    decimal: Literal[".", ","] | None = None  # The decimal mark, where a number is ambiguous.
    dates: Literal["day-first", "month-first"] | None = None
    """How to read an ambiguous date. It also allows years of two digits, from 2000."""
    list_separator: Annotated[str, Field(min_length=1)] = "|"  # What separates a list's items.
    missing: list[str] = []  # Words that mean unknown, in any column and any case.
    columns: dict[str, str] = {}
    """The file's header for each of our columns. The file must have that header or our own."""
    values: dict[str, dict[str, str | bool | int | float]] = {}
    """By column, our value for each of the file's values or list items, in any case.
    An empty string means unknown."""
    absent: list[str] = []
    """Columns that a model relies on, and that the file is known not to have."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError as error:
            raise ValueError("no such encoding; try cp1252 or utf-16") from error
        return encoding


class TrainingFile(BaseModel, frozen=True):
    """What a model keeps of a table that it was trained on."""

    settings: TableSettings = TableSettings()
    format: str = ""
    headers: list[str] = []
    unread: list[str] = []
    """The headers that named no column."""
    relied_on: list[str] = []
    """The columns that had values, and that training read."""


_BY_TABLE = TypeAdapter(dict[str, TableSettings])
_in_force: ContextVar[Mapping[str, TableSettings]] = ContextVar(SECTION)


@contextmanager
def following(by_table: Mapping[str, TableSettings]) -> Iterator[None]:
    token = _in_force.set(by_table)
    try:
        yield
    finally:
        _in_force.reset(token)


def settings_for(schema: Schema) -> TableSettings:
    """Earlier versions are read as the current ones are, unless they have a section."""
    by_table = _in_force.get({})
    current = by_table.get(schema.name.removeprefix("earlier_"), TableSettings())
    return by_table.get(schema.name, current)


def remedy(schema: Schema, setting: str) -> str:
    return f"set {setting} under [{SECTION}.{schema.name}] in --settings"


def read_table_settings(source: SettingsSource) -> dict[str, TableSettings]:
    """The file's other sections are training's to check."""
    path, given = read_settings(source)
    for name in sorted(given.keys() & {"table", *_FIXED, *TableSettings.model_fields}):
        raise InvalidInputError(f"{path}: {name}: belongs in a section such as [{SECTION}.ads]")
    section = given.get(SECTION, {})
    for name in section if isinstance(section, dict) else ():
        if name not in _TABLES:
            tables = ", ".join(_TABLES)
            raise InvalidInputError(f"{path}: {SECTION}.{name}: no such table; there are {tables}")
    try:
        by_table = _BY_TABLE.validate_python(section)
    except ValidationError as error:
        raise InvalidInputError(f"{path}: {first_problem(error, SECTION, depth=3)}") from error
    for name in by_table.keys() & _FIXED.keys():
        _require_columns(by_table[name], _FIXED[name], path)
    return by_table


def _require_columns(settings: TableSettings, schema: Schema, path: str) -> None:
    for name in (*settings.columns, *settings.values, *settings.absent):
        if name not in {column.name for column in schema.columns}:
            raise InvalidInputError(
                f"{path}: {SECTION}.{schema.name}: there is no column {name!r}; "
                "the name from docs/reference/columns.md goes left of the ="
            )
