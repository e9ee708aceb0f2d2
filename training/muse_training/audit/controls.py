"""The search criteria that a controlled gap holds equal, and the learner that reads them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import xgboost
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

from muse_jobs.arrays import Doubles
from muse_training.audit.outcomes import has_values

_CELL_DEGREES = 0.25
_FEWEST_OF_A_LEVEL = 30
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
    """The audited column is never one: held equal, it would leave nobody to compare."""
    return [name for name in CONTROLS if name != audited and has_values(seekers, name)]


@dataclass(frozen=True)
class Design:
    matrix: Doubles
    """[seekers, columns]: standardised numbers, then the level of each category."""
    categories: int

    @classmethod
    def of(cls, seekers: pl.DataFrame, controls: list[str]) -> Self:
        numbers = []
        for expression in (each for name in controls for each in _NUMBERS.get(name, [])):
            values = seekers.select(expression.cast(pl.Float64)).to_series()
            standard = (values - values.mean()) / (values.std() or 1.0)
            numbers += [standard.fill_null(0.0).to_numpy(), values.is_null().to_numpy()]
        # The levels of all categories are numbered in one sequence.
        levels, used = [], 0
        for name in filter(_CATEGORIES.__contains__, controls):
            level = pl.col("level")
            common = (pl.len().over(level) >= _FEWEST_OF_A_LEVEL) | (name == "occupation")
            ranks = seekers.select(level=_CATEGORIES[name]).select(
                pl.when(common).then(level).rank("dense").fill_null(0)
            )
            levels.append(used + ranks.to_series().to_numpy())
            used = levels[-1].max() + 1
        return cls(np.column_stack(numbers + levels).astype(np.float64), len(levels))

    def learner(self) -> "EffectsThenTrees":
        first = self.matrix.shape[1] - self.categories
        return EffectsThenTrees(first, int(self.matrix[:, first:].max(initial=-1)) + 1)


class EffectsThenTrees(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An all but unpenalised effect for each level, then boosted trees on what is left.

    Trees alone shrink each of hundreds of occupations towards the mean, in the outcome and in the
    group alike, and the part of the raw gap that they miss passes for a controlled one.
    """

    def __init__(self, numbers: int, levels: int) -> None:
        self.numbers, self.levels = numbers, levels

    def fit(self, matrix: Doubles, targets: Doubles) -> Self:
        self.mean_ = targets.mean()
        indicators = self._with_indicators(matrix)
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
        fitted = self.linear_.predict(self._with_indicators(matrix))
        left = self.trees_.inplace_predict(np.column_stack([matrix, fitted]))
        return self.mean_ + fitted + self.spread_ * left

    def _with_indicators(self, matrix: Doubles) -> csr_array:
        rows, width = matrix.shape
        values, columns = matrix.copy(), matrix.astype(np.int32) + self.numbers
        values[:, self.numbers :], columns[:, : self.numbers] = 1, np.arange(self.numbers)
        offsets = np.arange(rows + 1, dtype=np.int32) * width
        sparse = csr_array(
            (values.ravel(), columns.ravel(), offsets), (rows, self.numbers + self.levels)
        )
        sparse.eliminate_zeros()
        return sparse
