"""Common trades in five languages, so that a query in one finds ads in another."""

from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

from muse_jobs.features.stems import stem
from muse_jobs.queries.phrases import content_words

_LANGUAGES = "en", "fr", "de", "es", "nl"
_WITH_COMPOUNDS = "de", "nl"


@dataclass(frozen=True)
class Phrasebook:
    """Into the language that most of a market's titles are in. It is empty if none of them is."""

    translations: dict[str, str]
    """By the stems of a form that no title has."""
    trades: list[list[str]]
    """The words of each trade in that language."""
    has_compounds: bool

    @classmethod
    def for_titles(cls, titles: list[list[str]]) -> Self:
        having = defaultdict(set)
        for number, words in enumerate(titles):
            for word in words:
                having[stem(word)].add(number)
        lines = (files(__package__) / "phrasebook.txt").read_text(encoding="utf-8").splitlines()
        rows = [[own.split(", ") for own in line.split("; ")] for line in lines if line[0] != "#"]
        forms = (form for row in rows for own in row for form in own)
        stems = {form: [*map(stem, content_words(form))] for form in forms}
        known = {form for form in stems if set.intersection(*map(having.__getitem__, stems[form]))}
        counts = [sum(not known.isdisjoint(row[n]) for row in rows) for n in range(len(_LANGUAGES))]
        if not max(counts):
            return cls({}, [], has_compounds=False)
        home = counts.index(max(counts))
        at_home = {" ".join(stems[form]) for row in rows for form in row[home]}
        translations = {
            key: next((own for own in row[home] if own in known), row[home][0])
            for row in rows
            for foreign in row
            for form in foreign
            if form not in known and (key := " ".join(stems[form])) not in at_home
        }
        trades = [content_words(form) for row in rows for form in row[home]]
        return cls(translations, trades, _LANGUAGES[home] in _WITH_COMPOUNDS)
