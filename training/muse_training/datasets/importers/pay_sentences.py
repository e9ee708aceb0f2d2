"""Pay as people write it, in English, French, German, Dutch and Spanish.

Every word before the extras must be known, so that a bonus or a meal voucher is not taken for pay.
"""

import re
from typing import NamedTuple

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.wages import AMOUNT, Period, amount_of, with_extra_months
from muse_training.datasets.importers.working_time import kinds_in, mentions_hours

_PERIODS = {
    word: period
    for period, words in {
        Period.HOUR: "hour hourly hr hur h ph heure horaire stunde std stundlich stundenlohn uur "
        "uurloon hora",
        Period.DAY: "day daily jour journalier tag taglich tagessatz dag dia diario",
        Period.WEEK: "week weekly wee wk pw semaine hebdomadaire woche wochentlich semana semanal",
        Period.MONTH: "month monthly mon mo pcm mois mensuel mensuels mensuelle monat monatlich "
        "mtl monatsgehalt maand mnd maandelijks maandsalaris mes mensual mensuales",
        Period.YEAR: "year yearly yr annual annually annum ann pa an annee annuel annuels annuelle "
        "jahr jahrlich jahresgehalt jaar jaarlijks jaarsalaris ano anual anuales",
    }.items()
    for word in words.split()
}
_CURRENCIES = {
    **dict.fromkeys(("€", "e", "euro", "euros"), "EUR"),
    **{code: code.upper() for code in ("eur", "gbp", "usd", "chf", "cad", "aud", "nzd", "$")},
    "£": "GBP",
}
_BETWEEN = {"-", "\u2013", "\u2014", "to", "and", "a", "et", "bis", "und", "tot", "en", "y"}
_FILLERS = """per gross salary pay rate base basic from between about starting at salaire
remuneration taux fixe brut bruts brute de d l la par entre partir environ brutto gehalt pro je im
von ab zwischen ca circa bruto salaris van vanaf tussen p salario sueldo brutos por al desde"""
_KNOWN = {*_PERIODS, *_CURRENCIES, *_BETWEEN, *_FILLERS.split()}
_TOKEN = re.compile(rf"({AMOUNT})( ?k(?=e?\b|eur))?|[a-z]+|[^\s/.,:;()'\u2019_]")
_MONTHS = re.compile(r"(?:\b(?:sur|en) |x ?)(1\d(?:[.,]\d+)?)(?: ?(?:mois|pagas))?\b")
_EXTRAS = re.compile(
    r"\+|\b(?:plus|depending|doe|negotiable|selon|suivant|en fonction|avec|hors|negoci\w*|je nach"
    r"|zzgl|afhankelijk|excl\w*|segun)\b"
)
_PREAMBLE = re.compile(r"^(?:\w+ )?(?:selon|suivant) (?:profil|experience)\b")
_CENTS = re.compile(r"(\d)€(\d\d)(?![\d,.h])")
"""As in `12€50`."""
_NET = re.compile(r"\b(?:net|nets|nette|netto|netos?)\b")
_CEILING = re.compile(r"\b(?:up ?to|max\w*|jusqu|bis|tot|hasta)\b")
_LONGEST = 300


class Stated(NamedTuple):
    low: float
    high: float
    periods: set[Period]
    currencies: set[str]


def stated_in(words: str) -> Stated:
    """From the result of `words_of`."""
    if not re.search(r"\d", words):
        raise UnreadableError("has no amount")
    if _NET.search(words):
        raise UnreadableError("is net of tax")
    start = _CENTS.sub(r"\1,\2€", _PREAMBLE.sub("", words[:_LONGEST]))
    head, *extras = _EXTRAS.split(start, maxsplit=1)
    months = _MONTHS.search(head)
    head = re.sub(r"\bp\. ?a\b", "pa", re.sub(r"\ban hour\b", "hour", _MONTHS.sub(" ", head)))
    tokens = list(_TOKEN.finditer(head))
    places = [place for place, token in enumerate(tokens) if token[1]]
    others = {token[0] for token in tokens if not token[1]}
    if len(places) == 1 and _CEILING.search(head):
        raise UnreadableError("has only a ceiling")
    periods = {_PERIODS[word] for word in others if word in _PERIODS}
    is_amount = len(places) == 1 or (
        len(places) == 2 and _BETWEEN & {token[0] for token in tokens[places[0] : places[1]]}
    )
    # In `12 € - 35h`, the second number is not pay. Nor need pay for other hours be this ad's.
    has_hours = re.search(r"\d ?(?:h|heures)\b", head) or (
        periods != {Period.HOUR}
        and any(mentions_hours(each) or kinds_in([each]) for each in extras)
    )
    if not is_amount or has_hours or not others <= _KNOWN or len(words) > _LONGEST:
        raise UnreadableError("is not an amount or a range")
    first, last = tokens[places[0]], tokens[places[-1]]
    low, high = amount_of(first[1]), amount_of(last[1])
    low *= 1_000 if first[2] or (last[2] and low < 1_000) else 1  # In `30-35k`, k is for both.
    high *= 1_000 if last[2] else 1
    if periods == {Period.MONTH}:
        count = (
            amount_of(months[1]) if months else 12 + bool(re.search(r"13 ?i?e(me)? mois", words))
        )
        low, high = with_extra_months(low, count), with_extra_months(high, count)
    return Stated(low, high, periods, {_CURRENCIES[word] for word in others if word in _CURRENCIES})


def period_named(words: str) -> Period:
    found = {_PERIODS.get(word) for word in re.findall("[a-z0-9]+", words) if word not in _BEFORE}
    if len(found) != 1 or (period := found.pop()) is None:
        raise UnreadableError("has no known period")
    return period


_BEFORE = _KNOWN - _PERIODS.keys()
