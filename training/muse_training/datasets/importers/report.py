"""What `muse import` prints: how much of each field was read, and why the rest was not."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from muse_jobs.io.tables.problems import Problem, by_rule
from muse_training.datasets.importers.draft import Draft

_EXAMPLES = 3


class Example(BaseModel, frozen=True):
    source: str
    ad_id: str | None
    found: str


class ProblemCount(BaseModel, frozen=True):
    field: str
    reason: str
    ads: int
    examples: list[Example]


class FieldCount(BaseModel, frozen=True):
    read: int
    unread: int
    """The source said something that could not be used."""
    absent: int


class Report(BaseModel, frozen=True):
    records: int
    ads: int
    currency: str | None
    fields: dict[str, FieldCount]
    problems: list[ProblemCount]
    files_without_ads: list[str]

    def lines(self) -> Iterator[str]:
        yield f"{'':<18}{'read':>10}{'':7}{'unread':>10}{'absent':>10}"
        for name, count in self.fields.items():
            share = count.read / self.ads
            yield f"{name:<18}{count.read:>10,}{share:>7.1%}{count.unread:>10,}{count.absent:>10,}"
        for problem in self.problems:
            yield f"\n{problem.field} {problem.reason}: {problem.ads:,}"
            yield from (f"  {example.source}: {example.found}" for example in problem.examples)
        if self.files_without_ads:
            yield f"\nfile holds no ad: {len(self.files_without_ads):,}"
            yield from (f"  {name}" for name in self.files_without_ads[:_EXAMPLES])


def field_counts(ads: pl.DataFrame, drafts: Sequence[Draft]) -> dict[str, FieldCount]:
    """`drafts` has one draft for each row of `ads`."""
    faulty = [{each.column for each in draft.notes.problems} for draft in drafts]
    counts = {}
    for column in ads.drop("ad_id", "longitude").rename({"latitude": "place"}):
        unread = int((column.is_null() & pl.Series(column.name in each for each in faulty)).sum())
        absent = column.null_count() - unread
        counts[column.name] = FieldCount(read=column.count(), unread=unread, absent=absent)
    return counts


def problem_counts(kept: Sequence[Draft], found: Sequence[Draft]) -> list[ProblemCount]:
    """A rule counts once for each ad. A record that was left out shows only the reason for that."""
    in_table = {draft.notes for draft in kept}
    problems = (
        problem
        for draft in found
        for problem in {each.statement: each for each in draft.notes.problems}.values()
        if draft.notes in in_table or problem.column == "ad"
    )
    ids = {(draft.notes.path, draft.notes.row): draft.ad_id for draft in kept}
    counts = (_count(group, ids) for group in by_rule(problems, across_files=True))
    return sorted(counts, key=lambda each: (each.field, -each.ads))


def _count(group: Sequence[Problem], ids: Mapping[tuple[Path, int], str | None]) -> ProblemCount:
    """The examples are the first few values that differ."""
    examples: dict[str, Example] = {}
    for problem in group:
        path, row, found = problem.path, problem.examples[0].row, problem.examples[0].value or ""
        if len(examples) < _EXAMPLES and found not in examples:
            ad_id = ids.get((path, row))
            examples[found] = Example(source=f"{path}, ad {row}", ad_id=ad_id, found=found)
    field, reason = group[0].column or "", group[0].rule
    return ProblemCount(field=field, reason=reason, ads=len(group), examples=[*examples.values()])
