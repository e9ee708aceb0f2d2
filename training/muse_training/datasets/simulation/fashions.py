"""Tastes that a sector's seekers share, and that drift."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.numeric.arrays import Array, Doubles

_TRAITS = ("job", "shift", "contracts")
_SPREAD = 0.12
"""The standard deviation, in appeal, at which each fashion settles."""


@dataclass(frozen=True)
class Fashions:
    """What seekers add today to the appeal of an ad's job, its shift and its contract."""

    bonuses: Doubles
    """[traits, the seeker's sector, the trait's value]. No trait has more values than the job."""

    @classmethod
    def none(cls, sectors: int, jobs: int) -> Self:
        return cls(np.zeros((len(_TRAITS), sectors, jobs)))

    def bonus(self, sectors: Array, ads: Array) -> Doubles | float:
        if not self.bonuses.any():
            return 0.0
        each = [own[sectors, ads[trait]] for trait, own in zip(_TRAITS, self.bonuses, strict=True)]
        return np.sum(each, axis=0)

    def drift(self, share: float, rng: np.random.Generator) -> None:
        """Replaces this share of their variance: a step of an Ornstein-Uhlenbeck process."""
        fresh = rng.normal(0, _SPREAD, self.bonuses.shape)
        self.bonuses[:] = np.sqrt(1 - share) * self.bonuses + np.sqrt(share) * fresh
