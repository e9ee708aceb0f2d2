"""The queries with which HNSW is shaped and measured: like seekers, but of no real person."""

import numpy as np

from muse_jobs.numeric.arrays import Floats

_QUERIES = 256
_FEWEST_SEEKERS = 256
_NOISE = 0.01
"""Of the mean variance. It takes the draws out of the span of the seekers' vectors."""


def synthetic_queries(seekers: Floats) -> Floats:
    """Draws from a normal distribution with the seekers' moments, unless those are of too few."""
    width = seekers.shape[1]
    mean, covariance = np.zeros(width), np.eye(width) / width
    if len(seekers) >= _FEWEST_SEEKERS:
        mean, covariance = seekers.mean(axis=0), np.cov(seekers.T)
        covariance += _NOISE * covariance.diagonal().mean() * np.eye(width)
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, _QUERIES, method="eigh")
    return draws.astype(np.float32)
