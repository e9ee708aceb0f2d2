"""What a check finds, as `--json` prints it and in words."""

from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import BaseModel

from muse_jobs.io.tables.problems import Example, Problem

_MOST_IGNORED = 50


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


def lines_of(results: Results) -> Iterator[str]:
    """What must be mended comes last, where a terminal shows it."""
    for table in results.tables.values():
        yield from _table(table)
    yield from _supports("Facets", results.facets)
    yield from _supports("Pair features", results.pair_features)
    counts = []
    for level, findings in (("warning", results.warnings), ("error", results.errors)):
        for finding in findings:
            yield from _finding(level, finding)
        counts.append(_counted(len(findings), level))
    yield ", ".join(reversed(counts))


def _table(table: TableSummary) -> Iterator[str]:
    yield f"{table.file}: {_counted(table.rows, 'row')}"
    for name, filled in table.filled.items():
        yield f"  {name:<18} {_percent(filled):>7} filled"
    likely_first = sorted(table.ignored.items(), key=lambda each: each[1] is None)
    for header, likely in likely_first[:_MOST_IGNORED]:
        yield f"  ignored: {header[:60]!r}" + (f"; did you mean {likely}?" if likely else "")
    if len(table.ignored) > _MOST_IGNORED:
        yield f"  ignored: {len(table.ignored) - _MOST_IGNORED:,} more"
    yield ""


def _supports(heading: str, supports: Mapping[str, Support]) -> Iterator[str]:
    yield f"{heading:<20} {'seekers':>7} {'ads':>7}"
    for name, each in supports.items():
        shares = f"{_percent(each.seekers):>7} {_percent(each.ads):>7}"
        yield f"  {name:<18} {shares}" + ("" if each.supported else f"  no: needs {each.needs}")
    yield ""


def _finding(level: str, finding: Finding) -> Iterator[str]:
    yield f"{level}: {finding.file}: {finding.message}"
    for cell in finding.examples:
        yield f"  row {cell.row}" + ("" if cell.value is None else f": {cell.value!r}")
    if finding.examples and finding.count > len(finding.examples):
        yield f"  and {finding.count - len(finding.examples):,} more"


def _percent(share: float) -> str:
    """A share is never rounded to 0% or to 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
