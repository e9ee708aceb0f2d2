"""An inverted index of a segment's titles, employers and texts, scored by BM25F.

A search library would take document frequencies and mean lengths from the segment at hand, so a
score would depend on the sharding and on recent writes. Here both come from the model.
"""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array, csr_array

from muse_jobs.features.stems import PAIRING, is_suffix, stem, term_of, tokens
from muse_jobs.features.terms import GENDERS
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.schema.table import Table

FIELD_WEIGHTS = {"title": 6.0, "employer": 4.0, "text": 1.0}
_K1, _B = 1.2, 0.6


class Words(NamedTuple):
    """One column of a table, word by word."""

    distinct: list[str]
    ids: Integers
    """Into `distinct`."""
    offsets: Integers
    """[rows + 1]"""

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Self:
        index: dict[str, int] = defaultdict(count().__next__)
        ids, offsets = array("i"), array("q", [0])
        for text in texts:
            ids.extend(map(index.__getitem__, tokens(text) if text else ()))
            offsets.append(len(ids))
        return cls(list(index), np.array(ids, np.int32), np.array(offsets, np.int64))

    @property
    def rows(self) -> Integers:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    @property
    def terms(self) -> Array:
        """One for each of `distinct`."""
        return np.array([*map(term_of, self.distinct)], np.uint64)


@dataclass(frozen=True)
class TextIndex:
    terms: Array
    """Sorted hashes."""
    impacts: csr_array
    """[terms, ads]: the saturated frequency, from 0 to 1."""

    @classmethod
    def of(cls, fields: Mapping[str, Words], mean_lengths: Mapping[str, float]) -> Self:
        parts = []
        for name, words in fields.items():
            lengths, rows, own = np.diff(words.offsets), words.rows, words.terms
            norms = 1 - _B + _B * lengths / mean_lengths[name]
            suffixes = np.array([*map(is_suffix, words.distinct)], np.bool_)
            seconds = np.flatnonzero(suffixes[words.ids[1:]] & (rows[1:] == rows[:-1])) + 1
            pairs = own[words.ids[seconds - 1]] * np.uint64(PAIRING) + own[words.ids[seconds]]
            terms, columns = np.unique(np.append(own, pairs), return_inverse=True)
            columns = columns.astype(np.int32)
            places = (
                np.append(columns[words.ids], columns[len(own) :]),
                np.append(rows, rows[seconds]),
            )
            # Counted first, so that a weight does not depend on the order of a sum.
            counts = csr_array(
                (np.ones(len(places[0]), np.float32), places), (len(terms), len(norms))
            )
            counts.data *= (FIELD_WEIGHTS[name] / norms).astype(np.float32)[counts.indices]
            parts.append((terms, counts))
        terms = np.unique(np.concatenate([own for own, _ in parts]))
        first, *others = (
            _spread(counts, terms.searchsorted(own), len(terms)) for own, counts in parts
        )
        impacts = sum(others, first)
        impacts.data /= impacts.data + np.float32(_K1)
        return cls(terms, impacts)

    @classmethod
    def merged(cls, parts: Sequence[tuple[Self, Integers]], order: Integers) -> Self:
        """The given rows of each part, one after another, and then put in `order`."""
        new_rows, start, entries = np.argsort(order).astype(np.int32), 0, []
        terms = np.unique(np.concatenate([part.terms for part, _ in parts]))
        for part, rows in parts:
            moved = np.full(part.impacts.shape[1], -1, np.int32)
            moved[rows], start = new_rows[start : start + len(rows)], start + len(rows)
            own = part.impacts.tocoo()
            kept = moved[own.col] >= 0
            new_terms = terms.searchsorted(part.terms).astype(np.int32)
            entries.append((own.data[kept], new_terms[own.row[kept]], moved[own.col[kept]]))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        impacts = coo_array((values, tuple(places)), (len(terms), len(order))).tocsr()
        used = np.flatnonzero(np.diff(impacts.indptr))
        return cls(terms[used], impacts[used])

    def postings(self, term: int) -> tuple[Integers, Floats]:
        """The rows that have the term, with its impact in each."""
        key, offsets = np.uint64(term), self.impacts.indptr
        place = int(self.terms.searchsorted(key))
        is_there = place < len(self.terms) and self.terms[place] == key
        span = slice(offsets[place], offsets[place + 1]) if is_there else slice(0)
        return self.impacts.indices[span], self.impacts.data[span]


def searched_fields(ads: Table) -> dict[str, Words]:
    titles = [title and _once_each(title) for title in ads.texts("title")]
    return {
        name: Words.of(titles if name == "title" else ads.texts(name)) for name in FIELD_WEIGHTS
    }


@lru_cache(maxsize=1 << 16)
def _once_each(title: str) -> str:
    """So that `Vendeur / Vendeuse (H/F)` is exactly as relevant as `Vendeur`."""
    return " ".join({stem(word): word for word in tokens(GENDERS.sub("", title))}.values())


def _spread(counts: csr_array, places: Integers, height: int) -> csr_array:
    """Moves each row to its place, in the same order, among empty rows."""
    lengths = np.zeros(height + 1, counts.indptr.dtype)
    lengths[places + 1] = np.diff(counts.indptr)
    arrays = counts.data, counts.indices, lengths.cumsum(dtype=lengths.dtype)
    return csr_array(arrays, (height, counts.shape[1]))
