"""A folder of seekers, ads and the interactions between them."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.tables.columns import ADS, INTERACTIONS, SEEKERS, Schema
from muse_jobs.tables.reading import SUFFIXES, read_table, read_with_source


@dataclass(frozen=True)
class Dataset:
    seekers: pl.DataFrame
    ads: pl.DataFrame
    interactions: pl.DataFrame
    """Always has a `date` column, which is either full or wholly null."""


def read_dataset(folder: Path) -> Dataset:
    paths = {schema: _find(folder, schema) for schema in (SEEKERS, ADS, INTERACTIONS)}
    seekers, ads = (read_table(paths[schema], schema) for schema in (SEEKERS, ADS))
    interactions, source = read_with_source(paths[INTERACTIONS], INTERACTIONS)
    for table, key, path in ((seekers, "seeker_id", paths[SEEKERS]), (ads, "ad_id", paths[ADS])):
        ids = interactions[key]
        source.refuse(~ids.is_in(table[key].implode()), ids, f"is not in {path.name}")
    if "date" not in interactions.columns:
        interactions = interactions.with_columns(date=pl.lit(None, pl.Date))
    dates = interactions["date"]
    if dates.is_not_null().any():
        source.refuse(dates.is_null(), dates, "is empty; give every interaction a date, or none")
    return Dataset(seekers, ads, interactions)


def distinct_pairs(interactions: pl.DataFrame) -> pl.DataFrame:
    """One row a seeker and ad: `date` of their first event, and whether they ended `hired`."""
    return (
        interactions.group_by("seeker_id", "ad_id")
        .agg(pl.col("date").min(), hired=(pl.col("kind") == "hire").any())
        .sort("seeker_id", "date", "ad_id")
    )


def _find(folder: Path, schema: Schema) -> Path:
    if not folder.is_dir():
        raise InvalidInputError(f"{folder}: no such folder")
    names = [schema.name + suffix for suffix in SUFFIXES]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if not found:
        raise InvalidInputError(f"{folder}: no {' or '.join(names)}")
    if len(found) > 1:
        raise InvalidInputError(f"{folder}: both {found[0].name} and {found[1].name}; keep one")
    return found[0]
