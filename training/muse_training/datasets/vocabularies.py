"""Choosing a vocabulary from bags that were made before it was known, a chunk at a time."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from itertools import count
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features.bags import Vocabulary
from muse_jobs.features.terms import Document

FEWEST_SEEKERS = 5
"""A model keeps a term, a place or a mean from seekers alone only if this many contribute."""
_TURNOVER = 0.02


class OwnBags(NamedTuple):
    """Some rows' weights, as they were given, over every term that those rows have."""

    terms: list[str]
    weights: csr_array

    @classmethod
    def of(cls, documents: Iterable[Document]) -> Self:
        index: dict[str, int] = defaultdict(count().__next__)
        ids, weights, offsets = array("i"), array("f"), array("i", [0])
        for document in documents:
            ids.extend(map(index.__getitem__, document))
            weights.extend(document.values())
            offsets.append(len(ids))
        shape = len(offsets) - 1, max(len(index), 1)
        return cls([*index], csr_array((weights, ids, offsets), shape=shape))

    def over(self, vocabulary: Vocabulary) -> csr_array:
        """What `vocabulary.bags` would give, if it has no buckets."""
        known, own = vocabulary.index, self.weights.tocoo()
        ids = np.array([known.get(term, -1) for term in self.terms], np.int32)[own.col]
        kept = ids >= 0
        ids, weights = ids[kept], own.data[kept].astype(np.float64)
        if vocabulary.idf:
            weights *= np.array(vocabulary.idf)[ids]
        bags = csr_array((weights, (own.row[kept], ids)), (own.shape[0], vocabulary.width))
        bags.data /= np.repeat(np.sqrt(bags.power(2).sum(axis=1)), np.diff(bags.indptr))
        return bags.astype(np.float32)


class TermCounts(NamedTuple):
    """In how many of some rows each term is."""

    rows: int
    counts: Mapping[str, int]

    @classmethod
    def of(cls, chunks: Iterable[OwnBags]) -> Self:
        rows, counts = 0, Counter[str]()
        for terms, weights in chunks:
            rows += weights.shape[0]
            counts.update(dict(zip(terms, np.bincount(weights.indices).tolist(), strict=True)))
        return cls(rows, counts)


def choose_vocabulary(
    seekers: TermCounts, ads: TermCounts, most: int, *, is_prior: bool, idf: bool = False
) -> Vocabulary:
    """The commonest terms of those that occur often enough."""
    counts = Counter(seekers.counts) + Counter(ads.counts)
    fewest_with_an_ad = 1 if is_prior else 2
    usable = (
        term
        for term, rows in counts.items()
        if rows >= (fewest_with_an_ad if term in ads.counts else FEWEST_SEEKERS)
    )
    kept = sorted(sorted(usable, key=lambda term: (-counts[term], term))[:most])
    if is_prior:  # It weighs by the ads alone, so that a few seekers change nothing.
        idfs = [_idf(ads.rows, ads.counts[term]) if term in ads.counts else 0.5 for term in kept]
    else:
        idfs = [_idf(seekers.rows + ads.rows, counts[term]) for term in kept]
    return Vocabulary(terms=kept, idf=idfs if idf and kept else None)


def extended(
    earlier: Vocabulary, chosen: Vocabulary, most: int, in_use: Container[str] = ()
) -> Vocabulary:
    """The `earlier` terms with their weights, and then those of `chosen` that there is room for.

    In a full vocabulary, a few new terms replace earlier ones that are no longer `in_use`.
    """
    new = [term for term in chosen.terms if term not in earlier.index]
    unused = [term for term in earlier.terms if term not in in_use]
    room = max(most - len(earlier.terms), 0)
    dropped = set(unused[: min(max(len(new) - room, 0), int(_TURNOVER * most))])
    terms = [term for term in earlier.terms if term not in dropped] + new[: room + len(dropped)]
    idf = dict(zip(chosen.terms, chosen.idf or (), strict=False))
    idf |= zip(earlier.terms, earlier.idf or (), strict=False)
    return Vocabulary(terms=terms, idf=[idf[term] for term in terms] if idf else None)


def _idf(rows: int, with_the_term: int) -> float:
    return round(math.log((1 + rows) / (1 + with_the_term)) + 1, 4)
