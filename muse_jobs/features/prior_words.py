"""The words that the prior compares. It learns no weights, so they are chosen with more care."""

import math
import re
from collections.abc import Iterator, Sequence

from muse_jobs.features.stems import stem, tokens
from muse_jobs.features.terms import GENDERS, Document
from muse_jobs.schema.table import Table

_REFERENCE = re.compile(r"\b[^\W\d]{0,8}\d{3}\w*")
_GRAM, _GRAMS_WEIGHT = 4, 0.5
"""The length of an n-gram, and the weight of all of a word's together."""
_TEXT_WEIGHT, _TEXT_WORDS = 0.5, 10
"""A text weighs no more than this many of its words would."""


def prior_words(table: Table, columns: Sequence[str]) -> Iterator[Document]:
    """Stems, of which the title's outweigh any text and bring their letter n-grams."""
    others_of = (table.texts(name) for name in columns if name != "title")
    for title, *texts in zip(table.texts("title"), *others_of, strict=True):
        parts = _REFERENCE.sub("", GENDERS.sub("", title or "")), " ".join(filter(None, texts))
        own, others = (dict.fromkeys(map(stem, tokens(each))) for each in parts)
        grams = {
            f"#{padded[start : start + _GRAM]}": _GRAMS_WEIGHT / math.sqrt(count)
            for padded, count in ((f" {word} ", len(word) + 3 - _GRAM) for word in own)
            for start in range(count)
        }
        weight = _TEXT_WEIGHT * min(1, math.sqrt(_TEXT_WORDS / max(len(others), 1)))
        yield dict.fromkeys(others, weight) | dict.fromkeys(own, 1.0) | grams
