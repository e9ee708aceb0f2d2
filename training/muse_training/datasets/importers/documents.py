"""Files of JSON, and the plain values in them."""

import json
import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from muse_jobs.errors import InvalidInputError, first_line
from muse_jobs.features.terms import fold
from muse_jobs.io.tables.formats.limits import gunzipped
from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.schema.marks import MARKS_RULE, has_long_run

Node = dict[str, Any]

# Sites leave raw line breaks in their strings. A Decimal keeps a numeric id's digits.
_DECODER = json.JSONDecoder(
    strict=False, parse_float=Decimal, parse_int=Decimal, parse_constant=lambda _: None
)
_NEXT_DOCUMENT = re.compile(r"\S")
_DAY = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(?:[T ].*|Z|[+-]\d\d:\d\d)?")


def documents(path: Path) -> Iterator[Any]:
    """The one value of a JSON file, or each value of JSON Lines."""
    if not path.is_file():
        raise InvalidInputError(f"{path}: no such file")
    try:
        with gunzipped(path) as file:
            text, end = file.read_bytes().decode("utf-8-sig"), 0
        while start := _NEXT_DOCUMENT.search(text, end):
            document, end = _DECODER.raw_decode(text, start.start())
            yield document
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path}: not UTF-8 text: {first_line(error)}") from error
    except UnreadableError as error:
        raise InvalidInputError(f"{path}: {error}") from error
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InvalidInputError(f"{path}: not valid JSON: {first_line(error)}") from error


def items_of(value: Any) -> list[Any]:
    """The items of a list, without empty ones. A single value counts as a list of one."""
    values = value if isinstance(value, list) else [value]
    return [each for each in values if each is not None and each != ""]


def node_of(value: Any) -> Node:
    if value and not isinstance(value, dict):
        raise UnreadableError("is not an object")
    return value or {}


def text_of(value: Any) -> str | None:
    if value is None:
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


def number_of(value: Any) -> float | None:
    text = text_of(value)
    if text and not re.fullmatch(r"[+-]?\d+([.,]\d+)?(E[+-]?\d+)?", text):
        raise UnreadableError("is not a number")
    return float(text.replace(",", ".")) if text else None


def day_of(value: Any) -> date | None:
    """The day as written, whatever the time zone."""
    if not (text := text_of(value)):
        return None
    if not (written := _DAY.fullmatch(text)):
        raise UnreadableError("is not an ISO 8601 date")
    try:
        return date(*map(int, written.groups()))
    except ValueError as error:
        raise UnreadableError("is no day of the calendar") from error
