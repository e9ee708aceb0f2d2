"""Moving the prior only as far as a few pairs can justify."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from muse_jobs.features.pairs import PAIR_FEATURES
from muse_jobs.numeric.arrays import Doubles, Floats, Integers
from muse_training.datasets.training_set import TrainingSet
from muse_training.models.muse import Muse, Tower
from muse_training.train.listwise_examples import (
    index_training_set,
    listwise_examples,
    rank_strata,
)

_NEGATIVES = 200
_MOST_LISTS = 5_000
_DOUBT, _DOUBT_OF_A_ZERO = 0.3, 0.1
"""The standard deviation around a weight is this share of it, plus this much."""
_LARGE_WEIGHT = 4.0
_MOST_DEVIATIONS = 8.0
"""A weight that is best for the likelihood can be far from the best for recall."""
_DOUBT_OF_THE_TOWERS = 0.3
_RANDOM_SHARE = 0.3
"""Of the choices. Otherwise those that no feature explains would flatten every weight."""
_STANDARD_ERRORS = 3.0
"""More than the usual two, since the pairs that judge have also tuned."""


@dataclass(frozen=True)
class Choices:
    """Pairs, each among its seeker's candidates, with the pair's own ad first."""

    features: Floats
    """[lists, slots, pair features + 1]. The last is the first tier's score."""
    log_weights: Floats
    retrieved: Integers
    """The places, among the pairs asked for, of those that have a list."""
    asked: int

    @classmethod
    def of(cls, muse: Muse, training_set: TrainingSet, rows: Integers) -> Self:
        rng = np.random.default_rng(0)
        rows = rng.permutation(rows)[:_MOST_LISTS]
        segment = index_training_set(Tower(muse, "ad").embed, training_set)
        strata = rank_strata(_NEGATIVES, top_heavy=True)
        lists = listwise_examples(muse, training_set, segment, rows, strata, rng)
        features = np.concatenate([lists.pairs, lists.first_scores[..., None]], axis=2)
        return cls(features.astype(np.float32), lists.log_weights, lists.positions, len(rows))

    def tuned(self, start: Doubles, *, trusts_towers: bool) -> Doubles:
        """The most probable weights of a conditional logit, under a normal prior at `start`."""
        deviations = _DOUBT * np.minimum(abs(start), _LARGE_WEIGHT) + _DOUBT_OF_A_ZERO
        deviations[PAIR_FEATURES.index("recency")] = 0  # It is only there to settle ties.
        deviations[-1] = _DOUBT_OF_THE_TOWERS if trusts_towers else 0

        at_random = _RANDOM_SHARE / np.exp(self.log_weights).sum(axis=1)

        def loss(steps: Doubles) -> tuple[float, Doubles]:
            chances = softmax(self._scores(start + deviations * steps) + self.log_weights, axis=1)
            chosen = (1 - _RANDOM_SHARE) * chances[:, 0].astype(np.float64)
            trust = (chosen / (chosen + at_random)).astype(np.float32)
            expected = (trust[:, None] * chances).ravel() @ self.features.reshape(-1, len(start))
            slope = deviations * (expected - trust @ self.features[:, 0]) + steps
            return steps @ steps / 2 - np.log(chosen + at_random).sum(), slope

        to_zero = np.divide(
            start, deviations, out=np.full(len(start), np.inf), where=start * deviations > 0
        )
        bounds = [(-min(each, _MOST_DEVIATIONS), _MOST_DEVIATIONS) for each in to_zero]
        return start + deviations * minimize(loss, 0 * start, jac=True, bounds=bounds).x

    def gains(self, weights: Doubles) -> Doubles:
        """The NDCG of each pair that was asked for. It is 0 for one that was not retrieved."""
        scores, found = self._scores(weights), np.zeros(self.asked)
        ahead = (np.sign(scores[:, 1:] - scores[:, :1]) + 1) / 2
        ranks = 1 + (ahead * np.exp(self.log_weights[:, 1:])).sum(axis=1)
        found[self.retrieved] = 1 / np.log2(1 + ranks)
        return found

    def _scores(self, weights: Doubles) -> Floats:
        return self.features @ weights.astype(np.float32)


def leads(gains: Doubles, others: Doubles) -> bool:
    """Whether the mean gain is higher by more than chance would make it."""
    lead = gains - others
    return bool(lead.mean() > _STANDARD_ERRORS * lead.std() / len(lead) ** 0.5)
