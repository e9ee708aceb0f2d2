"""The same ads for everyone: those with the most training pairs."""

import numpy as np

from muse_jobs.numeric.arrays import Floats
from muse_jobs.ranking.rankers import FirstTier
from muse_training.datasets.pairs import Pairs
from muse_training.datasets.training_set import TrainingSet
from muse_training.evaluation.baselines.baseline import Baseline, Towers


def counts_by_id(training_set: TrainingSet, pairs: Pairs) -> Floats:
    """How many of `pairs` each ad has, by `Features.id_rows`. An ad with no row has none."""
    size = len(training_set.featuriser.embedded_ids.terms) + 1
    counts = np.bincount(training_set.ads.id_rows[pairs.ads], minlength=size).astype(np.float32)
    counts[0] = 0
    return counts


def fit_popularity(training_set: TrainingSet) -> Baseline:
    counts = counts_by_id(training_set, training_set.pairs)
    towers = Towers(
        seeker=lambda inputs: np.ones((len(inputs["numbers"]), 1), np.float32),
        ad=lambda inputs: counts[inputs["id_rows"]],
        ad_width=1,
    )
    return Baseline("popularity", towers, FirstTier())
