"""The first tier's batches and negatives.

Pairs that are close in time form a batch and share one sample of ads. A mask then leaves each pair
the ads that its seeker could have had that week, by the rule that serving applies.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from muse_jobs.index.filters import FilterColumns, in_reach, is_open, least_cosine
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers, Mask
from muse_training.datasets.pairs import Pairs
from muse_training.datasets.training_set import TrainingSet

_SPARSE_SAMPLE = 30
"""With this many open ads for each that is drawn, few points fall on the same ad."""
_JITTER_DAYS = 10.0
_THURSDAY = 3
"""The weekday of day 0."""


@dataclass(frozen=True)
class SampledNegatives:
    ads: Integers
    log_q: Floats
    """[ads]: the log of each ad's chance of being in the negatives."""
    allowed: Mask
    """[pairs, ads]: whether the ad may be a negative for the pair."""
    cosines: Doubles
    """[pairs, ads]: how near the ad is to the pair's seeker; NaN if unknown."""


class SamplingWeights:
    """A weight for each ad, by which open ads are drawn in a time that hardly grows with them."""

    def __init__(self, columns: FilterColumns, weights: Doubles) -> None:
        self._columns, self._weights, self._cumulative = columns, weights, weights.cumsum()
        self._opening = _weight_before(np.nan_to_num(columns.opens, nan=-np.inf), weights)
        self._closing = _weight_before(np.nan_to_num(columns.closes, nan=np.inf), weights)

    def draw(
        self, first: float, last: float, size: int, rng: np.random.Generator
    ) -> tuple[Integers, Doubles]:
        """About `size` of the ads that are open on some of those days, and each one's chance."""
        columns, weights, total = self._columns, self._weights, self._cumulative[-1]
        is_dated = not np.isnan(first)
        own = self._opening(last + 1) - self._closing(first) if is_dated else total
        if own / total * len(weights) > _SPARSE_SAMPLE * size:
            # Points fall on all the ads' weights, as densely as puts `size` on the open ones.
            points = rng.uniform(0, total, rng.poisson(size * total / own))
            ads = np.unique(self._cumulative.searchsorted(np.sort(points)))
            ads = ads[is_open(columns.opens[ads], columns.closes[ads], first, last)]
            return ads, -np.expm1(-size * weights[ads] / own)
        ads = np.flatnonzero(is_open(columns.opens, columns.closes, first, last))
        if len(ads) <= size:
            return ads, np.ones(len(ads))
        chances = np.minimum(1, size * weights[ads] / weights[ads].sum())
        drawn = rng.random(len(ads)) < chances
        return ads[drawn], chances[drawn]


def _weight_before(days: Array, weights: Doubles) -> Callable[[float], float]:
    distinct, places = np.unique(days, return_inverse=True)
    sums = np.append(0, np.bincount(places, weights).cumsum())
    return lambda day: float(sums[distinct.searchsorted(day)])


def batches_by_time(
    pairs: Pairs, rows: Integers, size: int, rng: np.random.Generator
) -> list[Integers]:
    """All of `rows` once, in shuffled batches of neighbouring dates."""
    times = np.nan_to_num(pairs.days[rows]) + rng.normal(0, _JITTER_DAYS, len(rows))
    batches = np.array_split(rows[np.argsort(times)], -(-len(rows) // size)) if len(rows) else []
    return [batches[number] for number in rng.permutation(len(batches))]


def sample_negatives(
    training_set: TrainingSet,
    pairs: Pairs,
    size: int,
    weights: SamplingWeights,
    rng: np.random.Generator,
) -> SampledNegatives:
    """About `size` ads that were open around these pairs, drawn in proportion to `weights`."""
    columns = training_set.filter_columns
    mondays = (pairs.days - (pairs.days + _THURSDAY) % 7).astype(np.float32)[:, None]
    ads, chances = weights.draw(mondays.min(), mondays.max() + 6, size, rng)
    places = training_set.seekers.dense["position"][pairs.seekers]
    cosines = places @ columns.positions[ads].T
    allowed = is_open(columns.opens[ads], columns.closes[ads], mondays, mondays + 6)
    rows, matched = training_set.matched[pairs.seekers].nonzero()
    drawn = np.isin(matched, ads)
    allowed[rows[drawn], ads.searchsorted(matched[drawn])] = False
    least = least_cosine(training_set.radius_km)
    allowed &= in_reach(cosines, columns.remote[ads], least, strict=False)
    if len(placeless := np.flatnonzero(columns.placeless[ads])):
        keys = np.array([key.encode() for key in training_set.region_map.keys], np.bytes_)
        homes = keys[:, None] == columns.regions.texts(ads[placeless])
        allowed[:, placeless] &= ~(training_set.region_map.far_from(places) @ homes)
    return SampledNegatives(ads, np.log(chances).astype(np.float32), allowed, cosines)


def farther_than_the_match(
    training_set: TrainingSet, pairs: Pairs, negatives: SampledNegatives
) -> Mask:
    """The geography facet's negatives, when it trains alone."""
    places = training_set.seekers.dense["position"][pairs.seekers]
    own = places * training_set.filter_columns.positions[pairs.ads]
    return negatives.allowed & (negatives.cosines < own.sum(axis=1, keepdims=True) - 1e-12)


def popularity_weights(training_set: TrainingSet, rows: Integers) -> Doubles:
    """Sampling weights, half uniform and half by popularity: popular ads are harder negatives."""
    counts = np.bincount(training_set.pairs.ads[rows], minlength=len(training_set.ads))
    return counts + counts.mean()
