"""How much of each field was read, and why the rest was not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Self

import polars as pl
from pydantic import BaseModel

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

    @classmethod
    def of(
        cls,
        ads: pl.DataFrame,
        kept: Sequence[Draft],
        found: Sequence[Draft],
        currency: str | None,
        files_without_ads: list[str],
    ) -> Self:
        """`kept` are the drafts of the rows of `ads`, and `found` those of every record."""
        troubles = [{each.field for each in draft.notes.problems} for draft in kept]
        columns = ads.drop("ad_id", "longitude").rename({"latitude": "place"})
        fields = {column.name: _count(column, troubles) for column in columns}
        problems = _problems(kept, found)
        return cls(
            records=len(found),
            ads=len(ads),
            currency=currency,
            fields=fields,
            problems=problems,
            files_without_ads=files_without_ads,
        )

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


def _count(column: pl.Series, troubles: Sequence[set[str]]) -> FieldCount:
    troubled = pl.Series([column.name in each for each in troubles])
    unread = int((column.is_null() & troubled).sum())
    return FieldCount(read=column.count(), unread=unread, absent=column.null_count() - unread)


def _problems(kept: Sequence[Draft], found: Sequence[Draft]) -> list[ProblemCount]:
    """Of a record that is not in the table, only why it is not."""
    ids = {draft.notes: draft.ad_id for draft in kept}
    counts = Counter[tuple[str, str]]()
    examples = defaultdict[tuple[str, str], dict[str, Example]](dict)
    for draft in found:
        ad_id = ids.get(draft.notes)
        problems = {(field, reason): text for field, reason, text in draft.notes.problems}
        for kind, text in problems.items():
            if ad_id or kind[0] == "ad":
                counts[kind] += 1
                if len(examples[kind]) < _EXAMPLES:
                    example = Example(source=draft.notes.source, ad_id=ad_id, found=text)
                    examples[kind].setdefault(text, example)
    return [
        ProblemCount(
            field=field, reason=reason, ads=ads, examples=[*examples[field, reason].values()]
        )
        for (field, reason), ads in sorted(counts.most_common(), key=lambda each: each[0][0])
    ]
