"""Character n-grams, weighted by TF-IDF."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.text.normalising import folded

_SIZES = (3, 4, 5)


def gram_checksums(texts: Sequence[str]) -> tuple[Array, Integers]:
    """The distinct n-grams of each text in turn, and the row of the text that each came from."""
    found = [sorted(set(chain(*map(_of_word, folded(text).split())))) for text in texts]
    rows = np.repeat(np.arange(len(texts)), [len(each) for each in found])
    return np.fromiter(chain(*found), np.uint32, len(rows)), rows


def gram_bags(texts: Sequence[str], grams: Array, idf: Floats) -> csr_array:
    """[texts, grams], for sorted `grams`. A row's squares sum to the share of it that is known."""
    checksums, rows = gram_checksums(texts)
    columns = np.searchsorted(grams, checksums).clip(max=len(grams) - 1)
    known = grams[columns] == checksums
    weights = np.where(known, idf[columns], idf.max())
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return csr_array((weights[known], (rows[known], columns[known])), (len(texts), len(grams)))


@lru_cache(maxsize=50_000)
def _of_word(word: str) -> tuple[int, ...]:
    padded = f" {word} "
    chunks = (padded[start : start + n] for n in _SIZES for start in range(len(padded) - n + 1))
    return tuple(zlib.crc32(chunk.encode()) for chunk in (*chunks, padded))
