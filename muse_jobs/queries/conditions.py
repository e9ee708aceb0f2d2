"""Finding a query's contract, hours, remote work and radius."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.dense import LEAST_FULL_TIME_HOURS
from muse_jobs.queries import phrases
from muse_jobs.queries.lexicon import LexiconCard
from muse_jobs.queries.typed import Typed
from muse_jobs.schema.columns import MAX_DISTANCE, WAGE

_LONGEST_PHRASE = 4
_WEEKLY_HOURS = 8, 48
_KILOMETRES_IN_A_MILE = 1.609
_AMOUNT = re.compile(
    r"""(?P<sign>[$£€]\ ?)? (?<![\w.,])
    (?P<number>[0-9]{1,3}(?:[\ .,]000|[.,][0-9]{3}){1,2} | [0-9]{1,6}(?:[.,][0-9]{1,2})?) \ ?
    (?: (?P<distance>kms?|kilom[eè]t(?:re|er)s?|miles?|mi)
      | (?P<hours>h[0-9]{2}|h|hrs|hours|heures|std|stunden|uur|horas)
      | (?: k?\ ?(?:€|\$|£|euros?|eur|dollars?|pounds) | k | (?(sign)|(?!)) )
        (?: \ ?(?:/|per|an?|de\ l'|par|pro)\ ?
            (?: (?P<hourly>h|hr|hour|heure|stunde) | year|month|an|mois|jahr|monat ) )?
    )(?!\w)""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass
class Conditions:
    filters: dict[str, Any] = field(default_factory=dict)
    """Fields of `QueryFilter`."""
    wishes: list[str] = field(default_factory=list)
    """Words for a condition that no ad states in a column. An ad that has them ranks higher."""


def read_conditions(typed: Typed, card: LexiconCard, idioms: Collection[str]) -> Conditions:
    """Takes the words that it reads. `idioms` are phrases of trades, such as `stage manager`."""
    found, kept = Conditions(), set[int]()
    for amount in _AMOUNT.finditer(typed.text):
        if span := typed.within(*amount.span()):
            if setting := _amount_setting(amount):
                _apply(found, typed, span, *setting, card)
            else:
                typed.take(span)
    for span, phrase in typed.spans(_LONGEST_PHRASE):
        if len(span) > 1 and phrase in phrases.KEPT:
            kept.update(span)
        if phrase in phrases.IGNORED:
            typed.take(span)
        elif kept.isdisjoint(span) and (setting := _setting(phrase, card)):
            around = f"{typed.key(span.start - 1)} {phrase}", f"{phrase} {typed.key(span.stop)}"
            if not any(
                each in idioms and each.split()[0] not in phrases.FILLERS for each in around
            ):
                _apply(found, typed, span, *setting, card)
    return found


def _amount_setting(amount: re.Match[str]) -> tuple[str, Any] | None:
    """Pay by the month or the year sets nothing, since an ad's wage is by the hour."""
    number = float(re.sub(r"[ .,](?=\d{3})", "", amount["number"]).replace(",", "."))
    if unit := amount["distance"]:
        km = number * (1 if unit[0] in "kK" else _KILOMETRES_IN_A_MILE)
        return "max_distance_km", round(min(km, MAX_DISTANCE.high), 1)
    if amount["hours"]:
        is_weekly = _WEEKLY_HOURS[0] <= number <= _WEEKLY_HOURS[1]
        return ("full_time", number >= LEAST_FULL_TIME_HOURS) if is_weekly else None
    return ("min_wage", min(number, WAGE.high)) if amount["hourly"] else None


def _setting(phrase: str, card: LexiconCard) -> tuple[str, Any] | None:
    for spoken, stored in phrases.CONTRACTS:
        if phrase in spoken:
            keys = category_keys(stored)
            own = (each for each in card.contracts if category_key(_spaced(each)) in keys)
            return "contracts", tuple(own)
    return phrases.SETTINGS.get(phrase)


def _apply(
    found: Conditions, typed: Typed, span: range, name: str, value: Any, card: LexiconCard
) -> None:
    words, start = [typed.key(place) for place in span], span.start
    start -= typed.key(start - 1) in ("d", "de", "en")
    is_negated = typed.key(start - 1) in phrases.NEGATIONS and name in ("contracts", *card.stated)
    span = range(start - 1, span.stop) if typed.key(start - 1) in phrases.NEGATIONS else span
    if value == () or (name in ("full_time", "remote") and name not in card.stated):
        # As a filter, it would leave nothing.
        found.wishes += words if span.start >= start else []
        typed.take(span)
        return
    if name == "contracts":
        earlier = found.filters.get(name)
        others = tuple(each for each in earlier or card.contracts if each not in value)
        value = others if is_negated else tuple(dict.fromkeys((*(earlier or ()), *value)))
    elif is_negated:
        value = not value
    found.filters[name] = value
    typed.take(span, name)


def _spaced(contract: str) -> str:
    return contract.replace("-", " ").replace("_", " ")
