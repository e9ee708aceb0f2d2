"""The ways to compare a cleaned title with a taxonomy's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from rapidfuzz import fuzz, process
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Array, Floats
from muse_jobs.occupations.parsing import Title
from muse_jobs.text.encoder import TextEncoder, unit
from muse_jobs.text.ngrams import gram_bags
from muse_jobs.text.normalising import folded


class Evidence(NamedTuple):
    labels: Floats
    """[titles, labels]: 1 for the same text."""
    occupations: tuple[Floats, ...] = ()
    """Further signals, each [titles, occupations]."""
    strangeness: Floats | float = 0.0
    """[titles]: from 0, to 1 for a title that shares no n-gram with any label."""


class Comparer(Protocol):
    def compare(self, titles: Sequence[Title]) -> Evidence: ...


class Fuzzy:
    """Edit similarity, whatever the order of the words."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = list(map(_sorted_words, labels))

    def compare(self, titles: Sequence[Title]) -> Evidence:
        asked = [_sorted_words(title.whole) for title in titles]
        return Evidence(process.cdist(asked, self._labels, scorer=fuzz.ratio) / np.float32(100))


@dataclass(frozen=True)
class Dense:
    """The cosine between a frozen encoder's vectors."""

    encoder: TextEncoder
    labels: Floats

    def compare(self, titles: Sequence[Title]) -> Evidence:
        return Evidence(self.encoder.encode([title.whole for title in titles]) @ self.labels.T)


@dataclass(frozen=True)
class Learned:
    """Cosines in a space where a taxonomy's synonyms were drawn together.

    A text's vector is the sum of its n-grams' rows. A `hybrid` matcher of format 1 adds a
    projection of the encoder's vector.
    """

    grams: Array
    idf: Floats
    table: Floats
    """[grams, width]"""
    labels: Floats
    centres: Floats
    """[occupations, width]"""
    preferred: Floats
    """[occupations, width]: the mean of its preferred labels."""
    crowding: Floats
    """[occupations]: how close its neighbours are. A crowded one is near many titles by chance."""
    encoder: TextEncoder | None = None
    projection: Floats | None = None
    """[encoder's width + 1, width]; the last row is the offset."""
    frozen_centres: Floats | None = None
    """[occupations, encoder's width]: the mean of the encoder's vectors of its labels."""

    def compare(self, titles: Sequence[Title]) -> Evidence:
        texts = [title.whole for title in titles]
        bags = gram_bags(texts, self.grams, self.idf)
        vectors, frozen = bags @ self.table, list[Floats]()
        if self.encoder:
            assert self.projection is not None and self.frozen_centres is not None
            embeddings = self.encoder.encode(texts)
            vectors += embeddings @ self.projection[:-1] + self.projection[-1]
            frozen.append(embeddings @ self.frozen_centres.T)
        vectors = unit(vectors)
        isolation = np.broadcast_to(-self.crowding, (len(titles), len(self.crowding)))
        signals = vectors @ self.centres.T, vectors @ self.preferred.T, isolation, *frozen
        return Evidence(vectors @ self.labels.T, signals, strangeness_of(bags))


def strangeness_of(bags: csr_array) -> Floats:
    return 1 - (bags * bags).sum(axis=1)


def _sorted_words(text: str) -> str:
    return " ".join(sorted(folded(text).split()))
