"""A folder of seekers, ads and the interactions between them."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.opening import FORMATS, SUFFIXES, TableSource, format_of
from muse_jobs.io.tables.parsing.cells import POLARS_TYPES
from muse_jobs.io.tables.problems import Problem, Report, Source, fail
from muse_jobs.io.tables.reading import Reading, read_chunks, read_reporting
from muse_jobs.io.tables.settings import TrainingFile, settings_for
from muse_jobs.schema.columns import (
    ADS,
    EARLIER_ADS,
    EARLIER_SEEKERS,
    INTERACTIONS,
    POSITION,
    QUERY,
    RATING,
    SEEKERS,
    Schema,
)

TABLES = (SEEKERS, ADS, INTERACTIONS)
EARLIER = {EARLIER_SEEKERS: "seeker_id", EARLIER_ADS: "ad_id"}
"""The tables that a folder may also hold, with the id that each refers to."""
_APPLICATIONS = ["application", "hire"]
_OF_LISTS = POSITION.name, RATING.name
_NEVER_RELIED_ON = {QUERY.name, *_OF_LISTS}

DatasetSource = Path | Mapping[str, TableSource]
"""A folder, or each table by its name."""


@dataclass(frozen=True)
class Dataset:
    seekers: pl.DataFrame
    ads: pl.DataFrame
    interactions: pl.DataFrame
    """Always has a `date` column, which is either full or wholly null."""
    earlier_seekers: pl.DataFrame | None = None
    earlier_ads: pl.DataFrame | None = None
    """Versions that have since been edited. Each held `until` a day, that day included."""


def read_dataset(given: DatasetSource) -> Dataset:
    return read_dataset_and_files(given)[0]


def read_dataset_and_files(given: DatasetSource) -> tuple[Dataset, dict[str, TrainingFile]]:
    """Also how each table was written, by its name. Every column with values is relied on."""
    tables = {schema: find_table(given, schema) for schema in TABLES}
    readings = {schema: read_part(table, schema, fail) for schema, table in tables.items()}
    seekers, ads, events = readings.values()
    sides = {"seeker_id": seekers, "ad_id": ads}
    check_interactions(events, sides)
    versions = read_earlier(given, sides, events, fail)
    earlier = {
        schema.name: each.frame.drop(QUERY.name, strict=False) for schema, each in versions.items()
    }
    tables |= {schema: each.source.path for schema, each in versions.items()}
    interactions = events.frame
    if "date" not in interactions.columns:
        interactions = interactions.with_columns(date=pl.lit(None, pl.Date))
    files = {
        schema.name: _described(tables[schema], each, schema)
        for schema, each in (readings | versions).items()
    }
    profiles = seekers.frame.drop(QUERY.name, strict=False)
    return Dataset(profiles, ads.frame, interactions, **earlier), files


def read_part(table: TableSource, schema: Schema, report: Report) -> Reading:
    """Beside applications and hires alone, a `position` or a `rating` is of no use, and is ignored.

    There it may well be a job's title, or a recruiter's mark.
    """
    if schema is not INTERACTIONS:
        return read_reporting(table, schema, report)
    waiting = list[Problem]()
    reading = read_reporting(
        table, schema, lambda each: (waiting.append if each.column in _OF_LISTS else report)(each)
    )
    reading = replace(reading, source=replace(reading.source, report=report))
    kinds = reading.frame.get_column("kind", default=pl.Series(dtype=pl.String))
    if kinds.is_in(_APPLICATIONS).all():
        unread = [name for name in _OF_LISTS if name in reading.frame.columns]
        ignored = [*reading.ignored, *unread]
        return replace(reading, frame=reading.frame.drop(unread), ignored=ignored)
    for problem in waiting:
        report(problem)
    return reading


def read_earlier(
    given: DatasetSource, sides: Mapping[str, Reading], events: Reading, report: Report
) -> dict[Schema, Reading]:
    """The tables of earlier versions that a folder has, if they have rows."""
    found = {}
    for schema, key in EARLIER.items():
        if not (isinstance(given, Path) and _has_rows(given, schema)):
            continue
        own = found[schema] = read_reporting(find_file(given, schema), schema, report)
        if not events.frame.get_column("date", default=pl.Series()).count():
            report(Problem(own.source.path, "earlier versions need interactions with dates"))
        if {key, "until"} <= {*own.frame.columns} and key in sides[key].frame.columns:
            _check_ids(own.frame[key], own.source, sides[key])
            is_first = own.frame.select(pl.struct(key, "until").is_first_distinct()).to_series()
            own.source.refuse(~is_first, own.frame[key], "has two versions with the same until")
    return found


def read_training_data(
    given: DatasetSource | pl.DataFrame,
) -> tuple[Dataset, dict[str, TrainingFile]]:
    """As `read_dataset_and_files`, but a table of ads will do, or a folder with no interactions."""
    if isinstance(given, pl.DataFrame) or (isinstance(given, Path) and given.is_file()):
        table: TableSource = given
    elif has_interactions(given):
        return read_dataset_and_files(given)
    else:
        table = find_table(given, ADS)
    ads = read_reporting(table, ADS, fail)
    seekers, events = (
        pl.DataFrame(schema={each.name: POLARS_TYPES[each.kind] for each in columns})
        for columns in (SEEKERS.columns[:1], INTERACTIONS.columns[:4])
    )
    return Dataset(seekers, ads.frame, events), {ADS.name: _described(table, ads, ADS)}


def has_interactions(given: DatasetSource) -> bool:
    """False if the table is missing, or has a header and no rows."""
    return _has_rows(given, INTERACTIONS)


def _has_rows(given: DatasetSource, schema: Schema) -> bool:
    if isinstance(given, Path) and not _files_of(given, schema):
        return False
    with closing(read_chunks(find_table(given, schema), schema, 1)) as chunks:
        try:
            return next(chunks, None) is not None
        except InvalidInputError:  # The whole reading reports it.
            return True


def check_interactions(events: Reading, sides: Mapping[str, Reading]) -> None:
    """The rules that span rows and tables. `sides` is by the column that refers to each."""
    for key, side in sides.items():
        if side.is_whole and key in side.frame.columns and key in events.frame.columns:
            _check_ids(events.frame[key], events.source, side)
    dates = events.frame.get_column("date", default=None)
    if dates is not None and dates.count() and "date" not in events.faulty:
        rule = "is empty; give every interaction a date, or none"
        events.source.refuse(dates.is_null(), dates, rule)
    if "kind" in events.frame.columns and "rating" not in events.faulty:
        kinds = events.frame["kind"]
        ratings = events.frame.get_column("rating", default=kinds.clear(len(kinds)))
        events.source.refuse((kinds == "rating") & ratings.is_null(), kinds, "needs a rating")


def distinct_pairs(interactions: pl.DataFrame) -> pl.DataFrame:
    """One row for each application: its `date`, and whether the seeker ended `hired`."""
    return (
        interactions.filter(pl.col("kind").is_in(_APPLICATIONS))
        .group_by("seeker_id", "ad_id")
        .agg(pl.col("date").min(), hired=(pl.col("kind") == "hire").any())
        .sort("seeker_id", "date", "ad_id")
    )


def is_filled(column: pl.Series) -> pl.Series:
    """Whether each row has a value. An empty list is no value."""
    is_list = column.dtype == pl.List
    return (column.list.len() > 0).fill_null(False) if is_list else column.is_not_null()


def find_table(given: DatasetSource, schema: Schema) -> TableSource:
    return find_file(given, schema) if isinstance(given, Path) else given[schema.name]


def name_of(given: DatasetSource) -> str:
    """What a report calls the dataset."""
    return str(given) if isinstance(given, Path) else "tables given in Python"


def _files_of(folder: Path, schema: Schema) -> list[Path]:
    if not folder.is_dir():
        raise InvalidInputError(f"{folder}: no such folder")
    names = [schema.name + suffix for suffix in SUFFIXES]
    return sorted(path for path in folder.iterdir() if path.name.lower() in names)


def find_file(folder: Path, schema: Schema) -> Path:
    found = _files_of(folder, schema)
    if not found:
        raise InvalidInputError(f"{folder}: no {schema.name}{' or '.join(FORMATS)}")
    if len(found) > 1:
        raise InvalidInputError(f"{folder}: both {found[0].name} and {found[1].name}; keep one")
    return found[0]


def _described(table: TableSource, reading: Reading, schema: Schema) -> TrainingFile:
    filled = {column.name for column in reading.frame if is_filled(column).any()}
    optional = (column.name for column in schema.columns if not column.required)
    return TrainingFile(
        settings=settings_for(schema),
        format=format_of(table),
        headers=list(reading.headers),
        unread=list(reading.ignored),
        relied_on=[name for name in optional if name in filled - _NEVER_RELIED_ON],
    )


def _check_ids(ids: pl.Series, source: Source, side: Reading) -> None:
    known, rule = side.frame[ids.name], f"is not in {side.source.path.name}"
    unknown = ~ids.is_in(known.implode())
    if unknown.any():
        as_number = _as_number(ids).is_in(_as_number(known).implode())
        advice = "one that differs by leading zeros or a final .0 is: save ids as text"
        source.refuse(unknown & ~as_number, ids, rule)
        source.refuse(unknown & as_number, ids, f"{rule}; {advice}")


def _as_number(ids: pl.Series) -> pl.Series:
    return ids.str.strip_chars_start("0").str.strip_suffix(".0")
