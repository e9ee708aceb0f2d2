"""The preference-based system, with the weights that suit the training pairs best."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from muse_jobs.features.pairs import fit_of
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.ranking.preferences import Preferences, criteria
from muse_jobs.ranking.rankers import Exhaustive
from muse_training.datasets.training_set import TrainingSet
from muse_training.evaluation.baselines.baseline import Baseline, Towers, examples
from muse_training.train.listwise_examples import index_training_set

_PAIRS = 3_000
_NEGATIVES = 200
_SHRINKAGE = 1e-4


def fit_preferences(training_set: TrainingSet, rng: np.random.Generator) -> Baseline:
    """Non-negative weights, by a conditional logit of each pair against eligible ads."""
    towers = Towers(
        lambda inputs: inputs["numbers"][:, :1], lambda inputs: inputs["numbers"][:, :1], 1
    )
    segment = index_training_set(towers.embed_ads, training_set)
    rows = rng.permutation(training_set.of_interest(np.arange(len(training_set.pairs))))[:_PAIRS]
    values = np.zeros((len(rows), 1 + _NEGATIVES, len(Preferences.model_fields)))
    empty = np.full(values.shape[:2], -np.inf)
    drawn = examples(training_set, towers, segment, rows, _NEGATIVES, rng)
    for number, (_, query, ads) in enumerate(drawn):
        filled = number, slice(len(ads))
        values[filled], empty[filled] = criteria(fit_of(query, segment, ads)), 0

    def loss_and_slope(weights: Doubles) -> tuple[float, Doubles]:
        log_chances = log_softmax(values @ weights + empty, axis=1)
        expected = np.einsum("pa,pac->pc", np.exp(log_chances), values)
        loss = -log_chances[:, 0].mean() + _SHRINKAGE * weights @ weights
        return loss, (expected - values[:, 0]).mean(axis=0) + 2 * _SHRINKAGE * weights

    start = np.ones(values.shape[-1])
    best = minimize(loss_and_slope, start, jac=True, bounds=[(0, None)] * len(start)).x
    weights = dict(zip(Preferences.model_fields, best.round(2).tolist(), strict=True))
    return Baseline("preferences, tuned", towers, Exhaustive(Preferences(**weights).score), weights)
