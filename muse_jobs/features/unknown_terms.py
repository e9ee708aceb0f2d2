"""How many of a row's words and codes a model has no weights of its own for."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from muse_jobs.features import terms
from muse_jobs.features.categories import category_keys
from muse_jobs.features.columns import CATEGORICAL
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.features.prior_words import prior_words
from muse_jobs.schema.table import Table

_CHARACTERS_READ = 2_000
"""Of a text. It bounds the cost of a row."""


class TermCounts(NamedTuple):
    """A term counts once in a row. Codes are occupations, skills and other categories."""

    words: int = 0
    unknown_words: int = 0
    codes: int = 0
    unknown_codes: int = 0

    @classmethod
    def total(cls, counts: Iterable["TermCounts"]) -> Self:
        return cls(*map(sum, zip(*counts, strict=True)))


def count_terms(featuriser: Featuriser, row: Mapping[str, Any]) -> TermCounts:
    """Employers are left out, since most are too small for any model to know."""
    columns = featuriser.columns
    texts = {name: (row.get(name) or "")[:_CHARACTERS_READ] for name in columns["words"]}
    table = Table.from_rows([{**row, **texts}])
    (document,) = (prior_words if featuriser.is_prior else terms.words)(table, columns["words"])
    words = {word for word in document if not word.startswith("#")}  # Those are n-grams.
    skills = category_keys(table.lists("skills")[0])
    categories = {
        f"{CATEGORICAL[name].prefix}={key}"
        for name in columns["categorical"]
        if name != "employer"
        for key in category_keys(table.lists(name)[0])
    }
    return TermCounts(
        words=len(words),
        unknown_words=sum(word not in featuriser.words.index for word in words),
        codes=len(skills) + len(categories),
        unknown_codes=sum(key not in featuriser.skills.ids for key in skills)
        + sum(key not in featuriser.categorical.ids for key in categories),
    )
