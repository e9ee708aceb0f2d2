"""Weekly hours and full or part time, in English, French, German, Dutch and Spanish."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from muse_jobs.io.tables.problems import UnreadableError

_MOST_HOURS = 84
_LONGEST_SHIFT = 12
_LONGEST_TEXT = 300

_OR = r"[ /-]+(?:(?:or|and|oder|und|of|en|ou|o) )?"
_FULL = (
    rf"full(?:[ _-]?time|(?={_OR}part[ _-]?time))|temps[ _-](?:plein|complet)|plein[ _-]temps"
    rf"|voll(?:zeit\w*|(?={_OR}teilzeit))|vol(?:tijd\w*|(?={_OR}deeltijd))"
    r"|(?:jornada|tiempo)[ _-]complet[ao]|tempo[ _-](?:pieno|in(?:teiro|tegral))|heltid"
)
_PART = (
    rf"part(?:[ _-]?time|(?={_OR}full[ _-]?time))|temps[ _-](?:partiel|non complet)|mi[ _-]temps"
    rf"|teil(?:zeit\w*|(?={_OR}vollzeit))|deel(?:tijd\w*|(?={_OR}voltijd))|halbtags|half[ -]time"
    r"|(?:jornada|tiempo)[ _-]parcial|media[ _-]jornada|medio[ _-]tiempo"
    r"|tempo[ _-]par(?:ziale|cial)|meio[ _-]per[ií]odo|deltid|osa-aika\w*|niepe[lł]ny etat"
    r"|(?:(?<=plein ou )|(?<=complet ou )|(?<=/)|(?<=/ ))partiel|(?<=complet[ao] o )parcial"
)
_KIND = re.compile(rf"\b(?:[aà] )?(?:(?P<full>{_FULL})|{_PART})(?![^\W_])", re.IGNORECASE)
_SMALL_JOB = re.compile(r"\b(?:mini-?job|geringf.gig|werkstudent|bijbaan)", re.IGNORECASE)
_JOINING = re.compile(
    r"^(?:[\W_]|(?:or|and|oder|und|of|en|ou|et|o|y|in|job|position|role|work|employee|employment"
    r"|poste|emploi)\b)*",
    re.IGNORECASE,
)

_NUMBER = r"\d{1,4}(?:[.,]\d+)?(?: ?h\d+|:\d\d)?"
_UNIT = r"(?:hours?|hrs?|hur|heures?|(?:wochen)?stunden|std|uur|uren|horas?|h|u)(?![a-z])\.?"
_WEEK = (
    r"week(?:ly)?|wk|p[./]?w|semaine|sem|hebdo(?:madaires?)?|woche|wo|wochentlich|wochenstunden"
    r"|wochenarbeitszeit|wekelijks|werkweek|semana(?:l|les)?"
)
_HOURS = re.compile(
    rf"(?<![\d:.,/])(?P<low>{_NUMBER})(?: ?{_UNIT})?"
    rf"(?: ?(?:[-\u2013\u2014]|to|and|a|et|bis|und|tot|en|y) ?(?P<high>{_NUMBER})(?: ?{_UNIT})?)?"
    rf"(?P<weekly>[ /(-]*(?:(?:per|an?|each|par|pro|je|in|der|die|de|la|por|p\.?) )*(?:{_WEEK})\b)?"
)
_LABEL = re.compile(
    rf"(?:[\W_]|\b(?:{_WEEK}|hours|working|about|approx|approximately|around|average|between|from"
    r"|environ|entre|de|duree|ca|circa|etwa|zwischen|von|mit|arbeitszeit|gemiddeld|ongeveer|tussen"
    r"|van|jornada|unas|or|oder|of|ou|o)\b)*"
)
_BOUND = re.compile(
    r"\b(?:up ?to|max\w*|min\w*|least|than|over|under|jusqu.a|partir de|moins|plus de|bis(?: zu)?"
    r"|ab|tot|vanaf|hasta|desde|menos)\W*(?:of |de )?$"
)
_OTHER_PERIOD = re.compile(
    r"\b(?:days?|daily|shifts?|month\w*|years?|annu\w*|fortnight\w*|jours?|mois|mensu\w*|ans?|tag"
    r"|taglich|monat\w*|mtl|jahr\w*|dag|maand\w*|jaar|dias?|diarias|mes|ano|anuales|am|pm|[jdm]"
    r"|per|every|each|par|pro|je|im|por|cada|bi-?weekly|quincena\w*)\b"
)


class WorkingTime(NamedTuple):
    hours: float | None = None
    full_time: bool | None = None
    has_unread_hours: bool = False
    """The ad states hours that could not be read, so none may be assumed."""


def kinds_in(texts: Iterable[str]) -> set[bool]:
    """True if the texts say full time, and False if they say part time. They may say both."""
    text = "; ".join(texts)
    kinds = {bool(found["full"]) for found in _KIND.finditer(text)}
    return kinds | {False} if _SMALL_JOB.search(text) else kinds


def without_kinds(text: str) -> str:
    """`CDI` for `CDI à temps plein`."""
    if not _KIND.search(text):
        return text
    return _JOINING.sub("", _KIND.sub("", text)).rstrip(" ,;/|()_-\u2013")


def mentions_hours(text: str) -> bool:
    return bool(re.search(rf"\d ?{_UNIT}(?!/f\b)", text.lower()))


def weekly_hours(words: str, full_time: bool | None) -> float | None:
    """From the result of `words_of`. A range gives its middle, and `part time` gives None."""
    rest = _KIND.sub("", words[:_LONGEST_TEXT])
    if not re.search(r"\d", words) and (not words or kinds_in([words])):
        return None
    mentions = list(_HOURS.finditer(rest))
    weekly = [each for each in mentions if each["weekly"]]
    if len(weekly or mentions) != 1:
        raise UnreadableError("is not a number of hours a week")
    (found,) = weekly or mentions
    before, after = rest[: found.start()], rest[found.end() :]
    low, high = _number(found["low"]), _number(found["high"] or found["low"])
    if _BOUND.search(before) or re.match(r"\+| ?(?:max|min)", after):
        raise UnreadableError("is only a floor or a ceiling")
    if re.search(rf"\d ?(?:{_UNIT})? ?(?:or|ou|oder|of|o|x) ?$", before):
        raise UnreadableError("is not a number of hours a week")
    if not weekly:
        is_hours = mentions_hours(found[0]) or not after.strip(" .)")
        if not (is_hours and _LABEL.fullmatch(before)) or _OTHER_PERIOD.search(after):
            raise UnreadableError("is not a number of hours a week")
        if not re.search(rf"\b(?:{_WEEK})\b", before) and _fits_a_day(found, low, high, full_time):
            raise UnreadableError("could be the hours of a day")
    if not 1 <= low <= high <= _MOST_HOURS:
        raise UnreadableError(f"is not from 1 to {_MOST_HOURS} hours a week")
    if high > 2 * low:
        raise UnreadableError("is a range of over twofold")
    return round((low + high) / 2, 2)


def _fits_a_day(found: re.Match[str], low: float, high: float, full_time: bool | None) -> bool:
    """As `9h-17h` does, and `8 hours` in full time."""
    if high > 24:
        return False
    if ":" in found[0] or found["low"].startswith("0"):
        return True
    if found["high"]:
        return low <= _LONGEST_SHIFT + 2 or not re.search("hour|hr|st|uur", found[0])
    return bool(full_time) and high <= _LONGEST_SHIFT


def _number(text: str) -> float:
    hours, _, minutes = re.sub(" ?h", ":", text).partition(":")
    if minutes and (len(minutes) != 2 or int(minutes) > 59):
        raise UnreadableError("is not hours and minutes")
    return float(hours.replace(",", ".")) + int(minutes or 0) / 60
