"""A large table in chunks, since its rows take ten times the memory as Python values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.schema.table import Table

ROWS_PER_CHUNK = 25_000


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table. They are copied out of it only while they are used."""

    whole: pl.DataFrame
    rows: pl.Series | slice = field(default_factory=lambda: slice(None))
    coded: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The columns that the occupation coder filled in or added."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent only its own rows."""
        return Chunk, (self.whole[self.rows], slice(None), self.coded)

    def table(self, *names: str) -> Table:
        """Those of `names` that it has, or every column."""
        first, *_ = every = self.whole.columns
        own = [name for name in every if name in (names or every) and name not in self.coded]
        given = Table.from_frame(self.whole.select(own or first)[self.rows])
        return Table(given.size, {**given.columns, **self.coded})


def chunks_of(frame: pl.DataFrame, rows: pl.Series, coder: OccupationCoder) -> list[Chunk]:
    """At least one. The coder runs here, in the one process that has its encoder and caches."""
    starts = range(0, max(len(rows), 1), ROWS_PER_CHUNK)
    chunks = [Chunk(frame, rows.slice(start, ROWS_PER_CHUNK)) for start in starts]
    return chunks if coder == OccupationCoder() else [_coded(each, coder) for each in chunks]


def _coded(chunk: Chunk, coder: OccupationCoder) -> Chunk:
    given = chunk.table("title", "text", "occupation", "skills")
    coded = coder(given).columns.items()
    return replace(
        chunk, coded={name: own for name, own in coded if own is not given.columns.get(name)}
    )
