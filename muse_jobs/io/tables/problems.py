"""What is wrong with a table, and where. A reader stops at the first; `muse check` lists all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import NoReturn

import polars as pl

from muse_jobs.errors import InvalidInputError

_MOST_EXAMPLES = 5
_SHOWN = 60


@dataclass(frozen=True)
class Example:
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
        row, value = astuple(self.examples[0])
        fault, semicolon, remedy = self.statement.partition(";")
        found = "" if value is None else f", found {value!r}"
        # A reader stops at the first chunk with a fault, so later ones are not counted.
        others = f" (at least {self.count - 1:,} more like it)" if self.count > 1 else ""
        return f"{self.path}, row {row}: {fault}{found}{others}{semicolon}{remedy}"


Report = Callable[[Problem], None]


def fail(problem: Problem) -> NoReturn:
    raise InvalidInputError(str(problem))


def by_rule(problems: Iterable[Problem], *, across_files: bool = False) -> list[list[Problem]]:
    """Groups the problems that break the same rule in the same column, in order of appearance."""
    groups: dict[tuple[Path | None, str | None, str], list[Problem]] = {}
    for each in problems:
        key = None if across_files else each.path, each.column, each.rule
        groups.setdefault(key, []).append(each)
    return list(groups.values())


def merged(problems: Iterable[Problem]) -> Iterator[Problem]:
    """One problem for each file, column and rule, with the total count and the first examples."""
    for group in by_rule(problems):
        examples = tuple(example for each in group for example in each.examples)
        count = sum(each.count for each in group if each.examples) or 1
        yield replace(group[0], examples=examples[:_MOST_EXAMPLES], count=count)


class UnreadableError(Exception):
    """A file or a value cannot be read. The message is the rule that it breaks."""

    def __init__(self, rule: str, row: int | None = None) -> None:
        super().__init__(rule)
        self.row = row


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
        first = places.head(_MOST_EXAMPLES)
        examples = map(Example.of, self.rows.gather(first), _starts(values.gather(first)))
        self.report(Problem(self.path, rule, values.name, tuple(examples), len(places)))


def _starts(values: pl.Series) -> list[object]:
    if values.dtype == pl.String:
        values = values.str.head(_SHOWN)
    elif values.dtype == pl.List(pl.String):
        values = values.list.head(_SHOWN).list.eval(pl.element().str.head(_SHOWN))
    return values.to_list()
