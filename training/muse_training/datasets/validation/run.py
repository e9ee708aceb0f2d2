"""Reading a dataset by the readers' own rules, without stopping at a problem."""

from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.pairs import FROM_SCRATCH, PAIR_FEATURE_NEEDS
from muse_jobs.io.tables.dataset import (
    TABLES,
    Dataset,
    check_interactions,
    find_file,
    has_interactions,
    is_filled,
    read_earlier,
    read_part,
)
from muse_jobs.io.tables.events import interests
from muse_jobs.io.tables.problems import Problem, Report, Source, merged
from muse_jobs.io.tables.reading import Reading
from muse_jobs.schema.columns import ADS, INTERACTIONS, Schema
from muse_training.datasets.validation import mistakes
from muse_training.datasets.validation.names import likely_columns
from muse_training.datasets.validation.results import Finding, Results, TableSummary
from muse_training.datasets.validation.support import FACETS, filled_rows, share, supports
from muse_training.settings import DataSettings


def check_dataset(folder: Path, settings: DataSettings) -> Results:
    if not folder.is_dir():
        raise InvalidInputError(f"{folder}: no such folder")
    errors, warnings = list[Problem](), list[Problem]()
    try:
        needed = TABLES if has_interactions(folder) else (ADS,)
    except InvalidInputError:  # It is reported below.
        needed = TABLES
    if INTERACTIONS not in needed:
        warnings.append(Problem(folder, "no interactions, so a model would learn from ads alone"))
    readings = {
        schema: _read(folder, schema, errors.append) if schema in needed else _absent(folder)
        for schema in TABLES
    }
    seekers, ads, events = readings.values()
    sides = {"seeker_id": seekers, "ad_id": ads}
    check_interactions(events, sides)
    if INTERACTIONS in needed:
        read_earlier(folder, sides, events, errors.append)
    inspected = (mistakes.Inspected.of(each, warnings.append) for each in readings.values())
    mistakes.look_for_mistakes(*inspected, settings=settings)
    pairs = _pairs(events.frame)
    if pairs.is_empty() and INTERACTIONS in needed and not errors:
        words = "no click, application or hire, so a model would learn from ads alone"
        warnings.append(Problem(events.source.path, words))
    filled = filled_rows(Dataset(seekers.frame, ads.frame, pairs))
    return Results(
        errors=list(map(Finding.of, merged(errors))),
        warnings=list(map(Finding.of, merged(warnings))),
        tables={
            schema.name: _summary(reading, schema)
            for schema, reading in readings.items()
            if reading.source.path != folder
        },
        facets=supports(FACETS, *filled),
        pair_features=supports({name: PAIR_FEATURE_NEEDS[name] for name in FROM_SCRATCH}, *filled),
    )


def _read(folder: Path, schema: Schema, report: Report) -> Reading:
    try:
        path = find_file(folder, schema)
    except InvalidInputError as error:
        report(Problem(folder, str(error).removeprefix(f"{folder}: ")))
        return _absent(folder)
    return read_part(path, schema, report)


def _pairs(events: pl.DataFrame) -> pl.DataFrame:
    if {"seeker_id", "ad_id", "kind"} - {*events.columns}:
        return pl.DataFrame()
    return interests(events.with_columns(date=pl.coalesce(pl.col("^date$"), pl.lit(None, pl.Date))))


def _absent(folder: Path) -> Reading:
    return Reading(pl.DataFrame(), Source(folder, pl.Series()), (), False, ())


def _summary(reading: Reading, schema: Schema) -> TableSummary:
    frame = reading.frame
    absent = [column.name for column in schema.columns if column.name not in frame.columns]
    return TableSummary(
        file=str(reading.source.path),
        rows=len(frame),
        filled={column.name: share(is_filled(column)) for column in frame},
        ignored=likely_columns(reading.ignored, absent),
    )
