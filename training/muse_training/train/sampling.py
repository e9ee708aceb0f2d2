"""The first tier's batches and negatives.

Pairs that are close in time form a batch and share one pool of ads. A mask then leaves each pair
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
class Pool:
    ads: Integers
    log_chances: Floats
    """[ads]: the log of each ad's chance of being in the pool."""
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


def draw_pool(
    training_set: TrainingSet, pairs: Pairs, size: int, appeal: Doubles, rng: np.random.Generator
) -> Pool:
    """About `size` ads that were open around these pairs, drawn in proportion to `appeal`."""
    filter_columns = training_set.filter_columns
    mondays = (pairs.days - (pairs.days + _THURSDAY) % 7).astype(np.float32)[:, None]
    ads = np.flatnonzero(
        is_open(filter_columns.opens, filter_columns.closes, mondays.min(), mondays.max() + 6)
    )
    chances = np.ones(len(ads))
    if len(ads) > size:
        chances = np.minimum(1, size * appeal[ads] / appeal[ads].sum())
        drawn = rng.random(len(ads)) < chances
        ads, chances = ads[drawn], chances[drawn]
    places = training_set.seekers.dense["position"][pairs.seekers]
    cosines = places @ filter_columns.positions[ads].T
    allowed = ~training_set.matched[pairs.seekers][:, ads].toarray()
    allowed &= is_open(filter_columns.opens[ads], filter_columns.closes[ads], mondays, mondays + 6)
    allowed &= in_reach(
        cosines, filter_columns.remote[ads], least_cosine(training_set.radius_km), strict=False
    )
    if len(placeless := np.flatnonzero(filter_columns.placeless[ads])):
        keys = np.array([key.encode() for key in training_set.region_map.keys], np.bytes_)
        homes = keys[:, None] == filter_columns.regions.texts(ads[placeless])
        allowed[:, placeless] &= ~(training_set.region_map.far_from(places) @ homes)
    return Pool(ads, np.log(chances).astype(np.float32), allowed, cosines)


def farther_than_the_match(training_set: TrainingSet, pairs: Pairs, pool: Pool) -> Mask:
    """The geography facet's negatives, when it trains alone."""
    own = (
        training_set.seekers.dense["position"][pairs.seekers]
        * training_set.filter_columns.positions[pairs.ads]
    )
    return pool.allowed & (pool.cosines < own.sum(axis=1, keepdims=True) - 1e-12)


def popularity_appeal(training_set: TrainingSet, rows: Integers) -> Doubles:
    """Half uniform, half by popularity: popular ads make the harder negatives."""
    counts = np.bincount(training_set.pairs.ads[rows], minlength=len(training_set.ads))
    return counts + counts.mean()
