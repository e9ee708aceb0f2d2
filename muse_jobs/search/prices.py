"""What is taken off the scores of the ads in most demand, so that lists are spread over more."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from muse_jobs.arrays import Array, Floats


@dataclass(frozen=True)
class Prices:
    """By ad id, so a price follows its ad through rewrites, compactions and moves between shards.

    An ad that is not listed costs nothing.
    """

    ad_ids: Array
    """Sorted, as UTF-8 of a fixed width."""
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def of(self, ad_ids: Array) -> Floats:
        if not len(self):
            return np.zeros(len(ad_ids), np.float32)
        # Given wider ids, NumPy would widen the whole table on every call.
        places = self.ad_ids.searchsorted(ad_ids.astype(self.ad_ids.dtype)).clip(max=len(self) - 1)
        return self.values.take(places) * (self.ad_ids.take(places) == ad_ids)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.ad_ids.tobytes() + self.values.tobytes()).hexdigest()[:16]


NO_PRICES = Prices(np.empty(0, "S1"), np.empty(0, np.float32))
