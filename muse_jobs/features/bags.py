"""Bags of terms: sparse rows of unit length over a vocabulary."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from muse_jobs.features.categories import category_key
from muse_jobs.numeric.arrays import Floats, Integers
from muse_jobs.numeric.intrinsics import prefetch
from muse_jobs.numeric.kernels import kernel

_AHEAD = 8


class Terms(NamedTuple):
    """One bag."""

    ids: Integers
    weights: Floats

    def copy(self) -> "Terms":
        return Terms(self.ids.copy(), self.weights.copy())


NO_TERMS = Terms(np.empty(0, np.int32), np.empty(0, np.float32))


class Vocabulary(BaseModel, frozen=True):
    terms: list[str] = []
    idf: list[float] | None = None
    buckets: int = 0
    """How many ids unknown terms are hashed to. With none, they are dropped."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms)}

    @property
    def width(self) -> int:
        """At least 1, so that padding always has a row to point at."""
        return max(len(self.terms) + self.buckets, 1)

    def bags(self, documents: Iterable[Mapping[str, float]]) -> csr_array:
        """[documents, width]"""
        idf = self.idf
        ids: list[int] = []
        weights: list[float] = []
        offsets = [0]
        for document in documents:
            known = sorted(self._known(document))
            row = [weight * idf[term] if idf else weight for term, weight in known]
            length = math.hypot(*row)
            ids += [term for term, _ in known]
            weights += [weight / length for weight in row]
            offsets.append(len(ids))
        arrays = np.array(weights, np.float32), np.array(ids, np.int32), np.array(offsets, np.int32)
        return csr_array(arrays, shape=(len(offsets) - 1, self.width))

    def _known(self, document: Mapping[str, float]) -> list[tuple[int, float]]:
        index = self.index
        known = [(index[term], weight) for term, weight in document.items() if term in index]
        if not self.buckets:
            return known
        hashed = {
            len(index) + zlib.crc32(term.encode()) % self.buckets: weight
            for term, weight in document.items()
            if term not in index
        }
        return [*known, *hashed.items()]


class Categories(Vocabulary, frozen=True):
    """A vocabulary that is looked up by category key.

    A model of format 1 has its terms as written, and may have learned several spellings of one
    category. It does not record which was commonest, so a key gets the ids of them all.
    """

    @cached_property
    def ids(self) -> dict[str, list[int]]:
        ids: dict[str, list[int]] = {}
        for position, term in enumerate(self.terms):
            ids.setdefault(category_key(term), []).append(position)
        return ids

    def _known(self, document: Mapping[str, float]) -> list[tuple[int, float]]:
        ids = self.ids
        return [(term, weight) for key, weight in document.items() for term in ids.get(key, ())]


def terms_of(bags: csr_array, row: int) -> Terms:
    span = slice(bags.indptr[row], bags.indptr[row + 1])
    return Terms(bags.indices[span].astype(np.int32, copy=False), bags.data[span])


def stacked(bags: Sequence[Terms], width: int) -> csr_array:
    ids, weights = zip(*bags, strict=True)
    offsets = np.cumsum([0, *map(len, ids)], dtype=np.int32)
    return csr_array((np.concatenate(weights), np.concatenate(ids), offsets), (len(bags), width))


def padded(bags: csr_array) -> tuple[Integers, Floats]:
    """Ids and weights, each [rows, longest bag]. Padding is id 0 with weight 0."""
    lengths = np.diff(bags.indptr)
    filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    ids, weights = np.zeros(filled.shape, np.int64), np.zeros(filled.shape, np.float32)
    ids[filled], weights[filled] = bags.indices, bags.data
    return ids, weights


def overlap(parts: Sequence[tuple[csr_array, Integers]], terms: Terms) -> Floats:
    """The inner product of `terms` with some rows of each part, one part after another."""
    products, start = np.zeros(sum(len(rows) for _, rows in parts), np.float32), 0
    if len(terms.ids):
        dense = np.zeros(parts[0][0].shape[1], np.float32)
        dense[terms.ids] = terms.weights
        for bags, rows in parts:
            _products(bags.indptr, bags.indices, bags.data, rows, dense, products[start:])
            start += len(rows)
    return products


@kernel()
def _products(
    offsets: Integers, ids: Integers, weights: Floats, rows: Integers, dense: Floats, out: Floats
) -> None:
    for number, row in enumerate(rows):
        if number + 2 * _AHEAD < len(rows):
            prefetch(offsets, rows[number + 2 * _AHEAD])
            prefetch(ids, offsets[rows[number + _AHEAD]], 2)
            prefetch(weights, offsets[rows[number + _AHEAD]], 2)
        total = np.float32(0)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total += weights[entry] * dense[np.uint32(ids[entry])]
        out[number] = total
