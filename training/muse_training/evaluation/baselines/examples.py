"""Labelled seeker and ad rows, for the baselines that score one pair at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Integers
from muse_training.datasets.training_set import TrainingSet
from muse_training.evaluation.baselines.baseline import Towers
from muse_training.train.listwise_examples import pair_queries


class Example(NamedTuple):
    pair: int
    query: Query
    ads: Integers
    """The pair's own ad, then negatives."""


def examples(
    training_set: TrainingSet,
    towers: Towers,
    segment: Segment,
    rows: Integers,
    negatives: int,
    rng: np.random.Generator,
) -> Iterator[Example]:
    """Negatives are uniform among the ads that were eligible on the day."""
    queries = pair_queries(towers.embed_seekers, training_set, segment, rows, rng)
    for row, query in zip(rows, queries, strict=True):
        eligible = segment.filter_columns.eligible(query, training_set.radius_km)
        drawn = rng.choice(eligible, min(negatives, len(eligible)), replace=False)
        drawn = drawn[~np.isin(drawn, training_set.ads_of(training_set.pairs.seekers[row]))]
        yield Example(row, query, np.append(training_set.pairs.ads[row], drawn))
