"""A seeker's past ads, reduced to weights and then to inputs of a fixed width."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Doubles, Floats, Integers, Mask
from muse_jobs.schema.columns import PastKind

MAX_PAST_ADS = 20
"""Of applications, and as many of clicks, so that clicks never push applications out."""
HALF_LIFE_DAYS = 180.0
CLICK_WEIGHT = 0.3
"""Against an application of the same day."""


@dataclass(frozen=True)
class Histories:
    weights: csr_array
    """[seekers, ads]. A row sums to 1, or is empty for a seeker with no history."""
    last_active: Floats
    """[seekers]: the day of the latest event, or NaN."""

    @classmethod
    def of_events(
        cls, owners: Integers, ads: Integers, days: Doubles, kinds: Integers, shape: tuple[int, int]
    ) -> Self:
        """Keeps each owner's latest events of each kind, and halves their weight with age.

        Undated events count as the oldest, and among equal dates the first given comes first.
        """
        order = np.lexsort((-days, kinds, owners))
        order = order[kinds[order] != PastKind.DISMISSAL]
        groups = owners[order] * len(PastKind) + kinds[order]
        order = order[np.arange(len(order)) - np.searchsorted(groups, groups) < MAX_PAST_ADS]
        owners, ads, days = owners[order], ads[order], days[order]
        last_active = np.full(shape[0], np.nan)
        np.fmax.at(last_active, owners, days)
        weights = 0.5 ** ((last_active[owners] - days) / HALF_LIFE_DAYS)
        lightest = np.ones(shape[0])
        np.fmin.at(lightest, owners, weights)
        weights = np.where(np.isnan(weights), lightest[owners], weights)
        weights[kinds[order] == PastKind.CLICK] *= CLICK_WEIGHT
        weights /= np.bincount(owners, weights, shape[0])[owners]
        matrix = csr_array((weights.astype(np.float32), (owners, ads)), shape)
        return cls(matrix, last_active.astype(np.float32))

    @classmethod
    def none(cls, seekers: int, ads: int = 0) -> Self:
        weights = csr_array((seekers, ads), dtype=np.float32)
        return cls(weights, np.full(seekers, np.nan, np.float32))

    def __getitem__(self, rows: Integers | slice) -> "Histories":
        return Histories(self.weights[rows], self.last_active[rows])

    @property
    def lengths(self) -> Floats:
        return np.diff(self.weights.indptr).astype(np.float32)

    def without(self, hidden: Mask) -> "Histories":
        """The same, but empty for the `hidden` seekers."""
        weights = self.weights.copy()
        weights.data[np.repeat(hidden, np.diff(weights.indptr))] = 0
        weights.eliminate_zeros()
        return Histories(weights, np.where(hidden, np.float32(np.nan), self.last_active))
