"""A large table in chunks, since its rows take ten times the memory as Python values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.schema.table import Table

ROWS_PER_CHUNK = 25_000
MapOver = Callable[..., Iterator[Any]]
"""`map`, or the like on Ray."""
_READ_BY_THE_CODER = "^(title|text|occupation|skills)$"


@dataclass(frozen=True)
class Chunk:
    frame: pl.DataFrame
    coded: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The columns that the occupation coder filled in or added."""

    def __len__(self) -> int:
        return len(self.frame)

    def table(self, *names: str) -> Table:
        """Those of `names` that it has, or every column."""
        own = [name for name in self.frame.columns if name in names or not names]
        given = Table.from_frame(self.frame.select(own).drop(self.coded, strict=False))
        return Table(len(self), {**given.columns, **self.coded})


def chunks_of(frame: pl.DataFrame, coder: OccupationCoder) -> list[Chunk]:
    """At least one. The coder runs here, in the one process that has its encoder and caches."""
    starts = range(0, max(len(frame), 1), ROWS_PER_CHUNK)
    return [_coded(frame.slice(start, ROWS_PER_CHUNK), coder) for start in starts]


def _coded(frame: pl.DataFrame, coder: OccupationCoder) -> Chunk:
    if coder == OccupationCoder():
        return Chunk(frame)
    given = Table.from_frame(frame.select(_READ_BY_THE_CODER)).columns
    coded = coder(Table(len(frame), given)).columns
    return Chunk(frame, {name: own for name, own in coded.items() if own is not given.get(name)})
