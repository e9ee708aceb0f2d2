"""The two groups of seekers that an audit compares."""

from dataclasses import dataclass

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.categories import category_key
from muse_jobs.io.tables.dataset import DatasetSource, find_table
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import SEEKERS, Column, Schema
from muse_training.datasets.categories import as_keys, in_usual_spelling

GENDER = "gender"
_SECOND_OF_A_FLAG = ("false", "no", "0")


@dataclass(frozen=True)
class Attribute:
    """A gap is the mean of the first group less that of the second."""

    column: str
    first: str
    second: str
    members: pl.DataFrame
    """`seeker_id` and `in_first`, of the seekers whose group is known."""


def attribute_of(seekers: pl.DataFrame, asked: str = GENDER) -> Attribute:
    """`asked` is a column with two values, or `column=value` for one value against the rest."""
    column, value = _parsed(asked)
    if column not in seekers.columns:
        raise InvalidInputError(
            f"the seekers have no {column} column; add it, or choose another with --attribute"
        )
    cells = seekers[column]
    if cells.dtype == pl.List:
        if not value:
            raise InvalidInputError(f"{column} is a list; name an item, as in {column}=VALUE")
        in_first = as_keys(cells).list.contains(category_key(value)).fill_null(False)
        first, second = value, f"not {value}"
    else:
        cells = cells.cast(pl.String)
        if seekers[column].dtype.is_float():
            cells = cells.str.strip_suffix(".0")
        values = in_usual_spelling(cells).drop_nulls().unique().to_list()
        first, second = _two_names(column, values, value)
        in_first = as_keys(cells) == category_key(first)
    if not in_first.any():
        raise InvalidInputError(f"no seeker has {value!r} in {column}")
    members = seekers.select("seeker_id", in_first=in_first).drop_nulls()
    return Attribute(column, first, second, members)


def read_attribute(source: DatasetSource, seekers: pl.DataFrame, asked: str) -> Attribute:
    """The attribute may be in a column that the seekers' schema does not declare."""
    column, _ = _parsed(asked)
    if column in {declared.name for declared in SEEKERS.columns}:
        return attribute_of(seekers, asked)
    schema = Schema(SEEKERS.name, (SEEKERS.columns[0], Column(column, needs_header=True)))
    return attribute_of(read_table(find_table(source, SEEKERS), schema), asked)


def _parsed(asked: str) -> tuple[str, str]:
    column, _, value = asked.partition("=")
    if not column.strip():
        raise InvalidInputError(f"--attribute {asked!r}: give a column, or COLUMN=VALUE")
    return "_".join(column.lower().split()), value.strip()


def _two_names(column: str, values: list[str], chosen: str) -> tuple[str, str]:
    if chosen:
        others = [value for value in values if category_key(value) != category_key(chosen)]
        return chosen, others[0] if len(others) == 1 else f"not {chosen}"
    if len(values) != 2:
        remedy = f"; compare one with the rest by --attribute {column}=VALUE"
        raise InvalidInputError(
            f"{column} must have two distinct values, and has {len(values):,}"
            + remedy * (len(values) > 2)
        )
    first, second = sorted(values, key=lambda value: (value.lower() in _SECOND_OF_A_FLAG, value))
    return first, second
