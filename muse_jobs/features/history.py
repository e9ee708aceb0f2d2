"""A seeker's past ads, reduced to weights and then to inputs of a fixed width."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Doubles, Floats, Integers, Mask

MAX_PAST_ADS = 20
HALF_LIFE_DAYS = 180.0


@dataclass(frozen=True)
class Histories:
    weights: csr_array
    """[seekers, ads]. A row sums to 1, or is empty for a seeker with no history."""
    last_active: Floats
    """[seekers]: the day of the latest event, or NaN."""

    @classmethod
    def of_events(
        cls, owners: Integers, ads: Integers, days: Doubles, shape: tuple[int, int]
    ) -> Self:
        """Keeps each owner's latest events, and halves their weight with age.

        Undated events count as the oldest, and among equal dates the first given comes first.
        """
        order = np.lexsort((-days, owners))
        owners, ads, days = owners[order], ads[order], days[order]
        latest = np.searchsorted(owners, owners)
        last_active = np.full(shape[0], np.nan, np.float32)
        last_active[owners] = days[latest]
        weights = 0.5 ** ((days[latest] - days) / HALF_LIFE_DAYS)
        lightest = np.ones(shape[0])
        np.fmin.at(lightest, owners, weights)
        weights = np.where(np.isnan(weights), lightest[owners], weights)
        kept = np.arange(len(owners)) - latest < MAX_PAST_ADS
        owners, ads, weights = owners[kept], ads[kept], weights[kept]
        weights /= np.bincount(owners, weights, shape[0])[owners]
        return cls(csr_array((weights.astype(np.float32), (owners, ads)), shape), last_active)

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
