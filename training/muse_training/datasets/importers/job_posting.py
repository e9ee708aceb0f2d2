"""schema.org's JobPosting."""

import hashlib
import re
from collections.abc import Iterator
from datetime import date
from functools import partial
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers import salaries
from muse_training.datasets.importers.documents import Node, day_of, items_of, text_of
from muse_training.datasets.importers.draft import Draft, Notes
from muse_training.datasets.importers.linked_data import name_of, nodes_of_type, one, term
from muse_training.datasets.importers.locating import point_of
from muse_training.datasets.importers.places import Address, country_code
from muse_training.datasets.importers.wages import WorkingTime

FULL_TIME_HOURS = 40.0

_PROPERTIES = salaries.PROPERTIES | {
    *("@id", "url", "identifier", "name", "title", "description", "hiringOrganization"),
    *("datePosted", "dateModified", "validThrough", "employmentType", "workHours"),
    *("jobLocation", "jobLocationType", "geo", "latitude", "longitude", "address"),
    *("addressLocality", "postalCode", "addressRegion", "addressCountry"),
    *("occupationalCategory", "codeValue", "termCode", "skills", "industry"),
    *("educationRequirements", "credentialCategory", "educationalLevel"),
    *("experienceRequirements", "monthsOfExperience"),
}
_FULL_TIME = {"FULLTIME": True, "TEMPSPLEIN": True, "PARTTIME": False, "TEMPSPARTIEL": False}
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
_HOURS = re.compile(
    rf"({_NUMBER}) ?(?:h|hrs?|hours?|heures)?(?: ?(?:/ ?|per |a |par )(?:week|semaine)| weekly)?"
)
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
_CODE = re.compile(r"(?:[A-Z]\d{4}|\d[\d.-]*\d)(?=$|[\s:,])|https?://\S+")
_ADDRESS = re.compile(r"(?:.*, )?(\d{4,5}) ([^,]+)(?:, ([^,]+))?")


def records(document: Any) -> Iterator[Node]:
    return nodes_of_type(document, "JobPosting", _PROPERTIES)


def read(posting: Node, notes: Notes) -> Draft:
    title = notes.read("title", name_of, posting.get("title") or posting.get("name"))
    employer = notes.read("employer", name_of, posting.get("hiringOrganization"))
    addresses = notes.read("place", partial(_addresses, notes), posting.get("jobLocation")) or []
    link = notes.read("ad_id", _plain_text, posting.get("url"))
    identifier = notes.read("ad_id", _identifier, posting.get("identifier"))
    # An identifier or a link alone may belong to the employer, and not to the ad.
    content = [link, employer, title or posting.get("description"), *map(str, addresses)]
    identity = [identifier, link] if identifier and link else [identifier, *content]
    spare_id = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
    kinds = notes.read("contract", _items, posting.get("employmentType")) or []
    pay = {key: posting[key] for key in ("baseSalary", "salaryCurrency") if key in posting}
    return Draft(
        notes,
        identifier or link or spare_id,
        spare_id,
        updated=str(posting.get("dateModified") or posting.get("datePosted") or ""),
        pay=notes.read("wage", salaries.pay_of, pay),
        time=_time(posting.get("workHours"), kinds, notes),
        addresses=addresses,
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
        remote=notes.read("remote", _remote, posting.get("jobLocationType")),
        opens=notes.read("opens", _day, posting.get("datePosted")),
        closes=notes.read("closes", _day, posting.get("validThrough")),
    )


def _plain_text(value: Any) -> str | None:
    value = one(value)
    return text_of(value.get("@id") if isinstance(value, dict) else value)


def _day(value: Any) -> date | None:
    return day_of(one(value))


def _identifier(value: Any) -> str | None:
    """A PropertyValue's `name` is the employer's, so it never stands in for the `value`."""
    first = next(iter(items_of(value)), None)
    return _plain_text(first.get("value") if isinstance(first, dict) else first)


def _items(value: Any) -> list[str]:
    """A single text is split into items, except inside brackets. A list is left as it is."""
    names = [name for each in items_of(value) if (name := name_of(each, "termCode"))]
    if isinstance(value, str) and names:
        names = re.split(r"[,;\n](?![^()]{0,100}\))", names[0])
    return [name for each in names if (name := each.strip(" •*"))]


def _industries(value: Any) -> list[str]:
    return [f"industry:{name}" for each in items_of(value) if (name := name_of(each))]


def _normalised(kind: str) -> str:
    return re.sub(r"[\W_]", "", term(kind)).upper()


def _contract(kinds: list[str]) -> str | None:
    others = [each for each in kinds if _normalised(each) not in _FULL_TIME]
    return one([_CONTRACTS.get(_normalised(each), each) for each in others])


def _time(written: Any, kinds: list[str], notes: Notes) -> WorkingTime:
    stated = {_FULL_TIME[kind] for kind in map(_normalised, kinds) if kind in _FULL_TIME}
    hours = notes.read("hours", _hours, written)
    if stated == {False} and not items_of(written):
        notes.add("hours", "is part time, with no hours", kinds)
    if hours is None and items_of(written):  # Do not assume full time for unreadable hours.
        stated.discard(True)
    return WorkingTime(hours, stated.pop() if len(stated) == 1 else None)


def _hours(value: Any) -> float | None:
    if not (text := name_of(value)):
        return None
    if not (found := _HOURS.fullmatch(text.casefold())):
        raise UnreadableError("is not a number of hours a week")
    return WorkingTime(float(found[1].replace(",", "."))).hours


def _remote(value: Any) -> bool | None:
    kinds = set(map(_normalised, _items(value)))
    if kinds - {"TELECOMMUTE", "REMOTE"}:
        raise UnreadableError("is not TELECOMMUTE")
    return bool(kinds) or None


def _occupation(value: Any) -> str | None:
    """Only a code is kept. Where an ad has none, the model's matcher codes its title."""
    names = [name for each in items_of(value) if (name := name_of(each, "codeValue", "termCode"))]
    codes = [found[0] for name in names if (found := _CODE.match(name))]
    if names and not codes:
        raise UnreadableError("is not a code")
    return one(codes)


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
    addresses = (_address(place, notes) for place in items_of(value))
    return [each for each in dict.fromkeys(addresses) if each != Address()]


def _address(value: Any, notes: Notes) -> Address:
    place = value if isinstance(value, dict) else {"address": value}
    postal = one(place.get("address")) or place
    geo = spot if isinstance(spot := one(place.get("geo")), dict) else place
    point = notes.read("place", point_of, (geo.get("latitude"), geo.get("longitude")))
    if isinstance(postal, dict):
        keys = "postalCode", "addressLocality", "addressRegion", "addressCountry"
        postal_code, town, region, country = (name_of(postal.get(key)) for key in keys)
    else:
        line, region = name_of(postal) or "", None
        found = _ADDRESS.fullmatch(line[:500])
        postal_code, town, country = found.groups() if found else (None, line or None, None)
    country = country and country_code(country)
    department = _department(postal_code) if postal_code and country == "FR" else None
    return Address(point, None, postal_code, town, department, region, country)


def _department(postal_code: str) -> str | None:
    """A French postal code starts with the department, except for Corsica's two departments."""
    found = re.fullmatch(r"(9[78]\d)\d\d|(?!20)(\d\d)\d{3}", postal_code)
    return (found[1] or found[2]) if found else None
