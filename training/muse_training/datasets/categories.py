"""Category columns of data frames, made comparable whatever their spelling."""

from collections.abc import Callable

import polars as pl

from muse_jobs.features.categories import CATEGORY_COLUMNS, category_key, usual_spellings


def as_keys(column: pl.Series) -> pl.Series:
    """For a column of texts or of lists. A list holds each key once."""
    return _mapped(column, category_key)


def with_keys(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(as_keys(frame[name]) for name in CATEGORY_COLUMNS if name in frame)


def in_usual_spelling(column: pl.Series) -> pl.Series:
    """For categories that a report names."""
    spellings = usual_spellings(known_items(column))
    return _mapped(column, lambda text: spellings[category_key(text)])


def known_items(column: pl.Series) -> pl.Series:
    return (column.explode() if column.dtype == pl.List else column).drop_nulls()


def _mapped(column: pl.Series, change: Callable[[str], str]) -> pl.Series:
    if not (changes := {text: change(text) for text in known_items(column).unique()}):
        return column
    if column.dtype == pl.List:
        return column.list.eval(pl.element().replace(changes)).list.unique(maintain_order=True)
    return column.replace(changes)
