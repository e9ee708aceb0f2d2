"""Finding the part of a title that names the trade, among agencies, references and slang."""

import re
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel

from muse_jobs.features.terms import GENDERS
from muse_jobs.occupations.cleaning import LONGEST_ACRONYM, MOST_CHARACTERS, Cleaner
from muse_jobs.occupations.labels import Labels
from muse_jobs.text.normalising import (
    folded,
    gendered_forms,
    is_gender_pair,
    joined,
    key_of,
    normalise,
    words,
)

WHOLE_PART = "^"
"""Before a phrase of the glossary that counts only when it stands alone."""
_LONGEST_PHRASE = 5
_MOST_PAIRS = 2
_SHORTEST_ELEMENT, _COMPOUND_LENGTHS = 5, range(11, 50)
_SHORTEST_CUT_TITLE = 60
"""Feeds cut long titles short, France Travail's at 65 characters."""

_REFERENCE = re.compile(r"(?<!\w)#\w+|\b(?:ref|réf)\b\W{0,3}\w*\d\w*|\b[a-z]{1,8}\d{3,}\w*")
_ENDING = r"[eé]?e|e\.?s|ie|[flnrst]{1,2}e|[eè]res?|iere"
_FEMININE_ENDING = re.compile(
    rf"(?<=\w\w)(?:\s?\((?:{_ENDING})\)|(?:[.·]|\s?/)(?:{_ENDING})(?![\w']))"
)
_BETWEEN_PARTS = re.compile(
    r"\s-|-\s|[\u2013\u2014|,;:()\[\]@!]| (?:at|chez|bei|bij|recrute|(?:re)?cherche(?= une? )) "
)
_SHOUTED_END = re.compile(r"(?<=[a-zà-ÿ])(?: ?[/-] ?| )(?=[A-ZÀ-Þ]{3})([^a-zà-ÿ]{8,80})$")
_WITHIN_A_PART = re.compile(r"/| (?:or|ou|oder|cum|for|pour|für|para|voor) ")
_DANGLING = re.compile(r"(?: (?:and|or|in|for|et|ou|en|de|à|und))+$")
_BEFORE_A_SUPERIOR = re.compile(r"(?<!adjoint)(?<!adjointe) (?:to|du|au|des|del) ")
_ENDS_A_NAME = frozenset(
    """
    ag, agency, bhd, bv, co, company, conseil, conseils, consulting, corp, emploi, ett, gmbh, group,
    groupe, inc, interim, jobs, kg, learning, limited, llc, ltd, nv, partners, personal,
    personaldienstleistungen, personalservice, personnel, plc, recruiting, recruitment, recrutement,
    rh, sa, sarl, sas, sl, solutions, staffing, talent, talents, uitzendbureau, zeitarbeit
    """.replace(",", " ").split()
)
_STARTS_A_NAME = frozenset({"agence", "cabinet", "groupe", "grupo", "sarl", "sas", "societe"})
_OPENERS = frozenset({"an", "ein", "eine", "een", "recherche", "un", "una", "une"})


class Title(NamedTuple):
    whole: str
    main: str
    """The first part that names a trade, or else the whole. Both are cleaned."""
    names_a_trade: bool = True


class Parser(BaseModel, frozen=True):
    """Words and phrases are folded, as in `Cleaner`."""

    trades: frozenset[str]
    """The words that name a trade, such as `driver`, unlike `bus`."""
    generic: frozenset[str]
    """Those of them that say little alone, such as `manager`."""
    glossary: dict[str, str]
    """Abbreviations and slang, with the taxonomy's words for them. Noise has none."""

    def __call__(self, title: str, clean: Cleaner, labels: Labels) -> Title:
        """A title that is a label, or a long one's start, is left whole."""
        typed = _SHOUTED_END.sub(_name_apart, normalise(title)[:MOST_CHARACTERS])
        text = _in_one_gender(typed.lower())
        plain = clean(text.replace("/", " "))
        if folded(plain) in labels.rows_by_key:
            return Title(plain, plain)
        if len(title) >= _SHORTEST_CUT_TITLE and (label := labels.starting_with(folded(plain))):
            return Title(label, label)
        written = list(map(self._without_superior, _BETWEEN_PARTS.split(text)))
        parts = list(map(self._rewritten, written))
        keys = [folded(clean(part.replace("/", " "))).split() for part in parts]
        shouted = set() if typed.isupper() else {key_of(w) for w in words(typed) if w.isupper()}
        names = [self._is_a_name(*each, shouted, clean) for each in zip(written, keys, strict=True)]
        left = [place for place, own in enumerate(keys) if own and not names[place]]
        main = next((place for place in left if self.trades.intersection(keys[place])), None)
        if main is not None and not self.generic.issuperset(keys[main]):
            # The trade is clear, so a part that might be a name is not needed.
            left = [
                place
                for place in left
                if place == main or not self._may_be_a_name(written[place], keys[place], clean)
            ]
        if left:
            parts = [part for place, part in enumerate(parts) if place in left or not keys[place]]
        whole = _DANGLING.sub("", clean(" | ".join(parts).replace("/", " ")))
        if main is None:
            return Title(whole, whole, names_a_trade=False)
        pieces = (clean(self._rewritten(each)) for each in _WITHIN_A_PART.split(written[main]))
        named = (each for each in pieces if self.trades.intersection(folded(each).split()))
        return Title(whole, next(named, whole))

    def _without_superior(self, part: str) -> str:
        """An adviser to the mayor is no mayor."""
        own, *rest = _BEFORE_A_SUPERIOR.split(part, maxsplit=1)
        names_two = rest and all(
            self.trades.intersection(folded(each).split()) for each in (own, *rest)
        )
        return own if names_two else part

    def _rewritten(self, part: str) -> str:
        return "/".join(self._with_glossary(words(each)) for each in part.split("/"))

    def _with_glossary(self, typed: list[str]) -> str:
        keys = list(map(key_of, typed))
        if (alone := self.glossary.get(WHOLE_PART + " ".join(keys))) is not None:
            return alone
        kept, start = list[str](), int(len(keys) > 1 and keys[0] in _OPENERS)
        while start < len(keys):
            stops = range(min(start + _LONGEST_PHRASE, len(keys)), start, -1)
            stop = next((end for end in stops if " ".join(keys[start:end]) in self.glossary), None)
            new = words(self.glossary[" ".join(keys[start:stop])]) if stop else [typed[start]]
            kept += [word for word in new if not (stop and word in (*kept, *typed[stop:]))]
            start = stop or start + 1
        return joined(kept)

    def _is_a_name(self, part: str, cleaned: list[str], shouted: set[str], clean: Cleaner) -> bool:
        """An employer's or an agency's, by two signs of three: a mark such as `Ltd`, capitals in
        a title that has small letters, and a word that the taxonomy lacks."""
        keys = [key for key in folded(part).split() if not key.isdigit()]
        own = [key for key in cleaned if key not in _ENDS_A_NAME]
        is_strange = any(len(key) > LONGEST_ACRONYM and not _is_known(key, clean) for key in own)
        signs = _is_marked(keys) + shouted.issuperset(keys) + is_strange
        return len(keys) > 1 and signs >= 2 and self.trades.isdisjoint(own)

    def _may_be_a_name(self, part: str, cleaned: list[str], clean: Cleaner) -> bool:
        """It is marked as one, or the taxonomy has no word of it."""
        keys = [key for key in folded(part).split() if not key.isdigit()]
        if _is_marked(keys):
            return self.trades.isdisjoint(set(cleaned) - _ENDS_A_NAME) or keys[-1] in _ENDS_A_NAME
        return not any(_is_known(key, clean) for key in cleaned)


def _is_marked(keys: list[str]) -> bool:
    return len(keys) > 1 and (keys[0] in _STARTS_A_NAME or not _ENDS_A_NAME.isdisjoint(keys[1:]))


def _name_apart(end: re.Match[str]) -> str:
    """As in `Cariste EXEMPLE INTERIM`."""
    return f" | {end[1]}" if _is_marked(folded(end[1]).split()) else end[0]


def _is_known(key: str, clean: Cleaner) -> bool:
    """The taxonomy has the word, or its first or last element, as in `Gebäudereinigung`."""
    lengths = range(_SHORTEST_ELEMENT, len(key) - 2) if len(key) in _COMPOUND_LENGTHS else ()
    elements = (part for length in lengths for part in (key[:length], key[-length:]))
    return any(each in clean.spellings for each in (key, *elements))


def _in_one_gender(text: str) -> str:
    """A mark such as `H/F` ends a part, since an agency's name often follows it."""
    text = _FEMININE_ENDING.sub(" ", GENDERS.sub(" | ", _REFERENCE.sub(" ", text)))
    text = gendered_forms(text, is_gender_pair)[0].replace("/", " / ")
    for _ in range(_MOST_PAIRS):
        text = gendered_forms(text, is_gender_pair)[0]
    typed = text.split()  # As in `cuisinier cuisinière`, a pair may have no slash.
    repeats = (one.isalpha() and is_gender_pair(one, other) for one, other in pairwise(typed))
    return " ".join(
        word for word, repeat in zip(typed, (False, *repeats), strict=False) if not repeat
    )
