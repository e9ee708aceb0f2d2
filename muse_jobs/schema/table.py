"""Checked rows as plain columns: the one input of feature code, from a file or from requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Table:
    """Columns of Python values, which cost a lone request far less than a data frame does.

    `None` means unknown, and so does an absent column. Dates are day numbers.
    """

    size: int
    columns: Mapping[str, Sequence[Any]]

    @classmethod
    def from_frame(cls, frame: "pl.DataFrame") -> Self:
        return cls(len(frame), {column.name: column.to_physical().to_list() for column in frame})

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        names = {name for row in rows for name in row}
        return cls(len(rows), {name: [row.get(name) for row in rows] for name in names})

    def texts(self, name: str) -> Sequence[str | None]:
        return self.columns.get(name) or [None] * self.size

    def lists(self, name: str) -> list[Sequence[str]]:
        """A list column, or a text column as lists of one."""
        values = self.texts(name)
        return [(value,) if isinstance(value, str) else value or () for value in values]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Numbers, flags or dates, with NaN for unknown."""
        return np.array(self.texts(name), dtype=np.float64)

    def take(self, rows: Sequence[int]) -> "Table":
        columns = {name: [values[row] for row in rows] for name, values in self.columns.items()}
        return Table(len(rows), columns)
