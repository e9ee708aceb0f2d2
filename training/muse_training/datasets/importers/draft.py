"""An ad as its source gives it, before its wage and place are worked out."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from muse_jobs.io.tables.problems import Example, Problem, UnreadableError
from muse_training.datasets.importers.places import Address
from muse_training.datasets.importers.wages import Pay, WorkingTime

_EXAMPLE_CHARACTERS = 120

ValueT = TypeVar("ValueT")


@dataclass(frozen=True, eq=False)
class Notes:
    """Where one record came from, and its problems. A record counts as a row of its file."""

    path: Path
    row: int
    problems: list[Problem] = field(default_factory=list)

    def add(self, field: str, rule: str, found: Any) -> None:
        text = json.dumps(found, ensure_ascii=False, default=_plain)[:_EXAMPLE_CHARACTERS]
        example = Example(self.row, text.encode(errors="replace").decode())
        self.problems.append(Problem(self.path, rule, field, (example,)))

    def read(self, field: str, parse: Callable[[Any], ValueT], value: Any) -> ValueT | None:
        """The parsed value. If it cannot be parsed, the problem is noted and the result is None."""
        try:
            return parse(value)
        except UnreadableError as error:
            self.add(field, str(error), value)
            return None


@dataclass(frozen=True, slots=True)
class Draft:
    """Fields that are named after a column of the ads table go into it as they are."""

    notes: Notes
    ad_id: str | None
    spare_id: str | None = None
    """Tells apart different ads to which the source gives one id."""
    updated: str = ""
    """Text that sorts in order of time."""
    pay: Pay | None = None
    time: WorkingTime | None = None
    addresses: Sequence[Address] = ()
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
    opens: date | None = None
    closes: date | None = None


def _plain(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)
