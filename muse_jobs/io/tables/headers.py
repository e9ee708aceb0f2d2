"""Which row is the header, and which column each of its cells names."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from muse_jobs.io.tables.settings import TableSettings, remedy
from muse_jobs.schema.columns import Column, Schema
from muse_jobs.schema.marks import MARKS_RULE, has_long_run

HEADER_WITHIN = 50
"""Lines of a file; titles and notes may come before it."""
_COORDINATES = ("latitude", "longitude")
_LONGEST_NAME = 500
_SPACING = re.compile(r"[\s_.\-\ufeff]+")


def plain(header: str) -> str:
    """`Ad ID`, `adId` and `ad_id` are one name."""
    if len(header) > _LONGEST_NAME:  # Normalising is quadratic in a run of combining marks.
        return header
    return _SPACING.sub("", unicodedata.normalize("NFKC", header)).casefold()


@dataclass(frozen=True)
class Wanted:
    """A table to look for in a file."""

    schema: Schema
    settings: TableSettings
    usual_decimal: str | None = None
    """The decimal mark of a column that does not show its own. A setting holds regardless."""

    def columns_in(self, headers: Sequence[str]) -> dict[int, Column]:
        """The columns that the headers name, by their place in the row."""
        return {places[0]: column for column, places in self._places(headers).items()}

    def is_header(self, cells: Sequence[str]) -> bool:
        return self._needed <= {column.name for column in self._places(cells)}

    def likeness(self, cells: Sequence[str]) -> tuple[bool, int, int]:
        """How much a row looks like the header. Its width only picks a row to show in an error."""
        named = len(self._places(cells))
        return self.is_header(cells), named, 0 if named else sum(map(bool, cells))

    def faults_in(self, headers: Sequence[str]) -> Iterator[str]:
        if any(map(has_long_run, headers)):
            yield f"a header {MARKS_RULE}"
        places = self._places(headers)
        for column in (column for column in places if len(places[column]) > 1):
            yield f"two columns are named {column.name}"
        present = {column.name for column in places}
        needed = self._needed | self.settings.columns.keys()
        if present.intersection(_COORDINATES):
            needed |= set(_COORDINATES)
        found = ", ".join(map(repr, headers[:100]))[:200]
        for name in (column.name for column in self.schema.columns):
            if name in present or name not in needed:
                continue
            if name in self.settings.columns:
                mapped = self.settings.columns[name]
                yield f"missing column {mapped!r}, the settings' {name}; the columns are {found}"
            else:
                advice = remedy(self.schema, f'columns.{name} = "HEADER"')
                yield f"missing column {name}; the columns are {found}; to use one, {advice}"

    @cached_property
    def _needed(self) -> set[str]:
        return {each.name for each in self.schema.columns if each.required or each.needs_header}

    def _places(self, headers: Sequence[str]) -> dict[Column, list[int]]:
        """A header that the settings name wins over one that has the column's own name."""
        by_name: dict[str, list[int]] = {}
        for place, header in enumerate(headers):
            by_name.setdefault(plain(header), []).append(place)
        mapped = {
            name: by_name.pop(plain(header), None) for name, header in self.settings.columns.items()
        }
        return {
            column: places
            for column in self.schema.columns
            if (places := mapped.get(column.name) or by_name.get(plain(column.name)))
        }
