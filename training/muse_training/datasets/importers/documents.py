"""The JSON in a file, a window at a time, with the pieces that cannot be read."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.formats.limits import MAX_ROW_CHARACTERS, gunzipped
from muse_jobs.io.tables.problems import UnreadableError

_PAGE = re.compile(r"\s*(?=<)[^{]*?<(?:!doctype html|html|head|body)\b", re.IGNORECASE)
# A brace inside a string is seldom one of these, since quotes and line breaks there are escaped.
_START = re.compile(r'(?:(?<!CDATA)\[\s*)?\{(?:\s*"|\n)|(?:^|(?<=\},)|(?<=\}, ))\{', re.MULTILINE)
_WRAPPING = re.compile(
    r"<!\[CDATA\[|\]\]>|<!--|-->|</?script[^<>]*>|[\s,;/*\[\]{}\x1e\ufeff]", re.IGNORECASE
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_EXCERPT = 50


class Document(NamedTuple):
    value: Any
    is_part: bool
    """It lay in a page, or in a document that was too large or too broken to read whole."""


class Fault(NamedTuple):
    rule: str
    found: str


def documents(path: Path) -> Iterator[Document | Fault]:
    """Each object or list of objects in JSON, in JSON Lines, or in the JSON-LD of a web page."""
    if not path.is_file():
        raise InvalidInputError(f"{path}: no such file")
    try:
        with (
            gunzipped(path) as file,
            file.open(encoding="utf-8-sig", errors="surrogateescape") as text,
        ):
            is_page = _PAGE.match(text.read(4_096))
            text.seek(0)
            yield from _in_page(text) if is_page else _in_text(text)
    except UnreadableError as error:
        raise InvalidInputError(f"{path}: {error}") from error


def _in_text(file: TextIO) -> Iterator[Document | Fault]:
    """Where a document does not parse, it reads on from the next object inside it.

    That streams a list of any length, and saves the records around a broken one. A parser of
    events, such as ijson, cannot go on after an error.
    """
    text, at, dropped, is_last = "", 0, 0, False
    is_part, last_fault = False, None
    while True:
        if not is_last and len(text) - at < 2 * MAX_ROW_CHARACTERS:
            more = file.read(3 * MAX_ROW_CHARACTERS)
            text, at, dropped = text[at:] + more, 0, dropped + at
            is_last = len(more) < 3 * MAX_ROW_CHARACTERS
        found = _START.search(text, at, at + MAX_ROW_CHARACTERS)
        gap = text[at : found.start() if found else at + MAX_ROW_CHARACTERS // 2]
        if not is_part:
            lines = (line for line in gap.splitlines() if _WRAPPING.sub("", line))
            yield from (Fault(_rule_of(line), line[: 2 * _EXCERPT]) for line in lines)
        at += len(gap)
        if not found:
            if is_last and at == len(text):
                return
            continue
        if gap.endswith("\n") and not gap.rstrip().endswith((",", "[")):
            is_part = False  # A new line of JSON Lines.
        try:
            value, end = _DECODER.raw_decode(text, at)
            if not (stray := _NOT_UTF8.search(text, at, end)):
                yield Document(value, is_part)
                at = end
                continue
            place = stray.start()
        except json.JSONDecodeError as error:
            place = error.pos
        except RecursionError:
            place = None
        # An error far ahead may be no more than the window's end. A true one comes up again.
        is_near = place is None or is_last or place - at < MAX_ROW_CHARACTERS // 2
        # Every object around an error fails at the same place.
        if is_near and (fault := -1 if place is None else dropped + place) != last_fault:
            excerpt = text[max(at, (place or at) - _EXCERPT) : (place or at) + _EXCERPT]
            yield Fault(_rule_of(excerpt), excerpt)
            last_fault = fault
        is_part, at = True, at + 1


def _rule_of(excerpt: str) -> str:
    return "is not UTF-8 text" if _NOT_UTF8.search(excerpt) else "is not valid JSON, or is too long"


def _decimal(text: str) -> Decimal | None:
    with suppress(InvalidOperation):
        return Decimal(text)
    return None


# Sites leave raw line breaks in their strings. A Decimal keeps a numeric id's digits.
_DECODER = json.JSONDecoder(
    strict=False, parse_float=_decimal, parse_int=Decimal, parse_constant=lambda _: None
)


def _in_page(file: TextIO) -> Iterator[Document | Fault]:
    page = _Scripts()
    while markup := file.read(MAX_ROW_CHARACTERS):
        # The parser raises an error on a marked section that it does not know.
        page.feed(re.sub(r"<!\[(?!CDATA\[)", "<!", markup))
        for script in page.finished:
            for each in _in_text(io.StringIO(script)):
                yield each if isinstance(each, Fault) else Document(each.value, True)
        page.finished.clear()


class _Scripts(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.finished: list[str] = []
        self._open: list[str] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "script" and "ld+json" in (dict(attrs).get("type") or "").lower():
            self._open = []

    def handle_data(self, data: str) -> None:
        if self._open is not None:
            self._open.append(data)

    def handle_endtag(self, tag: str) -> None:
        if self._open is not None:
            self.finished.append("".join(self._open))
            self._open = None
