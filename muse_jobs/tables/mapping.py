"""From a file's own words for values to ours, as the settings say."""

import unicodedata

import polars as pl

from muse_jobs.tables.columns import Column
from muse_jobs.tables.settings import TableSettings
from muse_jobs.tables.spelling.cells import as_text


def mapped(text: pl.Expr, column: Column, settings: TableSettings) -> pl.Expr:
    """Null where empty or missing. A value is looked up whatever its case."""
    if not column.is_id:  # macOS keeps accents apart from their letters.
        text = text.str.normalize("NFC")
    words = {_key(word): "" for word in settings.missing} | {
        _key(word): as_text(value, column)
        for word, value in settings.values.get(column.name, {}).items()
    }
    if words:
        found = text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.String)
        text = found.fill_null(text)
    return text.replace("", None)


def _key(word: str) -> str:
    return unicodedata.normalize("NFC", word).strip().lower()
