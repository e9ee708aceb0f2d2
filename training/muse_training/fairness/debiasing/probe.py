"""Leakage: how well a fresh classifier tells two groups of seekers apart by their vectors."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from muse_jobs.numeric.arrays import Array, Mask
from muse_training.evaluation.metrics import Estimate

_TEST_SHARE = 0.3
_RESAMPLES = 200
_ROUNDING = 1e-10
"""A direction with a smaller share of the variance holds only float32's rounding."""


def leakage(vectors: Array, in_first: Mask) -> Estimate:
    """The held-out AUC of the best of three kinds of probe, none of which was used in training."""
    vectors = scale(vectors.astype(np.float64))
    pca = PCA(svd_solver="covariance_eigh").fit(vectors)
    # Whitened, so that a signal that has merely been shrunk is still found.
    white = scale(pca.transform(vectors)[:, pca.explained_variance_ratio_ > _ROUNDING])
    train, test = train_test_split(
        np.arange(len(white)), test_size=_TEST_SHARE, stratify=in_first, random_state=0
    )
    mlp = MLPClassifier((128,), learning_rate_init=3e-3, early_stopping=True, random_state=0)
    probes = (
        (LogisticRegression(), white),
        (mlp, white),
        (HistGradientBoostingClassifier(early_stopping=True, random_state=0), vectors),
    )
    truth = in_first[test]
    guesses = max(
        (probe.fit(x[train], in_first[train]).predict_proba(x[test])[:, 1] for probe, x in probes),
        key=lambda each: roc_auc_score(truth, each),
    )
    draws = np.random.default_rng(0).integers(len(test), size=(_RESAMPLES, len(test)))
    low, high = np.quantile([roc_auc_score(truth[d], guesses[d]) for d in draws], [0.025, 0.975])
    return Estimate(value=roc_auc_score(truth, guesses), low=low, high=high)
