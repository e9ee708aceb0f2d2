"""How much an ad's age alone draws pairs.

Most applications come in an ad's first days, so an older ad that a seeker passed over says little
of their taste. The towers do not read age, and would explain it by the ad's words. The loss
therefore adds this effect to each score, as it corrects for sampling.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.numeric.arrays import Array, Doubles, Floats

_EDGES = np.array([0, 2, 4, 7, 14, 21, 30, 45, 60, 120, 365])
"""Of the bands of age, in days."""
_PRIOR_PAIRS = 20
"""Each band starts with this many pairs at the usual rate, so a thin one has little effect."""


@dataclass(frozen=True)
class AgeEffect:
    log_rates: Doubles
    """For each band: the log of an open ad's pairs a day, over the usual rate."""

    @classmethod
    def fit(cls, days: Doubles, ads: Array, opens: Array, closes: Array, since: Array) -> Self:
        """Of pairs' `days` and `ads`. A row of the others is on offer from `since` to `closes`."""
        ages = days - opens[ads]
        counts, _ = np.histogram(ages[~np.isnan(ages)], _EDGES)
        if not counts.any():
            return cls(np.zeros(len(counts)))
        first, end = np.fmax(since, days.min()) - opens, np.fmin(closes, days.max()) + 1 - opens
        younger = [
            np.nansum((np.minimum(end, edge) - first).clip(0), dtype=float) for edge in _EDGES
        ]
        ad_days = np.diff(younger)
        expected = ad_days * counts.sum() / max(ad_days.sum(), 1)
        return cls(np.log((counts + _PRIOR_PAIRS) / (expected + _PRIOR_PAIRS)))

    def offsets(self, days: Doubles, own_opens: Array, other_opens: Array) -> Floats:
        """[pairs, other ads]: the effect for each other ad on a pair's day, less its own ad's."""
        distinct, places = np.unique(days, return_inverse=True)
        others = self._at(distinct[:, None] - other_opens)
        return others[places] - self._at(days - own_opens)[:, None]

    def _at(self, ages: Array) -> Floats:
        middles = (_EDGES[:-1] + _EDGES[1:] - 1) / 2
        return np.nan_to_num(np.interp(ages, middles, self.log_rates)).astype(np.float32)
