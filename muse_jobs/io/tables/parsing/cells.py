"""Text, lists, and yes or no."""

from typing import Any

import polars as pl

from muse_jobs.schema.columns import Column, Kind

POLARS_TYPES: dict[Kind, Any] = {
    Kind.TEXT: pl.String,
    Kind.LIST: pl.List(pl.String),
    Kind.NUMBER: pl.Float64,
    Kind.FLAG: pl.Boolean,
    Kind.DATE: pl.Date,
}
_YES = ("true", "t", "yes", "y", "1", "1.0", "vrai", "oui", "o", "wahr", "ja", "j")
_NO = ("false", "f", "no", "n", "0", "0.0", "faux", "non", "falsch", "nein")
_FLAGS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_QUOTED = r"""(?:"[^"\\]*"|'[^'\\]*'|\d+)"""
_PRINTED_LIST = rf"^\[\s*(?:{_QUOTED}(?:[,\s]+{_QUOTED})*)?\s*\]$"
"""As pandas and JSON write a list into a cell."""
_UNREAD_LIST = r"""(?s)^\[["'{\[].*\]$"""


def as_text(value: object, column: Column) -> str:
    """A value of a workbook, of JSON or of the settings, as text that parses unambiguously."""
    if isinstance(value, str):
        return value
    text = "" if value is None else str(value)
    if not isinstance(value, float):
        return text.lower() if isinstance(value, bool) else text
    if text[-4:-3] == "." and column.kind is Kind.NUMBER:  # Unlike 1.234, 1.2340 is clear.
        return f"{text}0"
    return text.removesuffix(".0")


def texts(raw: pl.Series) -> pl.Series:
    """Null where empty."""
    text = raw.cast(pl.String)
    if raw.dtype.is_float():  # Whole numbers with gaps among them are often saved as floats.
        text = text.str.strip_suffix(".0")
    return text.str.strip_chars().replace("", None)


def flags(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def lists(text: pl.Series, separator: str) -> pl.Series:
    """Null where a printed list holds escapes or other lists."""
    cell = pl.first()
    printed = cell.str.extract_all(_QUOTED).list.eval(
        pl.element().str.replace_all("""^["']|["']$""", "")
    )
    if not text.str.starts_with("[").any():
        return text.str.split(separator)
    items = (
        pl.when(cell.str.contains(_PRINTED_LIST))
        .then(printed)
        .when(~cell.str.contains(_UNREAD_LIST))
        .then(cell.str.split(separator))
    )
    return text.to_frame().select(items).to_series()
