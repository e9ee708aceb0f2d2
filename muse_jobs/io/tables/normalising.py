"""Normalising cells before they are parsed: trimming, and mapping the file's words to ours."""

import polars as pl

from muse_jobs.io.tables.parsing.cells import as_text, texts
from muse_jobs.io.tables.settings import TableSettings
from muse_jobs.schema.columns import NO_BREAK_SPACE, Column, Kind

_PADDING = 1_000
"""Room for the spaces around a cell's text."""


def without_oversized(raw: pl.Series, column: Column) -> tuple[pl.Series, pl.Series]:
    """The cells with the far too long ones made null, and a mask of those.

    This comes before any text is copied: Parquet holds a value once, however many rows have it.
    """
    cell, room = pl.first(), column.length + _PADDING
    if raw.dtype.is_nested():
        items = cell.cast(pl.List(pl.String)).list.eval(_exceeds(pl.element(), room))
        oversized = items.list.any() | (items.list.len() > column.items + _PADDING)
    elif raw.dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
        room += column.items * column.length if column.kind is Kind.LIST else 0
        oversized = _exceeds(cell.cast(pl.String), room)
    else:
        oversized = cell.is_null() & False
    found = raw.to_frame().select(oversized.fill_null(False)).to_series()
    return raw.zip_with(~found, raw.clear(len(raw))) if found.any() else raw, found


def _exceeds(text: pl.Expr, characters: int) -> pl.Expr:
    return text.str.slice(characters, 1) != ""


def normalised(raw: pl.Series, column: Column, settings: TableSettings) -> pl.Series:
    """Trimmed and mapped. True numbers, dates and lists keep their types, and the rest is text."""
    if column.verbatim:
        return raw.cast(pl.String).replace("", None)
    if raw.dtype.is_nested() or (column.kind is Kind.DATE and raw.dtype.is_temporal()):
        return raw
    is_number = column.kind is Kind.NUMBER and raw.dtype.is_numeric()
    if is_number and not (settings.missing or column.name in settings.values):
        return raw
    text = texts(raw.fill_nan(None) if raw.dtype.is_float() and not is_number else raw)
    if column.kind is Kind.LIST:  # Its items are mapped one by one, later.
        settings = TableSettings(missing=settings.missing)
    text = text.to_frame().select(mapped(pl.first(), column, settings)).to_series().alias(raw.name)
    numbers = text.cast(pl.Float64, strict=False) if is_number else None
    return numbers if numbers is not None and numbers.count() == text.count() else text


def mapped(text: pl.Expr, column: Column, settings: TableSettings) -> pl.Expr:
    """Null where empty or missing. A value is looked up whatever its case."""
    if not column.is_id:  # macOS keeps accents apart from their letters.
        text = text.str.normalize("NFC").str.replace_all(NO_BREAK_SPACE, " ", literal=True)
    words = {column.normalise(word).lower(): "" for word in settings.missing} | {
        column.normalise(word).lower(): column.normalise(as_text(value, column))
        for word, value in settings.values.get(column.name, {}).items()
    }
    if words:
        found = text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.String)
        text = found.fill_null(text)
    return text.replace("", None)
