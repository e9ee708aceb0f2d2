"""What a check finds. `--json` prints these as they are."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from muse_jobs.io.tables.problems import MOST_EXAMPLES, Problem


class Cell(BaseModel, frozen=True):
    row: int
    value: str | None


class Finding(BaseModel, frozen=True):
    file: str
    column: str | None
    message: str
    count: int
    examples: list[Cell]
    """The first few; none if it is about a whole file or column."""

    @classmethod
    def merged(cls, problems: Iterable[Problem]) -> list[Self]:
        """One for each rule and column, however many chunks the file was read in."""
        alike: dict[tuple[str, str | None, str], list[Problem]] = {}
        for problem in problems:
            key = str(problem.path), problem.column, problem.statement
            alike.setdefault(key, []).append(problem)
        return [
            cls(
                file=file,
                column=column,
                message=message,
                count=sum(each.count for each in group if each.examples) or 1,
                examples=[
                    Cell(row=row, value=value) for each in group for row, value in each.examples
                ][:MOST_EXAMPLES],
            )
            for (file, column, message), group in alike.items()
        ]


class TableSummary(BaseModel, frozen=True):
    file: str
    rows: int
    filled: dict[str, float]
    """By column: the share of rows with a value."""
    ignored: dict[str, str | None]
    """By header: the column that it may mean."""


class Support(BaseModel, frozen=True):
    supported: bool
    seekers: float
    ads: float
    """The share of each side that says what is needed."""
    needs: str


class Results(BaseModel, frozen=True):
    errors: list[Finding]
    warnings: list[Finding]
    tables: dict[str, TableSummary]
    facets: dict[str, Support]
    pair_features: dict[str, Support]
