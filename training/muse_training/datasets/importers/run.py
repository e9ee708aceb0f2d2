"""An import: from files of records to a report and an ads table, with each ad once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.parsing.cells import POLARS_TYPES
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.schema.columns import ADS, ID, Column, Kind
from muse_training.datasets.importers.documents import documents
from muse_training.datasets.importers.draft import Draft, Notes
from muse_training.datasets.importers.locating import Locator
from muse_training.datasets.importers.places import Places
from muse_training.datasets.importers.report import Report, field_counts, problem_counts
from muse_training.datasets.importers.wages import WageRules, WorkingTime


class Format(Protocol):
    FULL_TIME_HOURS: float

    def records(self, document: Any, /) -> Iterator[Any]: ...

    def read(self, record: Any, notes: Notes, /) -> Draft: ...


def import_ads(
    source: Format,
    files: Sequence[Path],
    places: Path | None = None,
    *,
    currency: str | None = None,
    full_time_hours: float | None = None,
    wage_range: tuple[float, float] | None = None,
) -> tuple[pl.DataFrame, Report]:
    gazetteer = Places.read(places) if places else None
    found, files_without_ads = [], []
    with progress_bar("Importing ads", len(files) + 1) as advance:
        for path in files:
            drafts = _read_drafts(path, source)
            found += drafts
            files_without_ads += [] if drafts else [str(path)]
            advance(1)
        if not (kept := _latest_of_each(found)):
            reason = f"none in {files[0]}"
            if found:
                first = found[0].notes
                reason = f"{first.path}, ad {first.row} {first.problems[0].rule}"
            raise InvalidInputError(f"found no ads in this format: {reason}")
        pays = [draft.pay for draft in kept if draft.pay]
        hours = full_time_hours or source.FULL_TIME_HOURS
        rules = WageRules.fitted(pays, hours, currency, wage_range)
        ads = _tabulate(kept, rules, Locator.fitted(gazetteer, kept))
    return ads, Report(
        records=len(found),
        ads=len(ads),
        currency=rules.currency,
        fields=field_counts(ads, kept),
        problems=problem_counts(kept, found),
        files_without_ads=files_without_ads,
    )


def _read_drafts(path: Path, source: Format) -> list[Draft]:
    records = (record for document in documents(path) for record in source.records(document))
    return [source.read(record, Notes(path, row)) for row, record in enumerate(records, 1)]


def _latest_of_each(drafts: Sequence[Draft]) -> list[Draft]:
    """Keeps each ad's latest version. Pages overlap while ads are added, and sites reuse ids."""
    spares = defaultdict(set)
    for draft in drafts:
        spares[draft.ad_id].add(draft.spare_id)
    latest: dict[str, Draft] = {}
    for draft in drafts:
        if draft.spare_id and (len(spares[draft.ad_id]) > 1 or len(draft.ad_id or "") > ID.length):
            reason = "is too long or shared by different ads, so a hash is used"
            draft.notes.add("ad_id", reason, draft.ad_id)
            draft = replace(draft, ad_id=draft.spare_id)
        if not (ad_id := draft.notes.read("ad", partial(_within_limits, ID), draft.ad_id)):
            continue
        if earlier := latest.get(ad_id):
            older, draft = (draft, earlier) if draft.updated < earlier.updated else (earlier, draft)
            older.notes.add("ad", "is repeated, so its latest version is used", ad_id)
        latest[ad_id] = draft
    return list(latest.values())


def _tabulate(drafts: Sequence[Draft], rules: WageRules, locator: Locator) -> pl.DataFrame:
    locations = [locator.locate(draft) for draft in drafts]
    worked_out: dict[str, Iterable[Any]] = {
        "latitude": (point and point.latitude for point, _ in locations),
        "longitude": (point and point.longitude for point, _ in locations),
        "region": (region for _, region in locations),
        "wage": (_wage(draft, rules) for draft in drafts),
        "hours": (draft.time and rules.weekly_hours(draft.time) for draft in drafts),
        "full_time": (draft.time and draft.time.full_time for draft in drafts),
        "closes": map(_closes, drafts),
    }
    return pl.DataFrame(
        [_column(column, drafts, worked_out.get(column.name)) for column in ADS.columns]
    )


def _column(column: Column, drafts: Sequence[Draft], values: Iterable[Any] | None) -> pl.Series:
    values = values or (getattr(draft, column.name) for draft in drafts)
    check = partial(_within_limits, column)
    cells = [
        draft.notes.read(column.name, check, value)
        for draft, value in zip(drafts, values, strict=True)
    ]
    return pl.Series(column.name, cells, POLARS_TYPES[column.kind], strict=False)


def _within_limits(column: Column, value: Any) -> Any:
    if value is None or value == []:
        return None
    if column.kind is Kind.NUMBER and not column.low <= value <= column.high:
        raise UnreadableError(column.range_rule)
    if column.kind is Kind.TEXT:
        if rule := column.broken_rule([value]):
            raise UnreadableError(rule)
        return column.normalise(value) or None
    if column.kind is Kind.LIST:
        # In a CSV file, a bar would split the item.
        value = list(dict.fromkeys(item.replace("|", "/") for item in value))
        if rule := column.broken_rule(value):
            raise UnreadableError(rule)
        return [item for item in dict.fromkeys(map(column.normalise, value)) if item]
    return value


def _wage(draft: Draft, rules: WageRules) -> float | None:
    pay, time = draft.pay, draft.time or WorkingTime()
    if pay is None:
        return None
    wage = draft.notes.read("wage", lambda _: rules.hourly(pay, time), pay.written)
    if wage and pay.needs_hours and rules.weekly_hours(time) is None:
        reason = f"comes with no hours, so {rules.full_time_hours:g} a week are used"
        draft.notes.add("wage", reason, pay.written)
    return wage


def _closes(draft: Draft) -> date | None:
    if draft.opens and draft.closes and draft.closes < draft.opens:
        draft.notes.add("closes", "is before the ad opens", draft.closes)
        return None
    return draft.closes
