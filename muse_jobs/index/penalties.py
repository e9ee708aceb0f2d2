"""What is taken off the scores of the ads in most demand, so that lists are spread over more."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask

_BUCKETS_PER_AD = 32
_HASH_BASE = 16_777_619


@dataclass(frozen=True)
class Penalties:
    """By ad id, so a price follows its ad through rewrites, compactions and moves between shards.

    An ad that is not listed costs nothing.
    """

    ad_ids: Array
    """Sorted, as UTF-8 of a fixed width."""
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def of(self, ad_ids: Array) -> Floats:
        found = np.zeros(len(ad_ids), np.float32)
        rows = np.flatnonzero(self._filter[_buckets(ad_ids, len(self._filter))])
        wanted = ad_ids[rows]
        # Given wider ids, NumPy would widen the whole table on every call.
        places = self.ad_ids.searchsorted(wanted.astype(self.ad_ids.dtype)).clip(max=len(self) - 1)
        found[rows] = self.values[places] * (self.ad_ids[places] == wanted)
        return found

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.ad_ids.tobytes() + self.values.tobytes()).hexdigest()[:16]

    @cached_property
    def _filter(self) -> Mask:
        """Most ads have no price, and a hash tells so faster than a search by text."""
        listed = np.zeros(_BUCKETS_PER_AD * len(self) + 1, np.bool_)
        listed[_buckets(self.ad_ids, len(listed))] = True
        return listed


def _buckets(ad_ids: Array, count: int) -> Integers:
    """Padding adds nothing to the sum, so an id has one bucket at any width."""
    letters = np.ascontiguousarray(ad_ids).view(np.uint8).reshape(-1, ad_ids.itemsize)
    weights = np.full(ad_ids.itemsize, _HASH_BASE, np.uint32).cumprod(dtype=np.uint32)
    return letters @ weights % count


NO_PENALTIES = Penalties(np.empty(0, "S1"), np.empty(0, np.float32))
