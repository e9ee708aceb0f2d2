"""Turning a frame as it was read into a frame of declared types, or saying which cell is wrong."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.tables.columns import Column, Kind, Schema

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Source:
    """Where rows came from. Rows are counted from 1, below any header."""

    path: Path
    rows: pl.Series

    def refuse(self, wrong: pl.Series, values: pl.Series, rule: str) -> None:
        """Raises for the first row where `wrong` holds."""
        rows = wrong.arg_true()
        if rows.is_empty():
            return
        value = values.slice(rows[0], 1).to_list()[0]
        found = "" if value is None else f", found {str(value)[:60]!r}"
        others = f" ({len(rows) - 1:,} more like it)" if len(rows) > 1 else ""
        row = self.rows[rows[0]]
        raise InvalidInputError(f"{self.path}, row {row}: {values.name} {rule}{found}{others}")


def conform(frame: pl.DataFrame, schema: Schema, source: Source) -> pl.DataFrame:
    """The declared columns of `frame`, typed and within their limits. Others are dropped."""
    present = [column for column in schema.columns if column.name in frame.columns]
    typed = pl.DataFrame([_checked(frame[column.name], column, source) for column in present])
    if "latitude" in typed.columns:
        half = typed["latitude"].is_null() != typed["longitude"].is_null()
        source.refuse(half, typed["latitude"], "and longitude must be given together")
    if {"opens", "closes"} <= set(typed.columns):
        source.refuse(typed["closes"] < typed["opens"], typed["closes"], "must not precede opens")
    return typed


def declared_names(headers: list[str], schema: Schema, path: Path) -> dict[str, str]:
    """The column that each header names, whatever its case and spacing."""
    declared, names = {column.name for column in schema.columns}, dict[str, str]()
    for header in headers:
        # Polars tells a repeated CSV header apart with a suffix.
        name = "_".join(header.partition("_duplicated_")[0].lower().split())
        if name in names.values():
            raise InvalidInputError(f"{path}: two columns are named {name}")
        if name in declared:
            names[header] = name
    needed = [column.name for column in schema.columns if column.required or column.needs_header]
    if {"latitude", "longitude"} & set(names.values()):
        needed += ["latitude", "longitude"]
    for name in needed:
        if name not in names.values():
            found = ", ".join(map(repr, headers))[:200]
            raise InvalidInputError(f"{path}: missing column {name}; the columns are {found}")
    return names


def _checked(raw: pl.Series, column: Column, source: Source) -> pl.Series:
    if raw.dtype.is_nested() and column.kind is not Kind.LIST:
        raise InvalidInputError(f"{source.path}: {raw.name} must be {column.kind.value}, not lists")
    if raw.dtype.is_float():
        source.refuse(raw.is_nan(), raw, "must be left empty when unknown")
    if raw.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null) and not column.verbatim:
        raw = _text(raw)
    values = raw.cast(pl.String) if column.verbatim else _typed(raw, column.kind)
    source.refuse(values.is_null() & raw.is_not_null(), raw, f"must be {column.kind.value}")
    if column.required:
        source.refuse(values.is_null(), raw, "is empty")
        source.refuse(values.str.contains("\0", literal=True), raw, "holds a NUL character")
    if column.choices:
        choices = " or ".join(column.choices)
        source.refuse(~values.is_in(column.choices), raw, f"must be {choices}")
    if column.kind is Kind.NUMBER:
        source.refuse(~values.is_between(column.low, column.high), raw, column.range_rule)
    elif column.kind is Kind.TEXT:
        source.refuse(values.str.len_chars() > column.length, raw, column.length_rule)
    elif column.kind is Kind.LIST:
        longest = values.list.eval(pl.element().str.len_chars()).list.max().fill_null(0)
        too_long = (values.list.len() > column.items) | (longest > column.length)
        source.refuse(too_long, raw, column.length_rule)
        has_nul = values.list.join("").str.contains("\0", literal=True)
        source.refuse(has_nul, raw, "holds a NUL character")
    return values


def _typed(raw: pl.Series, kind: Kind) -> pl.Series:
    """Null wherever a cell cannot be read as `kind`."""
    match kind:
        case Kind.TEXT:
            return _text(raw)
        case Kind.NUMBER:
            return raw.cast(pl.Float64, strict=False)
        case Kind.FLAG:
            spelt = _text(raw).str.to_lowercase()
            return spelt.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        case Kind.DATE if raw.dtype in (pl.Date, pl.Datetime):
            return raw.dt.date()
        case Kind.DATE:
            day = _text(raw).str.extract(r"^(\d{4}-\d{2}-\d{2})(?:[T ]\d.*)?$")
            return day.str.to_date("%Y-%m-%d", strict=False)
        case Kind.LIST:
            items = raw.cast(pl.List(pl.String)) if raw.dtype.is_nested() else None
            items = _text(raw).str.split("|") if items is None else items
            item = pl.element().str.strip_chars()
            return items.list.eval(item.filter(item != ""))


def _text(raw: pl.Series) -> pl.Series:
    text = raw.cast(pl.String)
    if raw.dtype.is_float():  # Whole numbers with gaps among them are often saved as floats.
        text = text.str.strip_suffix(".0")
    return text.str.strip_chars().replace("", None)
