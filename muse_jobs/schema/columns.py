"""Every column, declared once. File readers and request checks both follow this page."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import Enum, IntEnum

from muse_jobs.schema.marks import MARKS_RULE, has_long_run, without_long_runs

DEFAULT_SOURCE = "default"
"""The source of a file of ads that names none."""
NO_BREAK_SPACE = "\u00a0"
NUL_RULE = "holds a NUL character"
WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
"""Unicode's white space, which Polars strips. Python also strips four control characters."""
_EPOCH = date(1970, 1, 1).toordinal()


class Kind(Enum):
    TEXT = "text"
    LIST = "a list"
    NUMBER = "a number"
    FLAG = "true or false"
    DATE = "a date written YYYY-MM-DD"


class PastKind(IntEnum):
    """An event in a history. Of several events with one ad, that of the highest kind counts."""

    CLICK = 0
    """It shapes the answer, and the ad stays eligible."""
    DISMISSAL = 1
    """It only rules the ad out."""
    APPLICATION = 2
    """Or a hire. It shapes the answer, and rules the ad out."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = Kind.TEXT
    required: bool = False
    needs_header: bool = False
    """Its cells may be empty, but the column must be there."""
    verbatim: bool = False
    """Its text is kept as typed, spaces included."""
    never_thousands: bool = False
    """It has no thousands separator, so 48.856 and 48,856 are the same number."""
    low: float = 0.0
    high: float = 0.0
    length: int = 200
    """The most characters in the text, or in each item of the list."""
    items: int = 256
    choices: tuple[str, ...] = ()

    @property
    def is_id(self) -> bool:
        return self.name.endswith(("_id", "_ids"))

    def normalise(self, text: str) -> str:
        """Text that looks the same becomes the same. An id is only trimmed."""
        text = text.strip(WHITESPACE)
        if text.isascii() or self.is_id:
            return text
        return unicodedata.normalize("NFC", text).replace(NO_BREAK_SPACE, " ")

    def broken_rule(self, texts: Sequence[str]) -> str | None:
        """Checks the items of a list, or one text. Texts that pass are safe to normalise."""
        if len(texts) > self.items or max(map(len, texts), default=0) > self.length:
            return self.length_rule
        joined = " ".join(texts)
        if "\0" in joined and self.refuses_nul:
            return NUL_RULE
        if joined.isascii() or self.is_id:
            return None
        if has_long_run(joined):
            return MARKS_RULE
        if not self.verbatim and max(map(len, map(self.normalise, texts))) > self.length:
            return f"{self.length_rule} in Unicode's normal form (NFC)"
        return None

    def cut(self, text: str) -> str:
        """Normalises the text, and removes whatever breaks a rule."""
        text = text.replace("\0", "") if self.refuses_nul else text
        text = self.normalise(text if self.is_id else without_long_runs(text))
        return text[: self.length].rstrip(WHITESPACE)

    @property
    def refuses_nul(self) -> bool:
        return self.required or self.kind is Kind.LIST

    @property
    def range_rule(self) -> str:
        return f"must be a number from {self.low:,.0f} to {self.high:,.0f}"

    @property
    def length_rule(self) -> str:
        if self.kind is Kind.LIST:
            return f"must have at most {self.items:,} items of {self.length:,} characters"
        return f"must have at most {self.length:,} characters"


@dataclass(frozen=True)
class Schema:
    name: str
    columns: tuple[Column, ...]
    key: str | None = None
    keeps_blank_rows: bool = False
    """For a file whose answers must line up with its rows."""


WAGE = Column("wage", Kind.NUMBER, high=10_000_000)
MAX_DISTANCE = Column("max_distance_km", Kind.NUMBER, high=40_000)
EDUCATION = Column("education", Kind.NUMBER, high=8)
EXPERIENCE = Column("experience_months", Kind.NUMBER, high=1_200)
DATE = Column("date", Kind.DATE)
TITLE = Column("title", length=1_000)
TYPED_TITLE = replace(TITLE, needs_header=True, verbatim=True)
SKILLS = Column("skills", Kind.LIST)
TEXT = Column("text", length=50_000)
GENDER = Column("gender")
QUERY = Column("query", length=500)
POSITION = Column("position", Kind.NUMBER, low=1, high=10_000)
RATING = Column("rating", Kind.NUMBER, high=10)
ID = Column("id", required=True)
_KINDS = "application", "hire", "click", "dismissal", "shown", "rating"
_SEEKER_ID = replace(ID, name="seeker_id")
_AD_ID = replace(ID, name="ad_id")
_BOTH_SIDES = (
    TITLE,
    Column("occupation"),
    SKILLS,
    TEXT,
    Column("latitude", Kind.NUMBER, low=-90, high=90, never_thousands=True),
    Column("longitude", Kind.NUMBER, low=-180, high=180, never_thousands=True),
    WAGE,
    Column("hours", Kind.NUMBER, high=168),
    EDUCATION,
    Column("qualification"),
    EXPERIENCE,
    Column("languages", Kind.LIST),
    Column("licences", Kind.LIST),
    Column("tags", Kind.LIST),
    Column("place"),
)

SEEKERS = Schema(
    "seekers",
    (
        _SEEKER_ID,
        *_BOTH_SIDES,
        Column("other_occupations", Kind.LIST),
        Column("contracts", Kind.LIST),
        MAX_DISTANCE,
        Column("age", Kind.NUMBER, high=120),
        GENDER,
        QUERY,
    ),
    key="seeker_id",
)
ADS = Schema(
    "ads",
    (
        _AD_ID,
        *_BOTH_SIDES,
        Column("contract"),
        Column("region"),
        Column("employer"),
        Column("remote", Kind.FLAG),
        Column("executive", Kind.FLAG),
        Column("full_time", Kind.FLAG),
        Column("opens", Kind.DATE),
        Column("closes", Kind.DATE),
    ),
    key="ad_id",
)
INTERACTIONS = Schema(
    "interactions",
    (_SEEKER_ID, _AD_ID, Column("kind", required=True, choices=_KINDS), DATE, POSITION, RATING),
)
_UNTIL = Column("until", Kind.DATE, required=True)
EARLIER_SEEKERS = Schema("earlier_seekers", (*SEEKERS.columns, _UNTIL))
EARLIER_ADS = Schema("earlier_ads", (*ADS.columns, _UNTIL))
TAXONOMY = Schema(
    "taxonomy",
    (
        Column("occupation", required=True),
        Column("label", required=True, length=TITLE.length),
        Column("language"),
        Column("preferred", Kind.FLAG),
        Column("group"),
        Column("description", length=50_000),
        Column("skills", Kind.LIST),
    ),
)
TITLES = Schema("titles", (TYPED_TITLE,), keeps_blank_rows=True)
TEXTS = Schema("texts", (replace(TEXT, needs_header=True, verbatim=True),), keeps_blank_rows=True)
CORRECTIONS = Schema(
    "corrections", (replace(TITLE, required=True), Column("occupation", needs_header=True))
)
CODED_TITLES = Schema(
    "coded_titles", (replace(TITLE, needs_header=True), Column("occupation", needs_header=True))
)


def day_number(day: date) -> int:
    """Days since 1970: how dates travel once they have been read."""
    return day.toordinal() - _EPOCH


def day_from_number(number: int) -> date:
    return date.fromordinal(number + _EPOCH)
