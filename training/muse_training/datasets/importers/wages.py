"""Pay by the hour, day, week, month or year, as an hourly wage."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from muse_jobs.io.tables.parsing.numbers import readings_of_number
from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.working_time import WorkingTime

AMOUNT = r"\d{1,3}(?:[\s,.']\d{3}){1,3}(?:[.,]\d\d?)?(?!\d)|\d{1,12}(?:[.,]\d{1,9})?"

DOLLARS = {"USD", "CAD", "AUD", "NZD"}
_LIKE_THE_EURO = {"EUR", "GBP", "CHF", "$", *DOLLARS}
_PLAUSIBLE_IN_EUROS = 3.0, 120.0
"""From a young apprentice's wage, to just below a year's minimum wage mistaken for a month's."""
_FROM_THE_MEDIAN = 6
_WIDEST_RANGE = 4
_MOST_PAYMENTS = 16


class Period(Enum):
    HOUR = auto()
    DAY = auto()
    WEEK = auto()
    MONTH = auto()
    YEAR = auto()


_WEEKS = {Period.WEEK: 1, Period.MONTH: 52 / 12, Period.YEAR: 52}


class Pay(NamedTuple):
    low: float
    high: float
    period: Period
    currency: str | None
    written: object
    """As in the source, for the report."""

    @property
    def needs_hours(self) -> bool:
        return self.period in _WEEKS


def amount_of(text: str) -> float:
    """Parses a match of `AMOUNT`. Three digits after a comma or a point are thousands."""
    if not (readings := readings_of_number(text)):
        raise UnreadableError("is not an amount or a range")
    return readings[-1]


def with_extra_months(monthly: float, payments: float) -> float:
    """A year's pay includes a 13th month, so a month's must too. Other counts are ignored."""
    return monthly * payments / 12 if 12 < payments <= _MOST_PAYMENTS else monthly


@dataclass(frozen=True)
class WageRules:
    full_time_hours: float
    currency: str | None = None
    plausible: tuple[float, float] | None = None
    """The lowest and the highest hourly wage to believe."""
    currency_is_given: bool = False
    """If the user gave the currency, pay that names none is assumed to be in it."""

    @classmethod
    def fitted(
        cls,
        pays: Mapping[tuple[str | None, Period, float], int],
        full_time_hours: float,
        currency: str | None,
        plausible: tuple[float, float] | None,
    ) -> Self:
        """Whatever the user did not give is inferred from the ads' `Survey`."""
        currencies = Counter[str]()
        for (own, _, _), count in pays.items():
            currencies.update({own: count} if own else {})
        chosen = currency or max(sorted(currencies), key=currencies.__getitem__, default=None)
        if plausible is None and chosen in _LIKE_THE_EURO:
            plausible = _PLAUSIBLE_IN_EUROS
        lows = [
            (low / _hours_in(period, full_time_hours, full_time_hours), count)
            for (own, period, low), count in pays.items()
            if (own or currency) == chosen
        ]
        if plausible is None and chosen and lows:
            wages, counts = np.array(lows).T
            median = float(np.quantile(wages, 0.5, weights=counts, method="inverted_cdf"))
            plausible = median / _FROM_THE_MEDIAN, median * _FROM_THE_MEDIAN
        return cls(full_time_hours, chosen, plausible, currency is not None)

    def weekly_hours(self, time: WorkingTime) -> float | None:
        is_usual = time.full_time and not time.has_unread_hours
        return time.hours or (self.full_time_hours if is_usual else None)

    def hourly(self, pay: Pay, time: WorkingTime) -> float:
        """The hourly wage at the middle of the range."""
        if pay.currency is None and not self.currency_is_given:
            raise UnreadableError("names no currency; give --currency")
        is_our_dollar = pay.currency == "$" and self.currency in DOLLARS and self.currency_is_given
        if pay.currency not in (None, self.currency) and not is_our_dollar:
            raise UnreadableError(f"is not in {self.currency}")
        if pay.needs_hours and time.hours is None and time.full_time is False:
            raise UnreadableError("is for part time, with no hours")
        if pay.needs_hours and time.has_unread_hours:
            raise UnreadableError("is for hours that cannot be read")
        hours = _hours_in(pay.period, time.hours or self.full_time_hours, self.full_time_hours)
        low, high = pay.low / hours, pay.high / hours
        assert self.plausible is not None
        least, most = self.plausible
        if not (least <= low <= most and least <= high <= most):
            raise UnreadableError(f"is implausible: not {least:,.0f} to {most:,.0f} an hour")
        if not low <= high <= _WIDEST_RANGE * low:
            raise UnreadableError(f"is a range that runs backwards, or over {_WIDEST_RANGE}-fold")
        return round((low + high) / 2, 2)


def _hours_in(period: Period, weekly: float, full_time: float) -> float:
    if period is Period.DAY:
        return full_time / 5
    return 1 if period is Period.HOUR else weekly * _WEEKS[period]
