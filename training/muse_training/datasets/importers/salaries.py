"""schema.org's `baseSalary`: an amount, a range or a sentence, at either of two depths."""

import re
from decimal import Decimal
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.documents import Node, words_of
from muse_training.datasets.importers.linked_data import name_of, one
from muse_training.datasets.importers.wages import AMOUNT, DOLLARS, Pay, Period, amount_of

_LOWS, _HIGHS, _VALUES = ("minValue", "minPrice"), ("maxValue", "maxPrice"), ("value", "price")
_CURRENCIES, _UNITS = ("currency", "priceCurrency", "salaryCurrency"), ("unitText", "unitCode")
PROPERTIES = frozenset({"baseSalary", *_LOWS, *_HIGHS, *_VALUES, *_CURRENCIES, *_UNITS})

_PERIODS = {
    word: period
    for period, words in {
        Period.HOUR: "hour hourly hr hur heure",
        Period.DAY: "day daily jour",
        Period.WEEK: "week weekly wee semaine",
        Period.MONTH: "month monthly mon mois",
        Period.YEAR: "year yearly yr annual annually annum ann an",
    }.items()
    for word in words.split()
}
_SIGNS = {"€": "EUR", "£": "GBP"}
_MONEY = r"(?:[€£$]|\b(?:eur|gbp|usd|chf|cad|aud)\b)"
_SUM = rf"{_MONEY}? ?({AMOUNT}) ?(k?) ?{_MONEY}?"
_SENTENCE = re.compile(rf"{_SUM}(?: ?(?:-|\u2013|to|a) ?{_SUM})? ?(?:/ ?|(?:per|par|an?) )?(\w*)")
_LONGEST_SENTENCE = 80


def pay_of(posting: Node) -> Pay | None:
    """The pay in a posting's `baseSalary` and `salaryCurrency`."""
    salary = one(posting.get("baseSalary"))
    outer = salary if isinstance(salary, dict) else {"value": salary}
    inner = one(outer.get("value"))
    fields = posting | outer
    if isinstance(inner, dict):
        fields |= {"value": None} | {key: each for key, each in inner.items() if each}
    value, low, high = (_first(fields, keys) for keys in (_VALUES, _LOWS, _HIGHS))
    if not (value or low or high):
        return None
    if not (value or low):
        raise UnreadableError("has only a ceiling")
    written = [low, high] if low and high else [value or low]
    amounts, units, signs = zip(*map(_stated, written), strict=True)
    periods = {*map(_period, filter(None, (name_of(_first(fields, _UNITS)), *units)))}
    declared = (name_of(_first(fields, _CURRENCIES)) or "").upper()
    currencies = {_SIGNS.get(each, each) for each in {declared}.union(*signs) if each}
    if currencies & DOLLARS:
        currencies.discard("$")
    if len(periods) != 1:
        raise UnreadableError("has two periods" if periods else "has no period")
    if len(currencies) > 1:
        raise UnreadableError("has two currencies")
    return Pay(amounts[0][0], amounts[-1][-1], periods.pop(), next(iter(currencies), None), salary)


def _first(fields: Node, keys: tuple[str, ...]) -> Any:
    """The first value among `keys`. Zeros are skipped, because empty forms produce them."""
    values = (one(fields.get(key)) for key in keys)
    return next((each for each in values if each and str(each).strip("0., ")), None)


def _stated(value: Any) -> tuple[list[float], str | None, list[str]]:
    """One or two amounts, with the unit of time and the currencies that are written beside them."""
    if isinstance(value, Decimal):
        return [float(value)], None, []
    words = words_of(value)
    if len(words) > _LONGEST_SENTENCE or not (found := _SENTENCE.fullmatch(words)):
        known = re.search(r"\d", words)
        raise UnreadableError("is not an amount or a range" if known else "has no amount")
    low, low_thousands, high, high_thousands, unit = found.groups()
    # In `30-35k`, the k is for both.
    low_thousands = low_thousands or (high_thousands and amount_of(low) < 1_000)
    sums = (low, low_thousands), (high, high_thousands)
    amounts = [amount_of(text) * (1_000 if thousands else 1) for text, thousands in sums if text]
    return amounts, unit, [each.upper() for each in re.findall(_MONEY, words)]


def _period(unit: str) -> Period:
    if (period := _PERIODS.get(re.sub(r"^(per[ _]|/)", "", unit.casefold()))) is None:
        raise UnreadableError("has no known period")
    return period
