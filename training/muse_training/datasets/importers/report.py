"""What `muse import` prints: how much of each field was read, and why the rest was not."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from muse_training.datasets.importers.draft import IMPORTED_COLUMNS, Notes

_FIELDS = {
    column.name: "place" if column.name == "latitude" else column.name
    for column in IMPORTED_COLUMNS
    if column.name not in ("ad_id", "longitude")
}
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


class Tally:
    def __init__(self) -> None:
        self.records = self.ads = 0
        self._read, self._unread = Counter[str](), Counter[str]()
        self._problems = Counter[tuple[str, str]]()
        self._examples = defaultdict[tuple[str, str], dict[str, Example]](dict)

    def add(self, notes: Notes, ad: Mapping[str, Any] | None) -> None:
        """A record that was left out has no `ad`, and shows only the reason for that."""
        self.records += 1
        if ad:
            self.ads += 1
            read = {field for name, field in _FIELDS.items() if ad[name] is not None}
            self._read.update(read)
            self._unread.update({field for field, _ in notes.problems} - read)
        for (field, rule), found in notes.problems.items():
            if ad or field == "ad":
                self._problems[field, rule] += 1
                if len(examples := self._examples[field, rule]) < _EXAMPLES:
                    source, ad_id = f"{notes.path}, ad {notes.row}", ad["ad_id"] if ad else None
                    examples.setdefault(found, Example(source=source, ad_id=ad_id, found=found))

    def first_problem(self) -> str | None:
        for (_, rule), examples in self._examples.items():
            return f"{next(iter(examples.values())).source} {rule}"
        return None

    def report(self, currency: str | None, files_without_ads: list[str]) -> Report:
        counts = ((field, self._read[field], self._unread[field]) for field in _FIELDS.values())
        problems = (
            ProblemCount(
                field=key[0], reason=key[1], ads=ads, examples=[*self._examples[key].values()]
            )
            for key, ads in self._problems.items()
        )
        return Report(
            records=self.records,
            ads=self.ads,
            currency=currency,
            fields={
                field: FieldCount(read=read, unread=unread, absent=self.ads - read - unread)
                for field, read, unread in counts
            },
            problems=sorted(problems, key=lambda each: (each.field, -each.ads)),
            files_without_ads=files_without_ads,
        )
