"""schema.org's `baseSalary`: an amount, a range or a sentence, at either of two depths."""

from decimal import Decimal
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.linked_data import name_of, one
from muse_training.datasets.importers.pay_sentences import Stated, period_named, stated_in
from muse_training.datasets.importers.values import Node, items_of, words_of
from muse_training.datasets.importers.wages import DOLLARS, Pay

_LOWS, _HIGHS, _VALUES = ("minValue", "minPrice"), ("maxValue", "maxPrice"), ("value", "price")
_CURRENCIES, _UNITS = ("currency", "priceCurrency", "salaryCurrency"), ("unitText", "unitCode")
PROPERTIES = frozenset({"baseSalary", *_LOWS, *_HIGHS, *_VALUES, *_CURRENCIES, *_UNITS})

_SIGNS = {"€": "EUR", "EURO": "EUR", "EUROS": "EUR", "£": "GBP"}


def pay_of(posting: Node) -> Pay | None:
    """The pay in a posting's `baseSalary` and `salaryCurrency`."""
    salary = one(posting.get("baseSalary"))
    outer = salary if isinstance(salary, dict) else {"value": salary}
    inner = one(outer.get("value"))
    fields = posting | outer
    if isinstance(inner, dict):
        fields |= {"value": None} | {
            key: each for key, each in inner.items() if each and items_of(each)
        }
    value, low, high = (_first(fields, keys) for keys in (_VALUES, _LOWS, _HIGHS))
    if not (value or low or high):
        return None
    if not (value or low):
        raise UnreadableError("has only a ceiling")
    written = [low, high] if low and high else [value or low]
    lows, highs, units, signs = zip(*map(_stated, written), strict=True)
    unit = words_of(name_of(_first(fields, _UNITS)))
    periods = set().union(*units, [period_named(unit)] if unit else [])
    declared = (name_of(_first(fields, _CURRENCIES)) or "").upper()
    currencies = {_SIGNS.get(each, each) for each in {declared}.union(*signs) if each}
    if currencies & DOLLARS:
        currencies.discard("$")
    if len(periods) != 1:
        raise UnreadableError("has two periods" if periods else "has no period")
    if len(currencies) > 1:
        raise UnreadableError("has two currencies")
    return Pay(lows[0], highs[-1], periods.pop(), next(iter(currencies), None), salary)


def _first(fields: Node, keys: tuple[str, ...]) -> Any:
    """The first value among `keys`. Zeros are skipped, because empty forms produce them."""
    values = (one(fields.get(key)) for key in keys)
    return next((each for each in values if each and str(each).strip("0., ")), None)


def _stated(value: Any) -> Stated:
    if isinstance(value, Decimal):
        return Stated(float(value), float(value), set(), set())
    return stated_in(words_of(name_of(value)))
