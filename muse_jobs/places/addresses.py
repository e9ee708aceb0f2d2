"""An address, from its fields or from a line such as `12 rue Neuve, 69003 Lyon, France`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from muse_jobs.io.tables.parsing.placeholders import is_placeholder
from muse_jobs.places.countries import (
    country_code,
    country_named,
    french_departments,
    states_in,
)
from muse_jobs.places.world import world

_LONGEST_LINE = 300
_SEPARATOR = re.compile(r"[,;()\n|]| [-\u2013] | de (?=la r[eé]union$)", re.IGNORECASE)
_POSTAL_CODE = re.compile(
    r"(?<![\w-])(?:[A-Z]{1,2}-)?(\d{4} ?[A-Z]{2}(?= \w|$)|\d{4,5}|\d\d \d{3}"
    r"|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d)(?:-\d{4})?(?![\w-])"
)
_STREET = re.compile(
    r"^\d+\w? \D{3}|^(?:rue|avenue|av|boulevard|bd|place|quai|chemin|route|z[ai]c?|calle|avenida) "
    r"|(?:stra(?:ss|ß)e|str\.|straat|weg|laan|platz) \d| (?:street|road)$|^(?:bp|cs) ?\d*$",
    re.IGNORECASE,
)
_LAST_WORD = re.compile(r"(?<!\ben)(?<!\bde)(?<!\bnew)(?<!\bla)[ /]+(\w{4,})$", re.IGNORECASE)
_NO_TOWN = re.compile(
    r"\b(?:remote|hybride?|on-?site|t[eé]l[eé]travail|home ?office)$"
    r"| (?:et|and) (?:ses )?(?:environs|alentours|p[eé]riph[eé]rie|surroundings)$",
    re.IGNORECASE,
)


class Point(NamedTuple):
    latitude: float
    longitude: float


@dataclass(frozen=True)
class Address:
    point: Point | None = None
    code: str | None = None
    postal_code: str | None = None
    town: str | None = None
    department: str | None = None
    region: str | None = None
    country: str | None = None
    label: str | None = None
    """The source's own line, which may be no more than a region's name."""
    locality: str | None = None
    """The text that `town` was taken from, which may be a name such as `Halle (Saale)`."""

    def __str__(self) -> str:
        fields = self.code, self.postal_code, self.town, self.department, self.region, self.country
        point = self.point and f"({self.point.latitude}, {self.point.longitude})"
        return ", ".join(filter(None, (*([self.label] if self.label else fields), point)))

    @property
    def is_only_a_country(self) -> bool:
        return not (self.point or self.postal_code or self.town or self.region)


def address_of(
    point: Point | None,
    locality: str | None,
    postal_code: str | None = None,
    region: str | None = None,
    country: str | None = None,
) -> Address:
    """What the locality says beyond its town fills in the fields that are not given."""
    parts = _parts(locality)
    first = country_named(parts[0]) if len(parts) > 1 else None
    if first and first in world().states_with(parts[-1]):
        parts.reverse()  # As in `France, Lyon`.
    region, country = map(_known_part, (region, country))
    if postal_code and not postal_code.strip("0"):
        postal_code = None
    if postal_code and (found := _POSTAL_CODE.search(postal_code)):
        postal_code = found[1]
    for place, part in reversed(list(enumerate(parts))):
        if found := _POSTAL_CODE.search(part):
            postal_code, after = postal_code or found[1], part[found.end() :].strip()
            rest = after or part[: found.start()].strip()
            # A code before the town ends the street. One after a name may follow a region's.
            parts = [*([] if after else parts[:place]), *filter(None, [rest]), *parts[place + 1 :]]
            break
    parts = [each for each in parts if not _STREET.search(each)]
    last = _LAST_WORD.search(parts[-1]) if len(parts) == 1 else None
    if last and country_named(last[1]) and not states_in(parts[0]):
        parts = [parts[0][: last.start()], last[1]]
    country = country and country_code(country)
    code = country_named(parts[-1]) if parts else None
    if len(parts) == 1 and (postal_code or region or country not in (None, code)):
        code = None  # A town may have a country's name, as Grenade has.
    # Neither `Paris, IL` nor `Remote, IL` is in Israel.
    if code and (len(parts[-1]) > 2 or len(parts) > 2 or parts == [locality]):
        named = parts.pop()
        country, region = country or code, region or (named if french_departments(named) else None)
    if len(parts) > 1 and parts[0][0].isdigit():  # As in `69 - Lyon`.
        parts.reverse()
    town = parts[0] if parts else None
    region = region or next((each for each in parts[1:] if states_in(each)), None)
    return Address(point, None, postal_code, town, None, region, country, None, locality)


def _parts(line: str | None) -> list[str]:
    parts = _SEPARATOR.split((line or "")[:_LONGEST_LINE])
    names = (_NO_TOWN.sub("", each.strip()).strip() for each in parts)
    return [each for each in names if each and not is_placeholder(each)]


def _known_part(area: str | None) -> str | None:
    """`Seine-Saint-Denis` for `Seine-Saint-Denis (93)`."""
    return area and next(filter(states_in, (area, *_parts(area))), area)
