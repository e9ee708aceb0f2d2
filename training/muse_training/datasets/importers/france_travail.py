"""Offers as France Travail's API (Offres d'emploi, version 2) returns them."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_jobs.places.addresses import Address, Point
from muse_training.datasets.importers.documents import Fault, documents
from muse_training.datasets.importers.draft import Draft, Notes, time_of
from muse_training.datasets.importers.locating import point_of
from muse_training.datasets.importers.pay_sentences import stated_in
from muse_training.datasets.importers.values import (
    Node,
    day_of,
    items_of,
    node_of,
    text_of,
    words_of,
)
from muse_training.datasets.importers.wages import AMOUNT, Pay, Period, amount_of, with_extra_months
from muse_training.datasets.importers.working_time import WorkingTime, kinds_in

FULL_TIME_HOURS = 35.0

_PERIODS = {"horaire": Period.HOUR, "mensuel": Period.MONTH, "annuel": Period.YEAR}
_PAY = re.compile(
    rf"(?:(?P<period>\w+) )?de (?P<low>{AMOUNT}) ?(?:euros?|€)"
    rf"(?: a (?P<high>{AMOUNT}) ?(?:euros?|€))?(?: sur (?P<months>{AMOUNT}) mois)?(?: - .*)?"
)
_CONDITIONS = re.compile(r"(?:travail|autre|possibilite|horaires)\b.*")
"""What follows the hours, as in `35H Travail posté (2x8)`."""
_DURATION = re.compile(r"(?:experience \w+ de )?(\d+(?:[.,]\d+)?) (an|mois)")
_ISCED = {
    "aucune formation": 0,
    "primaire": 1,
    "4eme": 1,
    "3eme": 2,
    "2nd": 2,
    "cap": 3,
    "bac ou": 3,
    "bac+2": 5,
    "bac+3": 6,
    "bac+5": 7,
}
"""The ISCED level, by the start of its label."""
_EXECUTIVE = "9"
_LABEL = re.compile(r"(?P<department>\d{2,3}|2[AB])(?: - (?P<name>.*))?")
_PARIS = {"75": "75056"}
"""The one department that is a single commune."""


def records(path: Path) -> Iterator[Any]:
    """The offers in a page of results, in a list of pages or of offers, or in one offer."""
    for document in documents(path):
        if isinstance(document, Fault):
            yield document
            continue
        for each in items_of(document.value):
            is_object = isinstance(each, dict)
            if is_object and "resultats" in each:
                yield from items_of(each["resultats"])
            # Other parts are a page's filters, or what is left of a broken offer.
            elif not document.is_part or (is_object and each.keys() & {"id", "intitule"}):
                yield each


def read(record: Any, notes: Notes) -> Draft:
    offer = record if isinstance(record, dict) and "intitule" in record else {}
    if not offer:
        notes.add("ad", "is not an offer, as it has no `intitule`", record)
        return Draft(notes, None)
    if not (ad_id := notes.read("ad", text_of, offer.get("id"))) and not notes.problems:
        notes.add("ad", "has no `id`", offer["intitule"])
    grade = notes.read("executive", text_of, offer.get("qualificationCode"))
    return Draft(
        notes,
        ad_id,
        updated=ascii(offer.get("dateActualisation") or ""),
        pay=notes.read("wage", _pay, offer.get("salaire")),
        time=_time(offer, notes),
        addresses=_addresses(notes.read("place", node_of, offer.get("lieuTravail")) or {}, notes),
        title=notes.read("title", text_of, offer["intitule"]),
        occupation=notes.read("occupation", text_of, offer.get("romeCode")),
        skills=notes.read("skills", _skills, offer.get("competences")),
        text=notes.read("text", text_of, offer.get("description")),
        education=notes.read("education", _education, offer.get("formations")),
        qualification=notes.read("qualification", text_of, offer.get("qualificationLibelle")),
        experience_months=notes.read("experience_months", _months, _experience(offer)),
        languages=notes.read("languages", _required_labels, offer.get("langues")),
        licences=notes.read("licences", _licences, offer.get("permis")),
        tags=notes.read("tags", partial(_tags, offer), offer.get("secteurActivite")),
        contract=notes.read("contract", text_of, offer.get("typeContrat")),
        employer=notes.read("employer", _employer, offer.get("entreprise")),
        executive=grade == _EXECUTIVE if grade else None,
        opens=notes.read("opens", day_of, offer.get("dateCreation")),
    )


def _pay(value: Any) -> Pay | None:
    salary = node_of(value)
    label, comment = words_of(salary.get("libelle")), salary.get("commentaire")
    if not re.search(r"\d", label) and (words := words_of(comment)):
        return _pay_in_comment(words, comment)
    if not label:
        return None
    if not (found := _PAY.fullmatch(label)):
        known = re.search(r"\d", label)
        raise UnreadableError("is not in the API's wording" if known else "has no amount")
    if (period := _PERIODS.get(found["period"])) is None:
        raise UnreadableError("has no period")
    months = amount_of(found["months"] or "12") if period is Period.MONTH else 12
    low, high = (with_extra_months(amount_of(found[end] or "0"), months) for end in ("low", "high"))
    return Pay(low, high or low, period, "EUR", salary["libelle"])


def _pay_in_comment(words: str, written: Any) -> Pay:
    low, high, periods, currencies = stated_in(words)
    if len(periods) != 1:
        raise UnreadableError("has two periods" if periods else "has no period")
    if len(currencies) > 1:
        raise UnreadableError("has two currencies")
    return Pay(low, high, periods.pop(), next(iter(currencies), "EUR"), written)


def _time(offer: Node, notes: Notes) -> WorkingTime:
    written = offer.get("dureeTravailLibelle")
    labels = str(offer.get("dureeTravailLibelleConverti")), str(written)
    return time_of(written, _hours_in, kinds_in(labels), notes)


def _hours_in(label: Any) -> str:
    lines = (text_of(label) or "").splitlines()
    return " ".join(_CONDITIONS.sub("", words_of(line)) for line in lines).strip()


def _addresses(place: Node, notes: Notes) -> list[Address]:
    label, code, postal_code = (
        notes.read("place", text_of, place.get(key)) for key in ("libelle", "commune", "codePostal")
    )
    department, name = found.groups() if (found := _LABEL.fullmatch(label or "")) else (None, None)
    # `25 - Doubs` is the department, though it has a town of that name.
    town = name if name and (code or postal_code or name.isupper()) else None
    code = code or (None if town or postal_code else _PARIS.get(department or ""))
    pair = place.get("latitude"), place.get("longitude")
    point = notes.read("place", _point, pair)
    address = Address(point, code, postal_code, town, department, label=label)
    return [address] if address != Address() else []


def _point(pair: Any) -> Point | None:
    """About one offer in a hundred has its latitude and longitude swapped."""
    point = point_of(pair)
    # Whether it would be in mainland France if swapped back.
    if point and 41 <= point.longitude <= 51.5 and -5.5 <= point.latitude <= 10:
        raise UnreadableError("has its latitude and longitude swapped, so they are not used")
    return point


def _experience(offer: Node) -> Any:
    is_beginner = offer.get("experienceExige") == "D"
    return "Débutant accepté" if is_beginner else offer.get("experienceLibelle")


def _months(value: Any) -> float | None:
    words = words_of(value)
    if not words or words.startswith("debutant accepte"):
        return 0 if words else None
    if not (found := _DURATION.match(words)):
        raise UnreadableError("gives no length")
    return float(found[1].replace(",", ".")) * (12 if found[2] == "an" else 1)


def _required(value: Any) -> list[Node]:
    """`exigence` is E for what is required, and S for what is only wished for."""
    return [each for each in map(node_of, items_of(value)) if each.get("exigence") != "S"]


def _required_labels(value: Any) -> list[str]:
    return [label for each in _required(value) if (label := text_of(each.get("libelle")))]


def _licences(value: Any) -> list[str]:
    return [label.partition(" - ")[0] for label in _required_labels(value)]


def _skills(value: Any) -> list[str]:
    """Skills by their ROME code, which is how a ROME taxonomy lists each job's skills."""
    skills = map(node_of, items_of(value))
    return [name for each in skills if (name := text_of(each.get("code") or each.get("libelle")))]


def _education(value: Any) -> float | None:
    """Any of the listed courses will do, so the lowest level is the requirement."""
    courses = _required(value) or map(node_of, items_of(value))
    labels = filter(None, (words_of(each.get("niveauLibelle")) for each in courses))
    return min(map(_level, labels), default=None)


def _level(label: str) -> int:
    for start, level in _ISCED.items():
        if label.startswith(start):
            return level
    raise UnreadableError("is not a known level")


def _tags(offer: Node, sector: Any) -> list[str]:
    industry = [f"industry:{code}"] if (code := text_of(sector)) else []
    return industry + ["work-study"] * (offer.get("alternance") is True)


def _employer(value: Any) -> str | None:
    return text_of(node_of(value).get("nom"))
