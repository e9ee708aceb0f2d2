"""Intervals and tests for means with one value a seeker."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from muse_jobs.numeric.arrays import Doubles
from muse_training.evaluation.metrics import Difference, Estimate


@dataclass(frozen=True)
class Mean:
    value: float
    variance: float
    """Of the mean."""
    count: int
    highest: float

    @classmethod
    def of(cls, values: Doubles, highest: float) -> Self:
        """The variance counts one more seeker at each extreme, as Agresti and Caffo do.

        If all agree, those are the scale's ends: an arm with no clicks is not known exactly.
        """
        extremes = (values.min(), values.max()) if np.ptp(values) > 1e-9 else (0, highest)
        spread = np.append(values, extremes).var(ddof=1)
        return cls(values.mean(), spread / len(values), len(values), highest)

    def estimate(self) -> Estimate:
        margin = stats.t.ppf(0.975, self.count - 1) * math.sqrt(self.variance)
        low, high = np.clip([self.value - margin, self.value + margin], 0, self.highest)
        return Estimate(value=self.value, low=low, high=high)

    def less(self, other: Self) -> Difference:
        """Welch's interval and two-sided test."""
        gap, variance = self.value - other.value, self.variance + other.variance
        freedom = variance**2 / sum(each.variance**2 / (each.count - 1) for each in (self, other))
        margin = stats.t.ppf(0.975, freedom) * math.sqrt(variance)
        p_value = 2 * stats.t.sf(abs(gap) / math.sqrt(variance), freedom)
        return Difference(value=gap, low=gap - margin, high=gap + margin, p_value=p_value)
