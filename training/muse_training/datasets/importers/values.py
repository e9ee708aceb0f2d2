"""The plain values in a record. A placeholder, such as `UNAVAILABLE`, counts as no value."""

import re
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from muse_jobs.features.terms import fold
from muse_jobs.io.tables.parsing.dates import readings_of_date
from muse_jobs.io.tables.parsing.numbers import readings_of_number
from muse_jobs.io.tables.parsing.placeholders import is_placeholder
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.schema.marks import MARKS_RULE, has_long_run

Node = dict[str, Any]

_ISO_DAY = re.compile(r"\d{4}-\d\d?-\d\d?(?=[T Z+-]|$)")
_LONGEST_DATE = 80
_AROUND_A_WORD = " ()[]\"'*#."


class Day(NamedTuple):
    """A date's readings. They differ if it can be read both ways, and one is None if it cannot."""

    day_first: date | None
    month_first: date | None
    written: str


def items_of(value: Any) -> list[Any]:
    """The items of a list, without empty ones. A single value counts as a list of one."""
    values = value if isinstance(value, list) else [value]
    return [each for each in values if not _is_empty(each)]


def _is_empty(value: Any) -> bool:
    if not isinstance(value, str):
        return value is None
    bare = value.strip(_AROUND_A_WORD).strip()
    return not bare or is_placeholder(value) or is_placeholder(bare)


def node_of(value: Any) -> Node:
    if isinstance(value, dict):
        return value
    if value and not _is_empty(value):
        raise UnreadableError("is not an object")
    return {}


def text_of(value: Any) -> str | None:
    if _is_empty(value):
        return None
    if not isinstance(value, str | Decimal):
        raise UnreadableError("is not text")
    # JSON can encode half of an emoji, which UTF-8 cannot.
    text = str(value).encode(errors="ignore").decode().replace("\0", "")
    if has_long_run(text):
        raise UnreadableError(MARKS_RULE)
    return text.strip() or None


def words_of(value: Any) -> str:
    """Text in lower case, with no accents and with single spaces, for patterns to match."""
    return " ".join(fold(text_of(value) or "").split())


def coordinate_of(value: Any) -> float | None:
    if not (text := text_of(value)):
        return None
    if not (readings := readings_of_number(text)):
        raise UnreadableError("is not a number")
    return min(readings, key=abs)  # A coordinate has no thousands.


def day_of(value: Any) -> Day | None:
    """The day as written, whatever the time zone."""
    if not (text := text_of(value)):
        return None
    iso = _ISO_DAY.match(text)
    day_first, month_first = readings_of_date(iso[0] if iso else text[:_LONGEST_DATE])
    if not (day := day_first or month_first):
        raise UnreadableError("is not a date")
    if day.year <= 1970:
        raise UnreadableError("is the date of an empty form")
    if day_first and re.match(r"\d\d?\.\d", text):  # Those who write points put the day first.
        month_first = day_first
    return Day(day_first, month_first, text)
