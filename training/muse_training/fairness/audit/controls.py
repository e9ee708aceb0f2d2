"""The search criteria that a controlled gap holds equal, and the learner that reads them."""

from typing import Self

import numpy as np
import polars as pl
import xgboost
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

from muse_jobs.numeric.arrays import Doubles, Integers
from muse_training.fairness.audit.outcomes import has_values

_CELL_DEGREES = 0.25
_FEWEST_OF_A_LEVEL = 30
_KNOTS = 6
_NUMBERS = {
    "experience_months": [pl.col("experience_months").log1p()],
    "wage": [pl.col("wage").log1p()],
    "hours": [pl.col("hours")],
    "education": [pl.col("education")],
    "max_distance_km": [pl.col("max_distance_km").log1p()],
    "latitude": [pl.col("latitude"), pl.col("longitude")],
}
_CATEGORIES = {
    "occupation": pl.col("occupation"),
    "other_occupations": pl.col("other_occupations").list.first(),
    "qualification": pl.col("qualification"),
    "contracts": pl.col("contracts").list.sort().list.join("|"),
    "latitude": pl.concat_str(pl.col("latitude", "longitude") // _CELL_DEGREES, separator=" "),
}
CONTROLS = tuple(_CATEGORIES | _NUMBERS)


def controls_in(seekers: pl.DataFrame, audited: str) -> list[str]:
    """The audited column is never a control, since holding it equal leaves nobody to compare."""
    return [name for name in CONTROLS if name != audited and has_values(seekers, name)]


def design_matrix(seekers: pl.DataFrame, controls: list[str]) -> Doubles:
    """[seekers, criteria]. The levels of all criteria are numbered in one sequence.

    A category's cell is its level. A number's levels are knots, and its cell lies between two.
    """
    columns = [_level(seekers, name) for name in controls if name in _CATEGORIES] + [
        _between_knots(seekers.select(number.cast(pl.Float64)).to_series().to_numpy())
        for name in controls
        for number in _NUMBERS.get(name, [])
    ]
    matrix = np.column_stack(columns).astype(np.float64)
    levels = np.ceil(matrix.max(axis=0)) + 1
    return matrix + levels.cumsum() - levels


def _level(seekers: pl.DataFrame, name: str) -> Integers:
    """0 where unknown or rare."""
    level = pl.col("level")
    common = (pl.len().over(level) >= _FEWEST_OF_A_LEVEL) | (name == "occupation")
    named = seekers.select(level=_CATEGORIES[name])
    return named.select(pl.when(common).then(level).rank("dense").fill_null(0))["level"].to_numpy()


def _between_knots(values: Doubles) -> Doubles:
    """0 where unknown."""
    known = ~np.isnan(values)
    if not known.any():
        return np.zeros(len(values))
    knots = np.unique(values[known])
    if len(knots) > _KNOTS:
        knots = np.unique(np.quantile(values[known], np.linspace(0, 1, _KNOTS), method="nearest"))
    return np.where(known, 1 + np.interp(values, knots, np.arange(len(knots))), 0)


class EffectsThenTrees(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An all but unpenalised effect for each level, then boosted trees on what is left.

    Trees alone shrink each of hundreds of occupations towards the mean, in the outcome and in the
    group alike, and the part of the raw gap that they miss passes for a controlled one.
    """

    def __init__(self, levels: int) -> None:
        self.levels = levels

    @classmethod
    def of(cls, design: Doubles) -> Self:
        return cls(int(design.max()) + 2)

    def fit(self, matrix: Doubles, targets: Doubles) -> Self:
        self.mean_ = targets.mean()
        indicators = self._indicators(matrix)
        self.linear_ = Ridge(alpha=0.1, solver="cholesky", fit_intercept=False)
        fitted = self.linear_.fit(indicators, targets - self.mean_).predict(indicators)
        left = targets - self.mean_ - fitted
        self.spread_ = left.std() or 1.0
        # At unit variance, the best split of pure noise seldom gains as much as `gamma`.
        trees = {"max_depth": 4, "eta": 0.3, "gamma": 15, "min_child_weight": 20, "max_bin": 64}
        self.trees_ = xgboost.train(
            trees | {"nthread": 1, "base_score": 0.0},
            xgboost.DMatrix(np.column_stack([matrix, fitted]), left / self.spread_, nthread=1),
            num_boost_round=25,
        )
        return self

    def predict(self, matrix: Doubles) -> Doubles:
        fitted = self.linear_.predict(self._indicators(matrix))
        left = self.trees_.inplace_predict(np.column_stack([matrix, fitted]))
        return self.mean_ + fitted + self.spread_ * left

    def _indicators(self, matrix: Doubles) -> csr_array:
        """A cell between two levels is shared between them, so a number acts piecewise linearly."""
        below, share = np.divmod(matrix, 1)
        weights, levels = np.hstack([1 - share, share]), np.hstack([below, below + 1])
        used = weights > 0
        offsets = np.append(0, used.sum(axis=1).cumsum()).astype(np.int32)
        arrays = weights[used], levels[used].astype(np.int32), offsets
        return csr_array(arrays, shape=(len(matrix), self.levels))
