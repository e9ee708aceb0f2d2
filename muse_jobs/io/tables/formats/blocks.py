"""What every format gives, and how the formats that come row by row are put into columns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import polars as pl

from muse_jobs.schema.columns import Column

ROW = "row in the file"
_MOST_CHARACTERS = 16_000_000

Row = tuple[int, Sequence[str]]
"""Its number, and a cell for each wanted column."""


class Fault(NamedTuple):
    """A row that could not be split into cells."""

    row: int
    rule: str
    text: str


@dataclass(frozen=True)
class Block:
    cells: pl.DataFrame
    """`ROW`, and the wanted columns under our names."""
    faults: Sequence[Fault] = ()


class Format(ABC):
    headers: Sequence[str]
    from_spreadsheet = False
    """Whether it may hold a spreadsheet's totals, errors and rounded ids."""
    has_numbers = False
    """Whether true numbers, which we write with a point, stand among text in a column."""
    usual_point = False
    """Whether 1.234 has a decimal point unless its column shows otherwise."""

    @abstractmethod
    def blocks(self, columns: Mapping[int, Column], size: int) -> Iterator[Block]:
        """At most `size` rows at a time, from the start. `columns` is by place in `headers`."""


def in_blocks(
    rows: Iterable[Row | Fault], columns: Collection[Column], size: int
) -> Iterator[Block]:
    kept, faults, characters = list[Row](), list[Fault](), 0
    for row in rows:
        if isinstance(row, Fault):
            faults.append(row)
            characters += len(row.text)
        else:
            kept.append(row)
            characters += sum(map(len, row[1]))
        if len(kept) + len(faults) >= size or characters > _MOST_CHARACTERS:
            yield _block(kept, faults, columns)
            kept, faults, characters = [], [], 0
    if kept or faults:
        yield _block(kept, faults, columns)


def blank_rows(after: int, before: int, width: int) -> Iterator[Row]:
    """The blank rows between two filled ones. Blank rows at the end of a file are left out."""
    return ((number, [""] * width) for number in range(after + 1, before))


def _block(rows: Sequence[Row], faults: Sequence[Fault], columns: Collection[Column]) -> Block:
    numbers = pl.Series(ROW, [number for number, _ in rows], pl.UInt32)
    # Row by row into one list, since going down a column of rows misses the cache at every cell.
    flat = [*chain.from_iterable(cells for _, cells in rows)]
    cells = (
        pl.Series(column.name, flat[place :: len(columns)], pl.String)
        for place, column in enumerate(columns)
    )
    return Block(pl.DataFrame([numbers, *cells]), faults)
