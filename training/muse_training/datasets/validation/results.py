"""What a check finds. `--json` prints these as they are."""

from typing import Self

from pydantic import BaseModel

from muse_jobs.io.tables.problems import Example, Problem


class Finding(BaseModel, frozen=True):
    file: str
    column: str | None
    message: str
    count: int
    examples: list[Example]
    """The first few rows. There are none if the finding is about a whole file or column."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(
            file=str(problem.path),
            column=problem.column,
            message=problem.statement,
            count=problem.count,
            examples=list(problem.examples),
        )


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
    """The share of each side's rows that have the needed columns."""
    needs: str


class Results(BaseModel, frozen=True):
    errors: list[Finding]
    warnings: list[Finding]
    tables: dict[str, TableSummary]
    facets: dict[str, Support]
    pair_features: dict[str, Support]
