"""The first tier's batches and negatives.

Pairs that are close in time form a batch and share one sample of ads. A mask then leaves each pair
the ads that its seeker could have had that week, by the rule that serving applies.
"""

from dataclasses import dataclass

import numpy as np

from muse_jobs.index.filters import in_reach, is_open, least_cosine
from muse_jobs.numeric.arrays import Doubles, Floats, Integers, Mask
from muse_training.datasets.pairs import Pairs
from muse_training.datasets.training_set import TrainingSet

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


def batches_by_time(
    pairs: Pairs, rows: Integers, size: int, rng: np.random.Generator
) -> list[Integers]:
    """All of `rows` once, in shuffled batches of neighbouring dates."""
    times = np.nan_to_num(pairs.days[rows]) + rng.normal(0, _JITTER_DAYS, len(rows))
    batches = np.array_split(rows[np.argsort(times)], -(-len(rows) // size)) if len(rows) else []
    return [batches[number] for number in rng.permutation(len(batches))]


def sample_negatives(
    training_set: TrainingSet, pairs: Pairs, size: int, weights: Doubles, rng: np.random.Generator
) -> SampledNegatives:
    """About `size` ads that were open around these pairs, drawn in proportion to `weights`."""
    columns = training_set.filter_columns
    mondays = (pairs.days - (pairs.days + _THURSDAY) % 7).astype(np.float32)[:, None]
    ads = np.flatnonzero(is_open(columns.opens, columns.closes, mondays.min(), mondays.max() + 6))
    chances = np.ones(len(ads))
    if len(ads) > size:
        chances = np.minimum(1, size * weights[ads] / weights[ads].sum())
        drawn = rng.random(len(ads)) < chances
        ads, chances = ads[drawn], chances[drawn]
    places = training_set.seekers.dense["position"][pairs.seekers]
    cosines = places @ columns.positions[ads].T
    allowed = ~training_set.matched[pairs.seekers][:, ads].toarray()
    allowed &= is_open(columns.opens[ads], columns.closes[ads], mondays, mondays + 6)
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
