"""schema.org's JobPosting."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.places.addresses import Address, address_of
from muse_jobs.places.countries import country_named, is_region, states_in
from muse_training.datasets.importers import salaries
from muse_training.datasets.importers.documents import Fault
from muse_training.datasets.importers.draft import Draft, Notes, Residence, time_of
from muse_training.datasets.importers.linked_data import name_of, nodes_of_type, one, term
from muse_training.datasets.importers.locating import point_of
from muse_training.datasets.importers.posting_ids import identity_of
from muse_training.datasets.importers.values import Day, Node, day_of, items_of, words_of
from muse_training.datasets.importers.working_time import (
    WorkingTime,
    kinds_in,
    mentions_hours,
    without_kinds,
)

FULL_TIME_HOURS = 40.0

_PROPERTIES = salaries.PROPERTIES | {
    *("@id", "url", "identifier", "name", "title", "description", "hiringOrganization"),
    *("datePosted", "dateModified", "validThrough", "employmentType", "workHours"),
    *("jobLocation", "jobLocationType", "geo", "latitude", "longitude", "address"),
    *("addressLocality", "postalCode", "addressRegion", "addressCountry"),
    *("occupationalCategory", "codeValue", "termCode", "inCodeSet", "inDefinedTermSet"),
    *("skills", "industry", "applicantLocationRequirements"),
    *("educationRequirements", "credentialCategory", "educationalLevel"),
    *("experienceRequirements", "monthsOfExperience"),
}
_CONTRACTS = {
    "PERMANENT": "permanent",
    "TEMPORARY": "temporary",
    "CONTRACTOR": "contractor",
    "INTERN": "intern",
    "INTERNSHIP": "intern",
    "VOLUNTEER": "volunteer",
    "PERDIEM": "per-diem",
    "OTHER": None,
}
_NUMBER = r"\d{1,4}(?:[.,]\d+)?"
_DURATION = re.compile(
    rf"(?:at least |minimum (?:of )?)?({_NUMBER})(?:\+| ?(?:-|to) ?\d+)? ?(year|an|month|mois)s?\b"
)
_ISCED = {
    "no requirements": 0,
    "high school": 3,
    "associate": 5,
    "bachelor": 6,
    "postgraduate": 7,
    "master": 7,
    "doctoral": 8,
    "phd": 8,
}
_CREDENTIAL = re.compile(rf"({'|'.join(_ISCED)})(?:['\u2019]?s)?(?: degree| diploma)?")
_OWN_SHAPE = re.compile(
    r"(?:[A-N]\d{4}|\d\d-\d{4}(?:\.\d\d)?|\d{4}(?:\.\d\d?)+)(?=$|[\s:,])"
    r"|https?://(?:data\.europa\.eu/esco|(?:www\.)?onet(?:online|center)\.org)/\S+"
)
"""The codes of ROME, SOC, O*NET and ESCO, which no site's menu has."""
_CLASSIFICATION = re.compile(
    r"\b(?:isco|citp|ciuo|esco|soc|o\W?net|onetcenter|rome|pcs|kldb|brc|cno|noc|anzsco)(?![a-z])"
    r"(?:[ -]?(?:08|88|v?1\.\d|20\d\d(?=\W+\d))\b)?\W*|classification of occupations",
    re.IGNORECASE,
)
_BETWEEN_AREAS = re.compile(
    r"[,;/|()&]| (?:or|and|-) |\b(?:only|remote|based|residents?|anywhere(?: in(?: the)?|(?=,)))\b",
    re.IGNORECASE,
)
_NUMERIC_CODE = re.compile(r"\d[\d.-]*\d(?=$|[\s:,])")


def records(path: Path) -> Iterator[Node | Fault]:
    return nodes_of_type(path, "JobPosting", _PROPERTIES)


def read(posting: Node, notes: Notes) -> Draft:
    title = notes.read("title", name_of, items_of(posting.get("title")) or posting.get("name"))
    employer = notes.read("employer", name_of, posting.get("hiringOrganization"))
    addresses = notes.read("place", partial(_addresses, notes), posting.get("jobLocation")) or []
    content = [title or posting.get("description"), *map(str, addresses)]
    kinds = notes.read("contract", _items, posting.get("employmentType")) or []
    pay = {key: posting[key] for key in ("baseSalary", "salaryCurrency") if key in posting}
    remote = notes.read("remote", _remote, posting.get("jobLocationType"))
    areas = posting.get("applicantLocationRequirements") if remote or not addresses else None
    if remote and not items_of(areas) and all(each.is_only_a_country for each in addresses):
        areas = [each.country for each in addresses]  # Google's guide makes that the default.
    return Draft(
        notes,
        *identity_of(posting, employer, content, notes),
        updated=_updated(posting.get("dateModified") or posting.get("datePosted")),
        pay=notes.read("wage", salaries.pay_of, pay),
        time=_time(posting.get("workHours"), kinds, title, notes),
        addresses=addresses,
        residence=notes.read("remote", _residence, areas),
        title=title,
        occupation=notes.read("occupation", _occupation, posting.get("occupationalCategory")),
        skills=notes.read("skills", _items, posting.get("skills")),
        text=notes.read("text", name_of, posting.get("description")),
        education=notes.read("education", _education, posting.get("educationRequirements")),
        experience_months=notes.read(
            "experience_months", _months, posting.get("experienceRequirements")
        ),
        tags=notes.read("tags", _industries, posting.get("industry")),
        contract=notes.read("contract", _contract, kinds),
        employer=employer,
        remote=remote,
        opens=notes.read("opens", _day, posting.get("datePosted")),
        closes=notes.read("closes", _day, posting.get("validThrough")),
    )


def _day(value: Any) -> Day | None:
    return day_of(one(value))


def _updated(value: Any) -> str:
    try:
        day = _day(value)
    except UnreadableError:
        return ""
    return f"{day.day_first or day.month_first} {day.written}" if day else ""


def _items(value: Any) -> list[str]:
    """A single text is split into items, except inside brackets. A list is left as it is."""
    names = [name for each in items_of(value) if (name := name_of(each, "termCode"))]
    if isinstance(value, str) and names:
        names = re.split(r"[,;\n](?![^()]{0,100}\))", names[0])
    return items_of([each.strip(" •*") for each in names])


def _industries(value: Any) -> list[str]:
    return [f"industry:{name}" for each in items_of(value) if (name := name_of(each))]


def _normalised(kind: str) -> str:
    return re.sub(r"[\W_]", "", term(kind)).upper()


def _contract(kinds: list[str]) -> str | None:
    others = filter(None, (without_kinds(term(each)) for each in kinds if not _is_hours(each)))
    return one([_CONTRACTS.get(_normalised(each), each) for each in others])


def _is_hours(kind: str) -> bool:
    return mentions_hours(kind) or "%" in kind


def _time(written: Any, kinds: list[str], title: str | None, notes: Notes) -> WorkingTime:
    written = items_of(written) or list(filter(_is_hours, kinds))
    texts = [each for each in written if isinstance(each, str)]
    stated = kinds_in([*kinds, *texts]) or kinds_in([title or ""])
    if not written and True not in stated and mentions_hours(title or ""):
        written = [title]
    return time_of(written[0] if len(written) == 1 else written or None, _hours_in, stated, notes)


def _hours_in(value: Any) -> str:
    return words_of(", ".join(map(_quantity, items_of(value))))


def _quantity(value: Any) -> str:
    if not isinstance(value, dict) or value.get("name"):
        return name_of(value) or ""
    ends = [name_of(value.get(key)) for key in ("minValue", "maxValue")]
    if not (amount := name_of(value.get("value")) or (all(ends) and "{}-{}".format(*ends))):
        raise UnreadableError("is not a number of hours a week")
    return f"{amount} {name_of(value, 'unitText', 'unitCode') or ''}"


def _remote(value: Any) -> bool | None:
    kinds = set(map(_normalised, _items(value)))
    if kinds - {"TELECOMMUTE", "REMOTE"}:
        raise UnreadableError("is not TELECOMMUTE")
    return bool(kinds) or None


def _residence(value: Any) -> Residence | None:
    names = [name for each in items_of(value) if (name := _area(each))]
    if not names:
        return None
    states = [states_in(name) or _states_in_parts(name) for name in names]
    if not all(states):
        raise UnreadableError("is for residents of a place that is not known")
    return Residence(set().union(*states), ", ".join(names))


def _states_in_parts(area: str) -> set[str]:
    """A country that is named settles where the regions beside it lie, as in `Jura, Suisse`."""
    parts = [each.strip() for each in _BETWEEN_AREAS.split(area)]
    if any(len(each) > 2 and country_named(each) for each in parts):
        parts = [each for each in parts if not is_region(each)]
    return set().union(*map(states_in, parts))


def _area(value: Any) -> str | None:
    postal = one(value.get("address")) if isinstance(value, dict) else None
    return name_of(value, "addressCountry") or name_of(postal, "addressCountry")


def _occupation(value: Any) -> str | None:
    """Only a classification's code is kept. Where an ad has none, the model codes its title."""
    names = [name_of(each, "codeValue", "termCode") or "" for each in items_of(value)]
    codes = list(filter(None, map(_code, names, items_of(value))))
    if any(names) and not codes:
        raise UnreadableError("is not a code of a known classification")
    return one(codes)


def _code(name: str, category: Any) -> str | None:
    """A bare number counts only if its classification is named."""
    named = _CLASSIFICATION.match(name)
    rest = name[named.end() :] if named else name
    if not named and isinstance(category, dict):
        sets = [category.get(key) for key in ("inCodeSet", "inDefinedTermSet")]
        named = _CLASSIFICATION.search(str(sets))
    found = _OWN_SHAPE.match(rest) or (named and _NUMERIC_CODE.match(rest))
    return found[0] if found else None


def _education(value: Any) -> float | None:
    names = (name_of(each, "credentialCategory", "educationalLevel") for each in items_of(value))
    found = [_CREDENTIAL.fullmatch(name.casefold()) for name in names if name]
    if not all(found):
        raise UnreadableError("is not a known level")
    return min((_ISCED[each[1]] for each in found if each), default=None)


def _months(value: Any) -> float | None:
    words = (name_of(value, "monthsOfExperience", "description") or "").casefold()
    if not words or words == "no requirements":
        return 0 if words else None
    if isinstance(node := one(value), dict) and node.get("monthsOfExperience") is not None:
        words += " months"
    if not (found := _DURATION.match(words)):
        raise UnreadableError("gives no length")
    return float(found[1].replace(",", ".")) * (12 if found[2] in ("year", "an") else 1)


def _addresses(notes: Notes, value: Any) -> list[Address]:
    """An address that is only a country adds nothing to a finer one in that country."""
    addresses = dict.fromkeys(_address(place, notes) for place in items_of(value))
    finer = {each.country for each in addresses if not each.is_only_a_country}
    return [
        each
        for each in addresses
        if not each.is_only_a_country or (each.country and not finer & {None, each.country})
    ]


def _address(value: Any, notes: Notes) -> Address:
    place = value if isinstance(value, dict) else {"address": value}
    postal = one(place.get("address")) or place
    geo = spot if isinstance(spot := one(place.get("geo")), dict) else place
    point = notes.read("place", point_of, (geo.get("latitude"), geo.get("longitude")))
    if not isinstance(postal, dict):
        return address_of(point, name_of(postal))
    keys = "addressLocality", "postalCode", "addressRegion", "addressCountry"
    locality, postal_code, region, country = (name_of(postal.get(key)) for key in keys)
    if postal.get("addressRegion") == "NC" and "US" in states_in(country or ""):
        region = "NC"  # North Carolina, and not `non communiqué`.
    return address_of(point, locality, postal_code, region, country)
