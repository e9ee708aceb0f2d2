"""What a baseline is, so that it runs through the same encoder and recommender as MUSE."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from muse_jobs.features.featuriser import Features
from muse_jobs.index.segment import Embeddings
from muse_jobs.model.signature import AD_TOWER, SEEKER_TOWER
from muse_jobs.numeric.arrays import Array, Floats
from muse_jobs.ranking.rankers import Ranker

Describe = Callable[[Mapping[str, Array]], Floats]
"""From a tower's inputs to vectors."""


@dataclass(frozen=True)
class Towers:
    """A `Runtime` of two plain functions."""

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
