"""Removing from a title the words that do not name an occupation, and correcting the rest."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, chain

from pydantic import BaseModel
from rapidfuzz import process
from rapidfuzz.distance import OSA

from muse_jobs.features.terms import GENDERS
from muse_jobs.text.normalising import gendered_forms, joined, key_of, normalise, words

_LONGEST_PHRASE = 4
LONGEST_ACRONYM = 4
_SHORTEST_TO_CORRECT = 7
"""A shorter word is too often one letter from another: `Maler` and `maker`, `Bauer` and `baker`."""
_INTACT = (_SHORTEST_TO_CORRECT - 1) // 2
"""One typing error leaves this many letters as they were, at the word's start or at its end."""
MOST_CHARACTERS = 2_000
"""Twice the longest title. Normalising turns some ligatures into 18 characters."""

_SEPARATOR = re.compile(r"\s[-/]|-\s|[\u2013\u2014|,;:(\[]")
_UNITS = "h|hrs?|std|k|uur|heures|hours|months?|mois|monate|meses|maanden|years?|ans?"
_AMOUNTS = re.compile(rf"\b\d+(?:[.,]\d+)?(?:[\s-]?(?:{_UNITS}))?\b", re.IGNORECASE)
_SENIORITY = """
senior, junior, sr, jr, medior, mid level, entry level, experienced, confirme, confirmee, debutant,
debutante, experimente, experimentee, erfahren, erfahrene, erfahrener, berufseinsteiger,
quereinsteiger, con experiencia, sin experiencia, ervaren, starszy, starsza, mlodszy, mlodsza
"""
_CONTRACTS = """
full time, part time, fulltime, parttime, permanent, temporary, temp, fixed term, freelance, remote,
hybrid, urgent, internship, intern, trainee, seasonal, maternity cover, apprenticeship, per annum,
cdi, cdd, interim, stagiaire, alternance, alternant, alternante, apprentissage, temps plein,
temps partiel, temps complet, mi temps, saisonnier, saisonniere, teletravail, vollzeit, teilzeit,
minijob, befristet, unbefristet, festanstellung, werkstudent, werkstudentin, praktikum, homeoffice,
gesucht, ab sofort, jornada completa, media jornada, jornada parcial, tiempo completo,
tiempo parcial, indefinido, temporal, practicas, remoto, tempo pieno, tempo indeterminato,
tempo determinato, voltijd, deeltijd, tijdelijk, bijbaan, heltid, deltid
"""
_NO_OCCUPATION = """
autre, desconocido, divers, inconnu, none, onbekend, other, otro, sans emploi, sonstiges, student,
etudiant, unbekannt, unemployed, unknown
"""
_NOISE = frozenset(each.strip() for each in f"{_SENIORITY},{_CONTRACTS}".split(","))
_TRADES = """
contract manager, stage manager, remote sensing, hybrid vehicle, hybrid vehicles, permanent way,
permanent makeup, temporary works, urgent care, senior care, senior living, junior school,
internship coordinator, apprenticeship coordinator, agence interim, d interim
"""
TRADE_PHRASES = frozenset(each.strip() for each in _TRADES.split(","))
"""In these, a word that usually tells of a contract or of seniority is part of the trade."""
_TRADE_WORDS_TOO = frozenset({"contract", "stage"})
_PLACEHOLDERS = frozenset(each.strip() for each in _NO_OCCUPATION.split(","))
_LINKS = frozenset({"a", "at", "bei", "en", "im", "in", "near", "oder", "or", "ou", "sur", "te"})
"""Words that are dropped with the phrase after them, as in `à Lyon` and `en CDI`."""


class Cleaner(BaseModel, frozen=True):
    """Keys and phrases are folded: in lower case, with no accents."""

    spellings: dict[str, str]
    """How the taxonomy writes each of its words, the commonest word first."""
    cities: frozenset[str] = frozenset()
    """A city at the start is kept, as in `pest controller`, unless a separator follows it."""
    towns: frozenset[str] = frozenset()
    """Many are also words, so a town is dropped only after a separator or a word such as `in`."""
    idioms: frozenset[str] = frozenset()
    """Phrases that are kept because a label has them: a droppable phrase with its neighbour, as in
    `stage manager`, or a whole label of droppable words, such as `intern`."""
    as_typed: bool = False
    """No typing error is corrected, and an acronym keeps its capitals. An encoder knows words that
    the taxonomy lacks, such as `toitures`, which would become `voitures`."""

    def __call__(self, title: str) -> str:
        text = normalise(title)[:MOST_CHARACTERS]
        text = gendered_forms(normalise(_AMOUNTS.sub(" ", GENDERS.sub(" ", text))))[0]
        parts = [words(part) for part in _SEPARATOR.split(text.lower())]
        typed, ends = list(chain(*parts)), set(accumulate(map(len, parts))) - {0}
        keys = list(map(key_of, typed))
        dropped: set[int] = set()
        for start, stop, phrase in phrases(keys):
            linked = start > 1 and keys[start - 1] in _LINKS
            is_noise = (
                phrase in _NOISE
                or (phrase in _PLACEHOLDERS and stop - start == len(keys))
                or (phrase in _TRADE_WORDS_TOO and (stop in ends or phrase not in self.spellings))
                or (phrase in self.cities and (start > 0 or stop in ends))
                or (phrase in self.towns and (linked or start in ends))
            )
            if is_noise and self.idioms.isdisjoint(with_neighbours(keys, start, stop)):
                dropped.update(range(start - linked, stop))
        kept = [place for place in range(len(keys)) if place not in dropped]
        if not kept and " ".join(keys) in self.idioms:
            kept = list(range(len(keys)))
        if self.as_typed and not text.isupper():
            capitals = {word.lower() for word in words(text) if word.isupper()}
            acronyms = {word for word in capitals if len(word) <= LONGEST_ACRONYM}
            typed = [word.upper() if word in acronyms else word for word in typed]
        return joined([self._spelt(keys[place]) or typed[place] for place in kept])

    def may_drop(self, phrase: str) -> bool:
        kinds = _NOISE, _TRADE_WORDS_TOO, _PLACEHOLDERS, self.cities, self.towns
        return any(phrase in kind for kind in kinds)

    def _spelt(self, key: str) -> str | None:
        if key not in self.spellings and not self.as_typed and len(key) >= _SHORTEST_TO_CORRECT:
            near = process.extractOne(key, self._alike(key), scorer=OSA.distance, score_cutoff=1)
            key = near[0] if near else key
        return self.spellings.get(key)

    def _alike(self, key: str) -> list[str]:
        """The few keys that could be one typing error away, the commonest first."""
        lengths = range(len(key) - 1, len(key) + 2)
        groups = (self._ranks.get((length, end), ()) for length in lengths for end in _ends(key))
        keys = self._keys
        return [keys[rank] for rank in sorted(chain(*groups))]

    @cached_property
    def _keys(self) -> list[str]:
        return list(self.spellings)

    @cached_property
    def _ranks(self) -> dict[tuple[int, str], list[int]]:
        """Places in `_keys`, by a key's length and each of its ends."""
        ranks = defaultdict(list)
        for rank, key in enumerate(self.spellings):
            for end in _ends(key):
                ranks[len(key), end].append(rank)
        return ranks


def _ends(key: str) -> tuple[str, str]:
    return f"{key[:_INTACT]}-", f"-{key[-_INTACT:]}"


def phrases(keys: list[str]) -> Iterator[tuple[int, int, str]]:
    """Every short run of words, with its start and stop."""
    for start in range(len(keys)):
        for stop in range(start + 1, min(start + _LONGEST_PHRASE, len(keys)) + 1):
            yield start, stop, " ".join(keys[start:stop])


def with_neighbours(keys: list[str], start: int, stop: int) -> list[str]:
    """A span with the word before it, and with the word after it, where those exist."""
    if stop - start == len(keys):
        return [" ".join(keys)]
    spans = (start - 1, stop), (start, stop + 1)
    return [" ".join(keys[first:last]) for first, last in spans if first >= 0 and last <= len(keys)]
