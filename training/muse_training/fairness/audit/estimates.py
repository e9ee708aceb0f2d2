"""Gaps between two groups, raw and by double machine learning, with their tests."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from doubleml import DoubleMLData, DoubleMLPLR
from pydantic import BaseModel
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import KFold, cross_val_predict

from muse_jobs.numeric.arrays import Doubles, Mask
from muse_training.evaluation.metrics import holm
from muse_training.fairness.audit.controls import EffectsThenTrees, design_matrix

LEVEL = 0.05
FEWEST_IN_A_GROUP = 50
"""Below this, nothing about a group is estimated or shown, not even its size."""
PROPENSITIES = (0.05, 0.95)
_FEWEST_IN_AN_OCCUPATION = 8
_FOLDS = KFold(5, shuffle=True, random_state=0)


class Gap(BaseModel, frozen=True):
    """The first group less the second, with a 95% interval that is of this gap alone."""

    value: float
    low: float
    high: float
    p_value: float
    adjusted_p_value: float
    """By Holm's method, among the report's gaps of the same kind."""

    @classmethod
    def normal(cls, value: float, error: float) -> Self:
        margin = norm.isf(LEVEL / 2) * error
        p_value = 2 * norm.sf(abs(value) / error) if error else float(value == 0)
        low, high = value - margin, value + margin
        return cls(value=value, low=low, high=high, p_value=p_value, adjusted_p_value=p_value)

    @property
    def detected(self) -> bool:
        return self.adjusted_p_value < LEVEL


def group_sizes(in_first: Mask) -> tuple[int, int] | None:
    """`None` if either group is too small to show."""
    sizes = int(in_first.sum()), int((~in_first).sum())
    return sizes if min(sizes) >= FEWEST_IN_A_GROUP else None


def raw_gap(values: Doubles, in_first: Mask) -> Gap:
    first, second = values[in_first], values[~in_first]
    variance = first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second)
    return Gap.normal(first.mean() - second.mean(), np.sqrt(variance))


def overlapping(seekers: pl.DataFrame, controls: list[str]) -> Mask:
    """The seekers who have counterparts in the other group, by a calibrated propensity score."""
    in_first = seekers["in_first"].to_numpy()
    if not (controls and group_sizes(in_first)):
        return np.zeros(len(seekers), bool)
    design, targets = design_matrix(seekers, controls), in_first.astype(np.float64)
    scores = cross_val_predict(EffectsThenTrees.of(design), design, targets, cv=_FOLDS)
    calibration = IsotonicRegression(out_of_bounds="clip")
    propensities = cross_val_predict(calibration, scores, targets, cv=_FOLDS)
    return (propensities >= PROPENSITIES[0]) & (propensities <= PROPENSITIES[1])


def with_peers(seekers: pl.DataFrame, controls: list[str], kept: Mask) -> Mask:
    """`kept`, less those in an occupation with too few others to learn its effect from."""
    if "occupation" not in controls:
        return kept
    peers = seekers.with_columns(kept=kept).select(pl.sum("kept").over("occupation"))
    return kept & (peers.to_series().to_numpy() >= _FEWEST_IN_AN_OCCUPATION)


def controlled_gap(values: Doubles, in_first: Mask, design: Doubles) -> Gap:
    """τ in the partially linear model `value = μ(criteria) + τ · group + noise`.

    One learner serves both regressions, so that its errors in the two largely cancel.
    """
    data = DoubleMLData.from_arrays(design, values, in_first.astype(np.float64))
    learner = EffectsThenTrees.of(design)
    model = DoubleMLPLR(data, learner, learner, draw_sample_splitting=False)
    model.set_sample_splitting(list(_FOLDS.split(values))).fit(store_predictions=False)
    # Each fold's residuals hold the other folds' noise. The asymptotic error leaves that out, and
    # falls short by about the number of fitted levels a seeker.
    return Gap.normal(model.coef.item(), model.se.item() * (1 + learner.levels / len(values)))


def with_holm(gaps: Sequence[Gap | None]) -> list[Gap | None]:
    """Adjusts the p-values, so that the chance of any false detection is at most `LEVEL`."""
    adjusted = iter(holm([gap.p_value for gap in gaps if gap]))
    return [gap and gap.model_copy(update={"adjusted_p_value": next(adjusted)}) for gap in gaps]
