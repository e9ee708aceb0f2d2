"""What is wrong with a table, and where. A reader stops at the first; `muse check` lists all."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import polars as pl

from muse_jobs.errors import InvalidInputError

MOST_EXAMPLES = 5
_SHOWN = 60


class Example(NamedTuple):
    row: int
    """From 1, below any header."""
    value: str | None = None

    @classmethod
    def of(cls, row: int, value: object) -> "Example":
        return cls(row, None if value is None else str(value)[:_SHOWN])


@dataclass(frozen=True)
class Problem:
    """One rule, broken `count` times. With no examples, it is about the whole file or column."""

    path: Path
    rule: str
    column: str | None = None
    examples: tuple[Example, ...] = ()
    count: int = 1

    @property
    def statement(self) -> str:
        return f"{self.column} {self.rule}" if self.column else self.rule

    def __str__(self) -> str:
        if not self.examples:
            return f"{self.path}: {self.statement}"
        row, value = self.examples[0]
        fault, semicolon, remedy = self.statement.partition(";")
        found = "" if value is None else f", found {value!r}"
        # A reader stops at the first chunk with a fault, so later ones are not counted.
        others = f" (at least {self.count - 1:,} more like it)" if self.count > 1 else ""
        return f"{self.path}, row {row}: {fault}{found}{others}{semicolon}{remedy}"


Report = Callable[[Problem], None]


def fail(problem: Problem) -> NoReturn:
    raise InvalidInputError(str(problem))


class UnreadableError(Exception):
    """Nothing more can be read from this file."""

    def __init__(self, rule: str, row: int | None = None) -> None:
        super().__init__(rule)
        self.row = row

    def problem(self, path: Path) -> Problem:
        return Problem(path, str(self), examples=(Example(self.row),) if self.row else ())


@dataclass(frozen=True)
class Source:
    """Where some rows came from, and where their problems go."""

    path: Path
    rows: pl.Series
    report: Report = fail

    def refuse(self, wrong: pl.Series, values: pl.Series, rule: str) -> None:
        """Reports the rows where `wrong` holds. `rule` may end with a semicolon and a remedy."""
        places = wrong.arg_true()
        if places.is_empty():
            return
        first = places.head(MOST_EXAMPLES)
        examples = map(Example.of, self.rows.gather(first), _starts(values.gather(first)))
        self.report(Problem(self.path, rule, values.name, tuple(examples), len(places)))


def _starts(values: pl.Series) -> list[object]:
    if values.dtype == pl.String:
        values = values.str.head(_SHOWN)
    elif values.dtype == pl.List(pl.String):
        values = values.list.head(_SHOWN).list.eval(pl.element().str.head(_SHOWN))
    return values.to_list()
