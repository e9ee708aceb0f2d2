"""How closely two rankings of the same seekers agree."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

TOP = 10
_LEAST_OVERLAP = 0.99
_TOLERANCE, HALF_PRECISION_TOLERANCE = 1e-3, 5e-2
_SHARE_OF_SCORES = 0.99
"""Rounding can swap two first-tier ranks, and with them the two ads' rank terms."""


@dataclass(frozen=True)
class Agreement:
    overlap: float
    """The pairs that both have, as a share of those in the longer."""
    difference: float
    """Nearly all of those pairs' scores differ by less."""
    tolerance: float

    @classmethod
    def of(
        cls,
        found: Mapping[Hashable, float],
        expected: Mapping[Hashable, float],
        tolerance: float | None = None,
    ) -> Self:
        """Each has the score of every pair of a seeker and an ad. Two empty ones prove nothing."""
        gaps = [abs(found[pair] - expected[pair]) for pair in found.keys() & expected.keys()]
        difference = float(np.quantile(gaps, _SHARE_OF_SCORES)) if gaps else np.inf
        overlap = len(gaps) / max(len(found), len(expected), 1)
        return cls(overlap, difference, tolerance or _TOLERANCE)

    @property
    def passed(self) -> bool:
        return self.overlap >= _LEAST_OVERLAP and self.difference <= self.tolerance

    def __str__(self) -> str:
        return (
            f"the top {TOP} overlaps the CPU's by {self.overlap:.4f}, and {_SHARE_OF_SCORES:.0%} "
            f"of scores are within {self.difference:.1e}{'' if self.passed else '  FAILED'}"
        )
