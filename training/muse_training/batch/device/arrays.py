"""What the device is given and gives back. Workers that have no torch make and read these."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask
from muse_jobs.numeric.rows import joined_rows


@dataclass(frozen=True)
class Rows:
    """Columns with one row an ad or a seeker."""

    vectors: Floats
    reranker_embeddings: Floats
    """[rows, embedding], of the one reranker that the job uses."""
    dense: Array
    """As `muse_jobs.features.dense` declares it."""
    skills: csr_array
    words: csr_array
    categorical: csr_array

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Integers | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(joined_rows([getattr(part, each.name) for part in parts]) for each in fields(cls))
        )


@dataclass(frozen=True)
class AdRows(Rows):
    """Only the ads that are open on the job's day, in order of id."""

    ad_ids: Array
    """UTF-8 of a fixed width."""
    regions: Integers
    """A column of the seekers' `far_regions`, or -1 if the ad's region is on no map."""
    fingerprints: Array


@dataclass(frozen=True)
class SeekerRows(Rows):
    past_words: csr_array
    past_categorical: csr_array
    far_regions: Mask
    """[seekers, regions]"""
    excluded: csr_array
    """[seekers, ads]: the ads of their history."""


class Ranked(NamedTuple):
    """Each seeker's best ads, best first. Only the first `lengths` places of a row are filled."""

    rows: Integers
    """[seekers, top]: rows of the `AdRows`."""
    scores: Floats
    lengths: Integers
    is_crowded: Mask
    """Copies took so many of the candidates' places that the list is short."""

    @classmethod
    def empty(cls, top: int) -> "Ranked":
        rows, scores = np.empty((0, top), np.int32), np.empty((0, top), np.float32)
        return cls(rows, scores, np.empty(0, np.int64), np.empty(0, np.bool_))

    def take(self, seekers: Mask | slice) -> "Ranked":
        return Ranked._make(column[seekers] for column in self)
