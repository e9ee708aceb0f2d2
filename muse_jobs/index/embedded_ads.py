"""What a seeker's history needs of each past ad, so that none need be embedded twice."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features.bags import Terms, stacked
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.numeric.arrays import Floats, Integers

EMBEDDED = "embedded"
"""The column in which a past ad may bring its `EmbeddedAd`. It then needs no other but its id."""


class Embedded(Protocol):
    """A segment, or `EmbeddedAds`."""

    @property
    def vectors(self) -> Floats: ...
    @property
    def words(self) -> csr_array: ...
    @property
    def categorical(self) -> csr_array: ...


class EmbeddedAd(NamedTuple):
    vector: Floats
    words: Terms
    categorical: Terms

    @classmethod
    def each_of(cls, ads: Embedded, rows: Integers) -> list[Self]:
        """They are views, which keep the whole of `ads` in memory."""
        vectors = (ads.vectors[row] for row in rows.tolist())
        return [*map(cls, vectors, _bags(ads.words, rows), _bags(ads.categorical, rows))]

    def copy(self) -> "EmbeddedAd":
        return EmbeddedAd(self.vector.copy(), self.words.copy(), self.categorical.copy())


class EmbeddedAds(NamedTuple):
    vectors: Floats
    words: csr_array
    categorical: csr_array

    @classmethod
    def of(cls, ads: Sequence[EmbeddedAd], featuriser: Featuriser) -> Self:
        vectors, words, categorical = zip(*ads, strict=True)
        return cls(
            np.concatenate(vectors).reshape(len(ads), -1),
            stacked(words, featuriser.words.width),
            stacked(categorical, featuriser.categorical.width),
        )


def _bags(bags: csr_array, rows: Integers) -> list[Terms]:
    ids, weights = bags.indices, bags.data
    spans = map(slice, bags.indptr[rows].tolist(), bags.indptr[rows + 1].tolist())
    return [Terms(ids[span], weights[span]) for span in spans]
