"""Ranking metrics, with intervals and paired tests whose unit is the seeker."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from muse_jobs.numeric.arrays import Array, Doubles, Integers

CUTOFFS = (10, 20, 100, 1_000)
NDCG_CUTOFF = 100
METRICS = (*(f"recall@{cutoff}" for cutoff in CUTOFFS), f"ndcg@{NDCG_CUTOFF}", "mrr")
RESAMPLES = 1_000


class Estimate(BaseModel, frozen=True):
    """With a 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Difference(Estimate, frozen=True):
    p_value: float


class Exposure(BaseModel, frozen=True):
    coverage: float
    """The share of ads shown to anyone."""
    top_percent_share: float
    """The share of the slots held by the 1% most shown ads."""
    gini: float


@dataclass(frozen=True)
class Tally:
    """[seekers, METRICS]. A metric is the sum of its `totals` over the sum of its `counts`."""

    totals: Doubles
    counts: Doubles


def tally(ranks: Doubles, queries: Integers, seekers: Integers) -> Tally:
    """Takes one entry a pair. Recall is a share of pairs; NDCG and MRR are means over queries."""
    _, seekers = np.unique(seekers, return_inverse=True)
    _, firsts, queries = np.unique(queries, return_index=True, return_inverse=True)
    discounts = 1 / np.log2(np.arange(2, NDCG_CUTOFF + 2))
    gains = np.bincount(queries, np.where(ranks <= NDCG_CUTOFF, 1 / np.log2(ranks + 1), 0))
    ideals = discounts.cumsum()[np.minimum(np.bincount(queries), NDCG_CUTOFF) - 1]
    best = np.full(len(firsts), np.inf)
    np.minimum.at(best, queries, ranks)
    columns = [(seekers, ranks <= cutoff) for cutoff in CUTOFFS]
    columns += [(seekers[firsts], gains / ideals), (seekers[firsts], 1 / best)]
    return Tally(
        np.stack([np.bincount(owners, values) for owners, values in columns], axis=1),
        np.stack([np.bincount(owners) for owners, _ in columns], axis=1).astype(np.float64),
    )


class Resampler:
    """The same draws of seekers for every system, so that comparisons are paired."""

    def __init__(self, seekers: int) -> None:
        rng = np.random.default_rng(0)
        self._weights = rng.multinomial(seekers, np.full(seekers, 1 / seekers), RESAMPLES) * 1.0
        self._signs = rng.choice([-1.0, 1.0], (RESAMPLES, seekers))

    def estimates(self, tally: Tally) -> dict[str, Estimate]:
        values = tally.totals.sum(axis=0) / tally.counts.sum(axis=0)
        resampled = (self._weights @ tally.totals) / (self._weights @ tally.counts)
        lows, highs = np.quantile(resampled, [0.025, 0.975], axis=0)
        return {
            name: Estimate(value=value, low=low, high=high)
            for name, value, low, high in zip(METRICS, values, lows, highs, strict=True)
        }

    def differences(self, one: Tally, other: Tally) -> dict[str, Difference]:
        """`one` less `other`. The two-sided test swaps the systems at random for each seeker."""
        gaps = one.totals - other.totals
        as_large = np.abs(self._signs @ gaps) >= np.abs(gaps.sum(axis=0)) - 1e-9
        p_values = (1 + as_large.sum(axis=0)) / (1 + RESAMPLES)
        estimates = self.estimates(Tally(gaps, one.counts)).items()
        return {
            name: Difference(**vars(estimate), p_value=p_value)
            for (name, estimate), p_value in zip(estimates, p_values, strict=True)
        }


def exposure(shown: Sequence[Array], ads: int) -> Exposure:
    _, counts = np.unique(np.concatenate(shown), return_counts=True)
    shares = np.sort(np.pad(counts, (0, ads - len(counts)))) / max(counts.sum(), 1)
    return Exposure(
        coverage=len(counts) / ads,
        top_percent_share=shares[-max(1, ads // 100) :].sum(),
        gini=(2 * np.arange(1, ads + 1) - ads - 1) @ shares / ads,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the level holds for all the tests together."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()
