"""Parsing ambiguous cells, such as 1.234 and 01/02/2024.

The settings decide, or else the rest of the column does; otherwise the cell is refused. The column
is read over the whole file, so that every chunk is parsed in the same way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from muse_jobs.io.tables.formats.blocks import Format
from muse_jobs.io.tables.headers import Wanted
from muse_jobs.io.tables.parsing.dates import date_readings
from muse_jobs.io.tables.parsing.numbers import number_readings
from muse_jobs.io.tables.problems import Source
from muse_jobs.io.tables.settings import remedy
from muse_jobs.schema.columns import Column, Kind

_UNCLEAR = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1.234 is one and a bit, or a thousand times that."""
_MARKS = (".", ",")
_ORDERS = ("day-first", "month-first")


@dataclass(frozen=True)
class Notation:
    wanted: Wanted
    format: Format
    whole_file: Callable[[], Iterable[tuple[Column, pl.Series]]]
    """Every number and date that is written as text. Read once, and only if a cell is unclear."""

    def numbers(self, text: pl.Series, column: Column, source: Source) -> pl.Series:
        plain = text.cast(pl.Float64, strict=False)
        if plain.count() == text.count() and not text.str.contains(_UNCLEAR).any():
            return plain
        point, comma = number_readings(text)
        point = point.fill_null(plain)  # NaN and infinity, which the range refuses.
        unclear = point != comma
        if not unclear.any():
            return point.fill_null(comma)
        has_point = text.str.contains(".", literal=True)
        if column.never_thousands:
            return point.zip_with(has_point, comma).fill_null(point).fill_null(comma)
        setting = self.wanted.settings.decimal
        marks = {setting} if setting else self._shown[column.name]
        is_shown, usual = bool(marks), self.wanted.usual_decimal
        # In a comma-separated file a point is probably decimal, whatever the training file used.
        if usual and not marks and not (self.format.usual_point and usual == ","):
            marks = {usual}
        if marks == {","}:
            return comma.fill_null(point)
        if marks != {"."}:
            if self.format.usual_point and not is_shown and not usual:
                unclear &= ~has_point
            advice = remedy(self.wanted.schema, 'decimal = "." or ","')
            source.refuse(unclear, text, f"could hold decimals or thousands; {advice}")
        return point.fill_null(comma)

    def dates(self, text: pl.Series, column: Column, source: Source) -> pl.Series:
        setting = self.wanted.settings.dates
        day_first, month_first = date_readings(text, short_years=setting is not None)
        unclear = day_first != month_first
        orders = {setting} if setting else self._shown[column.name] if unclear.any() else set()
        if len(orders) != 1:
            advice = remedy(self.wanted.schema, 'dates = "day-first" or "month-first"')
            source.refuse(unclear, text, f"could have the day or the month first; {advice}")
        chosen, other = day_first, month_first
        if orders == {"month-first"}:
            chosen, other = other, chosen
        if setting:
            contrary = chosen.is_null() & other.is_not_null()
            source.refuse(contrary, text, f"is not {setting}, as the settings say")
        return chosen.fill_null(other)

    @cached_property
    def _shown(self) -> dict[str, set[str]]:
        """For each column, the notations that some cell shows, because it parses in no other."""
        shown = defaultdict[str, set[str]](set)
        for column, text in self.whole_file():
            if column.kind is Kind.DATE:
                ways, (one, other) = _ORDERS, date_readings(text)
            elif not self.format.has_numbers:
                ways, (one, other) = _MARKS, number_readings(text)
            else:
                continue
            for way, own, alternative in zip(ways, (one, other), (other, one), strict=True):
                if (own.is_not_null() & alternative.is_null()).any():
                    shown[column.name].add(way)
        return shown
