"""Dates in figures, or with the month's name in English, French, German, Dutch or Spanish."""

import re
from datetime import date

import polars as pl

_MONTH_NAMES = (
    "january jan janvier janv januar jänner jän januari enero ene",
    "february feb février févr fév fevrier fevr fev februar februari febrero",
    "march mar mars märz mär mrz maerz maart mrt marzo",
    "april apr avril avr abril abr",
    "may mai mei mayo",
    "june jun juin juni junio",
    "july jul juillet juil juli julio",
    "august aug août aout augustus agosto ago",
    "september sep sept septembre septiembre",
    "october oct octobre oktober okt octubre",
    "november nov novembre noviembre",
    "december dec décembre déc decembre dezember dez diciembre dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_TIME = r"(?:(?:t|,?\s+(?:(?:at|à|um|om|a las|-) )?)\d{1,2}(?:[:h]\d\d| ?[ap]m\b).*)?"
_WEEKDAY = r"(?:[^\W\d]+\.?,?\s+)??"
_DAY = r"(?P<day>\d{1,2})(?:\.|er|st|nd|rd|th)?"
_MONTH = r"(?P<month>[^\W\d]+)\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLEAR = [
    re.compile(pattern + _TIME)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d{1,2})\2(?P<day>\d{1,2})",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_WEEKDAY}{_DAY}(?: de | of |[\s/-]*){_MONTH}(?: del? |,?[\s/-]*){_YEAR}",
        rf"{_WEEKDAY}{_MONTH}\s+{_DAY},?\s+(?:\d\d:\d\d:\d\d (?:[a-z]+ )?)?{_YEAR}",
    )
]
_EITHER_WAY = re.compile(rf"(?P<one>\d\d?)([-/.])(?P<other>\d\d?)\2{_YEAR}{_TIME}")


def _iso_dates(text: pl.Series) -> pl.Series:
    day = text.str.extract(r"^(\d{4}-\d{2}-\d{2})(?:[T ]\d.*)?$")
    day = day.set(day.str.starts_with("0000").fill_null(False), None)  # Only Polars has a year 0.
    return day.str.to_date("%Y-%m-%d", strict=False)


def date_readings(text: pl.Series, *, short_years: bool = False) -> tuple[pl.Series, pl.Series]:
    """Parses with the day first, and with the month first. Each is null where it is impossible.

    In 01/02/03 the year might come first as well, so that is read only on request.
    """
    iso = _iso_dates(text)
    others = text.filter(iso.is_null()).drop_nulls().unique()
    if others.is_empty():
        return iso, iso
    both = [readings_of_date(each, short_years) for each in others]
    day_first, month_first = (
        iso.fill_null(text.replace_strict(others, pl.Series(days, dtype=pl.Date), default=None))
        for days in zip(*both, strict=True)
    )
    return day_first, month_first


def readings_of_date(text: str, short_years: bool = False) -> tuple[date | None, date | None]:
    """As `date_readings`, for one date."""
    text = text.lower()
    if found := _EITHER_WAY.fullmatch(text):
        year, one, other = found.group("year", "one", "other")
        return _date(year, other, one, short_years), _date(year, one, other, short_years)
    matches = filter(None, (pattern.fullmatch(text) for pattern in _CLEAR))
    days = (_date(found["year"], found["month"], found["day"], short_years) for found in matches)
    day = next(filter(None, days), None)
    return day, day


def _date(year: str, month: str, day: str, short_years: bool) -> date | None:
    if len(year) == 2 and not short_years:
        return None
    try:
        return date(int(f"20{year}"[-4:]), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
