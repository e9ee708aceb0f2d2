"""Normalising labels and titles alike: whitespace, words and gendered forms."""

import re
import unicodedata
from collections.abc import Callable
from itertools import islice, takewhile
from operator import eq

from muse_jobs.features.terms import fold
from muse_jobs.schema.marks import INVISIBLE

_MOST_SLASHES, _LONGEST_FORM = 4, 20
"""These bound the work on a long title."""
_LONGEST_ENDING = 5

_APOSTROPHE = re.compile("[\u2018\u2019\u02bc`]")
_WORD = re.compile(r"[^\s+#']+(?:[+#]+|'(?=\w))?")  # C++ and C# are not C; d'engins is two words.
# Serveur(se), Ingénieur·e, Bäcker/-in, Lehrer*innen, camarero/a, Kaufmann/-frau.
_ENDING = r"(?:e|[fnlst]{1,2}e|euse|[è]re|iere|ière|t?rice|ive|ve|enne|in|innen|frau|r|a|as|ka)s?"
_FEMININE_ENDING = re.compile(
    rf"(?<=\w\w)(?:\s?\(-?{_ENDING}\)|(?:/-?|[*:·._]|-(?!in\b)){_ENDING}(?![\w']))", re.IGNORECASE
)
_GENDER_ENDINGS = (
    ("", "|a|e|[fnlst]e|es|ess|essa|in|ka|s?se|ster"),
    ("e?ur|ore?|er", "euse|r?ice|eresse|r?ess|riz|ster|e"),
    ("f|x|c", "ve|se|que"),
    ("[aeoy]|[eo]s|ek", "a|as|in|ka"),
    ("mann?", "woman|maid|frau|vrouw"),
)
_GENDER_PAIR = re.compile(
    "|".join(
        rf"(?P<stem{n}>\S{{1,40}}?)(?:{masculine}) (?P=stem{n})(?:{feminine})"
        for n, (masculine, feminine) in enumerate(_GENDER_ENDINGS)
    )
)


def normalise(text: str) -> str:
    """With one form of each character, and single spaces."""
    text = _APOSTROPHE.sub("'", INVISIBLE.sub("", unicodedata.normalize("NFKC", text)))
    return " ".join(text.split())


def words(text: str) -> list[str]:
    spaced = "".join(
        " " if unicodedata.category(each)[0] in "PSC" and each not in "+#'" else each
        for each in text
    )
    return _WORD.findall(spaced)


def key_of(word: str) -> str:
    return fold(word).rstrip("'")


def folded(text: str) -> str:
    """What is left of a text without capitals, accents and punctuation."""
    return " ".join(map(key_of, words(text)))


def joined(parts: list[str]) -> str:
    return " ".join(parts).replace("' ", "'")


def _same_stem(one: str, other: str) -> bool:
    one, other = (fold(word).partition("-")[0] or word for word in (one, other))
    shared, shortest = sum(takewhile(bool, map(eq, one, other))), min(len(one), len(other))
    is_stem = shared == shortest or shared >= max(3, shortest - 4)
    return is_stem and max(len(one), len(other)) - shared <= _LONGEST_ENDING


def is_gender_pair(one: str, other: str) -> bool:
    """The same word, or its two genders. `Car` and `carpet` share a stem, and are neither."""
    keys = [fold(word).partition("-")[0] for word in (one, other)]
    if not "".join(keys).isascii():
        return _same_stem(one, other)
    return any(_GENDER_PAIR.fullmatch(" ".join(order)) for order in (keys, keys[::-1]))


def gendered_forms(text: str, is_pair: Callable[[str, str], bool] = _same_stem) -> list[str]:
    """Both forms of a masculine/feminine pair, or else the text alone. Other slashes stay.

    The pair may be whole (`chef de rang/cheffe de rang`) or share the words around it
    (`Technicien / Technicienne de production`). A bare ending, as in `Serveur(se)`, is dropped.
    """
    text = _FEMININE_ENDING.sub("", text)
    for slash in islice(re.finditer("/", text), _MOST_SLASHES):
        before, after = text[: slash.start()].split(), text[slash.end() :].split()
        for size in range(min(len(before), len(after), _LONGEST_FORM), 0, -1):
            left, right = before[-size:], after[:size]
            if 2 * sum(map(is_pair, left, right)) > size:
                return [" ".join([*before[:-size], *form, *after[size:]]) for form in (left, right)]
    return [text]
