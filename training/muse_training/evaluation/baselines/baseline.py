"""What a baseline is, so that it runs through MUSE's recommender, and what it learns from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from muse_jobs.features.featuriser import Features
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Embeddings, Segment
from muse_jobs.model.runtimes import Runtime
from muse_jobs.model.signature import AD_TOWER, SEEKER_TOWER
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.ranking.rankers import Ranker
from muse_training.datasets.training_set import TrainingSet
from muse_training.train.listwise_examples import pair_queries

Describe = Callable[[Mapping[str, Array]], Floats]
"""From a tower's inputs to vectors."""


@dataclass(frozen=True)
class Towers(Runtime):
    """Two plain functions."""

    seeker: Describe
    ad: Describe
    ad_width: int

    def embed_seekers(self, seekers: Features, extra: dict[str, Array]) -> Embeddings:
        return Embeddings(**self.run(SEEKER_TOWER, seekers.tower_inputs() | extra))

    def embed_ads(self, ads: Features, extra: dict[str, Array]) -> Embeddings:
        return Embeddings(**self.run(AD_TOWER, ads.tower_inputs() | extra))

    def run(self, network: str, inputs: Mapping[str, Array]) -> dict[str, Array]:
        vectors = (self.ad if network == AD_TOWER else self.seeker)(inputs)
        return Embeddings(vectors, np.empty((len(vectors), 0, 0), np.float32))._asdict()

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Baseline:
    name: str
    towers: Towers
    ranker: Ranker
    tuning: Mapping[str, float] = field(default_factory=dict)
    """What was chosen on the validation pairs."""


def examples(
    training_set: TrainingSet,
    towers: Towers,
    segment: Segment,
    rows: Integers,
    negatives: int,
    rng: np.random.Generator,
) -> Iterator[tuple[int, Query, Integers]]:
    """Each pair with its query and ads: its own, then uniform draws of those eligible that day."""
    queries = pair_queries(towers.embed_seekers, training_set, segment, rows, rng)
    for row, query in zip(rows, queries, strict=True):
        eligible = segment.filter_columns.eligible(query, training_set.radius_km)
        drawn = rng.choice(eligible, min(negatives, len(eligible)), replace=False)
        drawn = drawn[~np.isin(drawn, training_set.ads_of(training_set.pairs.seekers[row]))]
        yield row, query, np.append(training_set.pairs.ads[row], drawn)
