"""An ad as its source gives it, before its wage and place are worked out."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.places.addresses import Address
from muse_jobs.schema.columns import ADS
from muse_training.datasets.importers.values import Day
from muse_training.datasets.importers.wages import Pay
from muse_training.datasets.importers.working_time import WorkingTime, weekly_hours

IMPORTED_COLUMNS = tuple(column for column in ADS.columns if column.name != "place")
"""An import gives coordinates, and reports each place that it cannot find."""
_EXAMPLE_CHARACTERS = 120

ValueT = TypeVar("ValueT")


@dataclass(frozen=True, eq=False)
class Notes:
    """Where one record came from, and its problems. A record counts as a row of its file."""

    path: Path
    row: int
    problems: dict[tuple[str, str], str] = field(default_factory=dict)
    """By field and rule, the first value that broke it."""

    def add(self, field: str, rule: str, found: Any) -> None:
        text = json.dumps(found, ensure_ascii=False, default=_plain)[:_EXAMPLE_CHARACTERS]
        self.problems.setdefault((field, rule), text.encode(errors="replace").decode())

    def read(self, field: str, parse: Callable[[Any], ValueT], value: Any) -> ValueT | None:
        """The parsed value. If it cannot be parsed, the problem is noted and the result is None."""
        try:
            return parse(value)
        except UnreadableError as error:
            self.add(field, str(error), value)
            return None


class Residence(NamedTuple):
    """Where a remote job's applicants must live."""

    states: set[str]
    written: str


@dataclass(frozen=True, slots=True)
class Draft:
    """Fields that are named after a column of the ads table go into it, once dates are settled."""

    notes: Notes
    ad_id: str | None
    spare_id: str | None = None
    """Tells apart different ads to which the source gives one id."""
    site: str | None = None
    updated: str = ""
    """Text that sorts in order of time."""
    pay: Pay | None = None
    time: WorkingTime = field(default_factory=WorkingTime)
    addresses: Sequence[Address] = ()
    residence: Residence | None = None
    title: str | None = None
    occupation: str | None = None
    skills: list[str] | None = None
    text: str | None = None
    education: float | None = None
    qualification: str | None = None
    experience_months: float | None = None
    languages: list[str] | None = None
    licences: list[str] | None = None
    tags: list[str] | None = None
    contract: str | None = None
    employer: str | None = None
    remote: bool | None = None
    executive: bool | None = None
    opens: Day | None = None
    closes: Day | None = None


def time_of(
    written: Any, words_in: Callable[[Any], str], kinds: set[bool], notes: Notes
) -> WorkingTime:
    """From an ad's hours as `written`, and the result of `kinds_in`."""
    full_time = next(iter(kinds)) if len(kinds) == 1 else None
    try:
        hours = weekly_hours(words_in(written), full_time)
    except UnreadableError as error:
        notes.add("hours", str(error), written)
        return WorkingTime(None, full_time, has_unread_hours=True)
    if hours is None and full_time is False:
        notes.add("hours", "is part time, with no hours", written)
    return WorkingTime(hours, full_time)


def _plain(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)
