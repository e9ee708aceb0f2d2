"""Long runs of combining marks, which take time quadratic in their length to normalise.

A run is counted as in Unicode's stream-safe text format (UAX #15): with the text decomposed, so
that a text and its normal forms get the same verdict.
"""

import re
import unicodedata
from functools import cache
from itertools import chain

MAX_MARKS = 30
MARKS_RULE = f"must have at most {MAX_MARKS} combining marks in a row"
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
INVISIBLE = re.compile(f"[{_INVISIBLE}]")
"""Cleaning a title removes these, so they do not end a run."""

_SOUND_MARKS = "\uff9e\uff9f"
"""These half-width katakana are the only letters that decompose into nothing but marks."""
_OTHER_MARKS_WITHIN = range(0x10000, 0x1F000), range(0xE0100, 0xE0200)
_HARMLESS = 8
"""A mark decomposes into at most three, and the letters on either side add at most four."""
MAY_HAVE_LONG_RUN = rf"[\p{{M}}{_SOUND_MARKS}{_INVISIBLE}]{{{_HARMLESS + 1}}}"
"""For Polars, to pick the few cells that are worth a call of `has_long_run`."""


def has_long_run(text: str) -> bool:
    if text.isascii() or not _suspects().search(text):
        return False
    text = INVISIBLE.sub("", text)
    return _exceeds(text) or _exceeds(unicodedata.normalize("NFKD", text))


def without_long_runs(text: str) -> str:
    """The text itself, unless it has a long run. Then each run keeps only its first few marks."""
    if not has_long_run(text):
        return text
    return _runs().sub(lambda run: run[0][:_HARMLESS], INVISIBLE.sub("", text))


def _exceeds(text: str) -> bool:
    stretches = _suspects().findall(text)
    return any(len(run) > MAX_MARKS for each in stretches for run in _runs().findall(each))


@cache
def _suspects() -> re.Pattern[str]:
    """`re` looks up the first 65,536 characters in a bitmap, and any others one by one."""
    marks = _marks(range(0x10000))
    others = "".join(f"{chr(each.start)}-{chr(each[-1])}" for each in _OTHER_MARKS_WITHIN)
    return re.compile(f"[{marks}{_INVISIBLE}{others}]{{{_HARMLESS + 1},}}")


@cache
def _runs() -> re.Pattern[str]:
    marks = _marks(range(0x10000), *_OTHER_MARKS_WITHIN)
    return re.compile(f"[{marks}]{{{_HARMLESS + 1},}}")


def _marks(*blocks: range) -> str:
    """The inside of a character class, with neighbours joined into ranges."""
    codes = {code for code in chain(*blocks) if unicodedata.category(chr(code))[0] == "M"}
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    ranges = (f"{chr(first)}-{chr(last)}" for first, last in zip(firsts, lasts, strict=True))
    return "".join(ranges) + _SOUND_MARKS
