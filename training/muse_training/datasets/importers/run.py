"""An import: from files of records to a report and an ads table, with each ad once."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.parsing.cells import POLARS_TYPES
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.io.writers import table_writer
from muse_jobs.places.table import Places, read_places
from muse_jobs.schema.columns import ID, Column, Kind
from muse_training.datasets.importers.documents import Fault
from muse_training.datasets.importers.draft import IMPORTED_COLUMNS, Draft, Notes
from muse_training.datasets.importers.locating import located
from muse_training.datasets.importers.report import Report, Tally
from muse_training.datasets.importers.spool import Spool
from muse_training.datasets.importers.survey import Survey
from muse_training.datasets.importers.wages import WageRules

_ROWS_PER_CHUNK = 2_048
_TYPES = {column.name: POLARS_TYPES[column.kind] for column in IMPORTED_COLUMNS}


class Format(Protocol):
    FULL_TIME_HOURS: float

    def records(self, path: Path, /) -> Iterator[Any]:
        """With a `Fault` for each that does not parse."""

    def read(self, record: Any, notes: Notes, /) -> Draft: ...


def import_ads(
    source: Format,
    files: Sequence[Path],
    out: Path,
    places: Path | None = None,
    *,
    currency: str | None = None,
    full_time_hours: float | None = None,
    wage_range: tuple[float, float] | None = None,
) -> Report:
    gazetteer = Places(read_places(places)) if places else None
    survey, tally, files_without_ads = Survey(), Tally(), []
    with (
        progress_bar("Importing ads", len(files) + 1) as advance,
        closing(Spool()) as spool,
        table_writer(out) as write,
    ):
        for path in files:
            row = 0
            for row, record in enumerate(source.records(path), 1):
                survey.add(draft := _draft_of(record, source, Notes(path, row)))
                spool.add(draft)
            files_without_ads += [] if row else [str(path)]
            advance(1)
        hours = full_time_hours or source.FULL_TIME_HOURS
        rules = WageRules.fitted(survey.pays, hours, currency, wage_range)
        states, rows = gazetteer.states if gazetteer else survey.states(), []
        for draft in spool.latest():
            is_kept = draft.ad_id and _is_open_to(states, draft)
            ad = _row_of(draft, survey, rules, gazetteer) if is_kept else None
            tally.add(draft.notes, ad)
            rows += [ad] if ad else []
            if len(rows) == _ROWS_PER_CHUNK:
                write(pl.DataFrame(rows, _TYPES))
                rows.clear()
        if rows:
            write(pl.DataFrame(rows, _TYPES))
        if not tally.ads:
            reason = tally.first_problem() or f"none in {files[0]}"
            raise InvalidInputError(f"found no ads in this format: {reason}")
    return tally.report(rules.currency, files_without_ads)


def _draft_of(record: Any, source: Format, notes: Notes) -> Draft:
    if isinstance(record, Fault):
        notes.add("ad", *record)
        return Draft(notes, None)
    try:
        draft = source.read(record, notes)
    except RecursionError:
        notes.add("ad", "is nested too deeply", None)
        return Draft(notes, None)
    if draft.spare_id:  # That stands in for an id which is too long.
        return draft
    return replace(draft, ad_id=notes.read("ad", partial(_within_limits, ID), draft.ad_id))


def _is_open_to(states: set[str], draft: Draft) -> bool:
    if not draft.residence or draft.residence.states & states:
        return True
    draft.notes.add("ad", "is remote for residents of another country", draft.residence.written)
    return False


def _row_of(
    draft: Draft, survey: Survey, rules: WageRules, places: Places | None
) -> dict[str, Any]:
    point, region = located(draft, places)
    opens, closes = survey.date_of(draft, "opens"), survey.date_of(draft, "closes")
    if opens and closes and closes < opens:
        draft.notes.add("closes", "is before the ad opens", closes)
        closes = None
    worked_out = {
        "latitude": point and point.latitude,
        "longitude": point and point.longitude,
        "region": region,
        "wage": _wage(draft, rules),
        "hours": rules.weekly_hours(draft.time),
        "full_time": draft.time.full_time,
        "opens": opens,
        "closes": closes,
    }
    row = {}
    for column in IMPORTED_COLUMNS:
        name = column.name
        value = worked_out[name] if name in worked_out else getattr(draft, name)
        row[name] = draft.notes.read(name, partial(_within_limits, column), value)
    return row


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
    pay, time = draft.pay, draft.time
    if pay is None:
        return None
    wage = draft.notes.read("wage", lambda _: rules.hourly(pay, time), pay.written)
    if wage and pay.needs_hours and rules.weekly_hours(time) is None:
        reason = f"comes with no hours, so {rules.full_time_hours:g} a week are used"
        draft.notes.add("wage", reason, pay.written)
    return wage
